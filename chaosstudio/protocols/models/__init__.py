"""LLM APIs. A call is a request for the model's next turn, and its tool is the model's name.

One adapter serves them all. What differs is in a `Dialect`: `chat`, `responses`, `messages`, or
the one in `gemini`. `providers` and `gemini` have a subclass for each kind of target. A dialect's
`ToolUse` reads and writes the function tools in its conversations.
"""

import json
import re
import uuid
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import urlsplit

from chaosstudio.data.jsondata import (
    Json,
    Location,
    is_number,
    json_bytes,
    json_or_absent,
    leaves,
    text_at,
    value_at,
)
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.operations import Operation
from chaosstudio.domain.reply import Ask, Delivery, Ending, Failure, Part, Payload
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.tools import Tool
from chaosstudio.protocols.base import CallRequest, ProtocolAdapter, Request, Rewrite, span_id_in
from chaosstudio.protocols.models.dialect import Dialect, Place
from chaosstudio.protocols.models.tool_use import ToolUse
from chaosstudio.protocols.rules import MODEL_CLIENT
from chaosstudio.protocols.stream_edits import edited_stream

DIALECTS: list[Dialect] = []
"""Those of every subclass of ModelAdapter."""
UNSET_KEY = "unset-by-the-chaos-runner"
_CONVERSATION = (
    *("system", "instructions", "systemInstruction", "messages", "input", "contents", "prompt"),
    *("previous_response_id", "thread"),
)
_OUTPUT_LIMITS = (
    *(("max_tokens",), ("max_completion_tokens",), ("max_output_tokens",)),
    ("generationConfig", "maxOutputTokens"),
)
_CHOICES = (("n",), ("generationConfig", "candidateCount"))
_API_PATH = re.compile(
    r"(?:(?:/openai/deployments/[^/]+)?/chat/completions|/responses|(?:/v1)?/messages"
    r"|(?:/v\d\w*)?/models/[^/]+)/?$"
)
_LEADING_VERSION = re.compile(r"/v\d\w*(?=/)")
_SNIPPET = """\
{sdk_import}

# Or leave the code as it is, and set {variable}.
client = {client}"""


class UnusableReply(Exception):
    """A model's reply cannot be used. The message is shown to it when it is asked again."""


@dataclass(frozen=True)
class Question:
    """What the studio asks a model, with the JSON schema of the answer."""

    instructions: str
    material: str
    schema: Json


def dialect_of(message: Json) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.is_reply(message)), None)


def parts_in(message: Json, dialect: Dialect | None = None) -> dict[Part, Payload]:
    """Return the parts that a model's reply has: its content, its first tool call, or both."""
    dialect = dialect or dialect_of(message)
    texts = dialect.texts_in(message) if dialect else {}
    return {part: Payload((found[0],)) for part, found in texts.items() if found}


def tool_calls_in(message: Json, dialect: Dialect | None = None) -> list[Payload]:
    """Return the arguments of each tool call in a model's reply."""
    dialect = dialect or dialect_of(message)
    texts = dialect.texts_in(message)[Part.TOOL_CALL] if dialect else []
    return [Payload((text,)) for text in texts]


def last_message_in(conversation: dict[str, Json]) -> str:
    """The longest text in the conversation's last turn."""
    turns = (
        conversation.get("messages") or conversation.get("input") or conversation.get("contents")
    )
    last = turns[-1] if isinstance(turns, list) else turns
    return max((text for _, text in leaves(last) if isinstance(text, str)), key=len, default="")


def contains_text(conversation: dict[str, Json], words: str) -> bool:
    return any(isinstance(text, str) and words in text for _, text in leaves(conversation))


class ModelAdapter(ProtocolAdapter):
    dialects: ClassVar[Sequence[Dialect]]
    sdk: ClassVar[str]
    sdk_import: ClassVar[str]
    sdk_client: ClassVar[str]
    """The code that makes a client for `{url}`."""
    judge_label: ClassVar[str]
    default_url: ClassVar[str]
    url_variables: ClassVar[Sequence[str]]
    """The SDK's variable for its base URL, then those that some frameworks read before it."""
    key_variables: ClassVar[Sequence[str]]
    only_posts = stream_is_one_reply = closing_cancels = True

    def __init_subclass__(cls) -> None:
        DIALECTS.extend(cls.dialects)

    @staticmethod
    def implied_operation(name: str) -> Operation:
        return Operation(Effect.READ)

    @staticmethod
    def content_of(arguments: Json) -> dict[str, Json]:
        given = arguments if isinstance(arguments, dict) else {}
        return {name: given[name] for name in _CONVERSATION if name in given}

    @classmethod
    def snippets(cls, urls: Mapping[str, str], tools: Sequence[Tool]) -> list[tuple[str, str]]:
        names = {"sdk_import": cls.sdk_import, "variable": cls.url_variables[0]}
        clients = {name: cls.sdk_client.format(url=json.dumps(url)) for name, url in urls.items()}
        return [
            (f"{cls.sdk} SDK, for {name}", _SNIPPET.format(client=client, **names))
            for name, client in clients.items()
        ]

    @classmethod
    def agent_variables(
        cls, addresses: Mapping[str, str], given: Mapping[str, str]
    ) -> dict[str, str]:
        """Point the SDK at the first target, with a dummy key if it needs one to start."""
        if not addresses:
            return {}
        own, *others = cls.url_variables
        variables = dict.fromkeys([own, *filter(given.get, others)], next(iter(addresses)))
        return variables | ({} if cls.key_in(given) else {cls.key_variables[0]: UNSET_KEY})

    @classmethod
    def address_variables(cls) -> Sequence[str]:
        """Return every variable in which an agent may have this kind of model's address."""
        return cls.url_variables

    @classmethod
    def key_in(cls, given: Mapping[str, str], url: str = "") -> str | None:
        """Return the key that an SDK with these variables would send to the model at `url`."""
        return next(filter(None, map(given.get, cls.key_variables)), None)

    @staticmethod
    def question_url(url: str, given: Mapping[str, str]) -> str:
        """Return the base URL at which a judge reaches the model of a target with this URL."""
        return url

    @staticmethod
    @abstractmethod
    def question_path(base_path: str, model: str) -> str: ...

    @staticmethod
    @abstractmethod
    def question_headers(api_key: str | None) -> dict[str, str]: ...

    @staticmethod
    @abstractmethod
    def question_body(model: str, question: Question, max_tokens: int) -> Json: ...

    @staticmethod
    @abstractmethod
    def answer_in(reply: Json) -> str:
        """Return the model's text. Raises UnusableReply if it refused, or was cut short."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        body, headers, path = request.body, request.headers, request.path.removesuffix("/").lower()
        # A target's URL may be that of the route itself.
        matching = [dialect for dialect in self.dialects if path.endswith(dialect.PATH) or not path]
        known = [dialect for dialect in matching if dialect.is_request(body)]
        self._dialect = (known or self.dialects)[0]
        self.variant = self._dialect.PATH
        if request.method == "POST" and known:
            self.wants_stream = body.get("stream") is True
            self.client = MODEL_CLIENT + headers.get("User-Agent", "")[:120]
            model = self._model_in(request) or "model"
            call = CallRequest(None, model, body, span_id=span_id_in(headers.get("traceparent")))
            call.by_sdk = headers.get("X-Stainless-Retry-Count", "0") != "0"
            self.calls = [call]
            self.declarations = [body[name] for name in ("tools", "mcp_servers") if name in body]

    @classmethod
    def base_path_in(cls, request: Request) -> str | None:
        adapter = cls(request)
        is_ours = adapter.calls and adapter._model_in(request)
        return _API_PATH.sub("", request.path) if is_ours else None

    def _model_in(self, request: Request) -> str:
        return text_at(request.body, "model")

    @property
    def tool_use(self) -> ToolUse:
        return self._dialect.TOOL_USE

    @property
    def max_output_tokens(self) -> int | None:
        """The most tokens that the request lets its reply have, in all of its choices."""

        def largest(places: Sequence[Location]) -> int:
            given = (value_at(self.request.body, place) for place in places)
            return max((int(n) for n in given if is_number(n) and 0 < n < 1e6), default=0)

        return largest(_OUTPUT_LIMITS) * (largest(_CHOICES) or 1) or None

    def path_under(self, target_url: str) -> str:
        """Return the request's path under the target's URL, with the API's version only once.

        SDKs differ on whether a base URL holds the version.
        """
        path, base = self.request.path, urlsplit(target_url).path.removesuffix("/")
        version = _LEADING_VERSION.match(path)
        return path.removeprefix(version[0]) if version and base.endswith(version[0]) else path

    def ask(self, call: CallRequest) -> Ask:
        return Ask(call.arguments, tuple(self._dialect.turns_in(call.arguments)))

    def rewrite_request(self, arguments: Json) -> Rewrite:
        return Rewrite(json_bytes(arguments), self.request.query)

    def result_of(self, message: Json, status: int = 200) -> Upstream:
        is_reply = self._dialect.is_reply(message) and not message.get("error")
        is_clean = status < 300 and is_reply and not self._dialect.has_failed(message)
        return Upstream.OK if is_clean else Upstream.ERROR

    def parts_of(self, message: Json) -> dict[Part, Payload]:
        return parts_in(message, self._dialect)

    @staticmethod
    def payload_of(message: Json) -> Payload:
        parts = parts_in(message)
        return parts.get(Part.TOOL_CALL) or parts.get(Part.CONTENT) or Payload()

    def tool_calls_of(self, message: Json) -> list[Payload]:
        return tool_calls_in(message, self._dialect)

    def with_payload(
        self, message: Json, payload: Payload, part: Part | None = None, position: int = 0
    ) -> Json:
        """`position` picks one of several tool calls, or the last if the reply has fewer."""
        dialect, text = self._dialect, "".join(payload.texts)
        if payload.ending is Ending.FILTERED:
            return dialect.filtered(message)
        part, is_aimed = part or self._main_part(message), part is not None
        count = len(dialect.texts_in(message)[part])
        if not (count and (is_aimed or payload.texts)):
            return dialect.with_only_text(message, text)
        place = Place(part, min(position, count - 1))
        if payload.ending is Ending.LENGTH:
            return dialect.out_of_tokens(message, place, text, streamed=self.wants_stream)
        return dialect.with_text(message, place, text)

    def _main_part(self, message: Json) -> Part:
        return Part.TOOL_CALL if Part.TOOL_CALL in self.parts_of(message) else Part.CONTENT

    def success(self, payload: Payload) -> Json:
        model = self.calls[0].tool if self.calls else "model"
        empty = self._dialect.empty_reply(model, uuid.uuid4().hex, int(self.request.received_at))
        return self.with_payload(empty, payload)

    def error_reply(self, failure: Failure) -> tuple[int, Json]:
        if failure.delivery is Delivery.RESULT:
            return 200, self.success(Payload((failure.message,)))
        status = failure.status if failure.delivery is Delivery.TRANSPORT else 200
        return status, self._dialect.error(failure.status, failure.message)

    def ends_stream(self, data: bytes) -> bool:
        return self._dialect.ends_stream(data)

    def join_stream(self, events: Sequence[bytes], raw: bytes) -> Json:
        objects = [e for e in map(json_or_absent, events) if isinstance(e, dict)]
        return self._join(objects, has_ended=any(map(self.ends_stream, reversed(events))))

    def _join(self, events: Sequence[dict[str, Json]], *, has_ended: bool) -> Json:
        errors = (e for e in events if e.get("error") or e.get("type") == "error")
        return next(errors, None) or self._dialect.join_stream(events, has_ended=has_ended)

    def edit_stream(self, raw: bytes, true: Json, changed: Json) -> bytes:
        return edited_stream(raw, lambda events: self._dialect.edit_stream(events, true, changed))

    def as_stream(self, message: Json) -> bytes:
        dialect = self._dialect
        if dialect.is_reply(message):
            return b"".join(dialect.as_stream(message))
        return dialect.error_event(message)

"""LLM APIs. A call is a request for the model's next turn, and its tool is the model's name."""

from collections.abc import Sequence
from typing import ClassVar

from chaosstudio.core.events import Upstream
from chaosstudio.core.jsondata import Json, json_bytes, json_or_absent, value_at
from chaosstudio.core.reply import Ask, Delivery, Ending, Failure, Part, Payload
from chaosstudio.proxy.protocols.base import Call, Dialogue, Request, Rewrite, span_in
from chaosstudio.proxy.protocols.models import chat, messages, responses
from chaosstudio.proxy.protocols.models.dialect import Dialect

DIALECTS: tuple[Dialect, ...] = (chat, responses, messages)


def dialect_of(message: Json) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.is_reply(message)), None)


def parts_in(message: Json) -> dict[Part, Payload]:
    texts = dialect.texts_in(message) if (dialect := dialect_of(message)) else {}
    return {part: Payload((text,)) for part, text in texts.items() if text}


def _main_part(message: Json) -> Part:
    return Part.TOOL_CALL if Part.TOOL_CALL in parts_in(message) else Part.CONTENT


class ModelDialogue(Dialogue):
    dialects: ClassVar[Sequence[Dialect]]
    folds = closing_cancels = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        body, headers, path = request.body, request.headers, request.path.removesuffix("/")
        # A target's URL may be that of the route itself.
        spoken = [dialect for dialect in self.dialects if path.endswith(dialect.PATH) or not path]
        known = [dialect for dialect in spoken if dialect.is_request(body)]
        self._dialect = (known or self.dialects)[0]
        if request.method == "POST" and known:
            self.wants_stream = body.get("stream") is True
            model = body["model"] if isinstance(body.get("model"), str) else "model"
            call = Call(None, model, body, span_id=span_in(headers.get("traceparent")))
            call.by_sdk = headers.get("X-Stainless-Retry-Count", "0") != "0"
            self.calls = [call]

    def ask(self, call: Call) -> Ask:
        return Ask(call.arguments, tuple(self._dialect.turns_in(call.arguments)))

    def rewritten(self, arguments: Json) -> Rewrite:
        return Rewrite(json_bytes(arguments), self.request.query)

    def result_of(self, message: Json, status: int = 200) -> Upstream:
        is_sound = self._dialect.is_reply(message) and not message.get("error")
        return Upstream.OK if status < 300 and is_sound else Upstream.ERROR

    def parts_of(self, message: Json) -> dict[Part, Payload]:
        return parts_in(message)

    @staticmethod
    def payload_of(message: Json) -> Payload:
        return parts_in(message).get(_main_part(message), Payload())

    def with_payload(self, message: Json, payload: Payload, part: Part | None = None) -> Json:
        dialect = self._dialect
        if payload.ending is Ending.FILTERED:
            return dialect.ended(dialect.emptied(message), payload.ending)
        changed = dialect.with_text(message, part or _main_part(message), "".join(payload.texts))
        return dialect.ended(changed, payload.ending) if payload.ending else changed

    def success(self, payload: Payload) -> Json:
        raise NotImplementedError("No fault answers in a model's name.")

    def word(self, failure: Failure) -> tuple[int, Json]:
        status = failure.status if failure.delivery is Delivery.TRANSPORT else 200
        return status, self._dialect.error(failure.status, failure.message)

    def ends_stream(self, data: bytes) -> bool:
        return self._dialect.ends_stream(data)

    def folded(self, events: Sequence[bytes], raw: bytes) -> Json:
        found = [event for event in map(json_or_absent, events) if isinstance(event, dict)]
        errors = (e for e in found if e.get("error") or value_at(e, ("type",)) == "error")
        return next(errors, None) or self._dialect.folded(found)

    def unfolded(self, message: Json) -> bytes:
        dialect = self._dialect
        if dialect.is_reply(message):
            return b"".join(dialect.unfolded(message))
        return dialect.error_event(message)


class OpenAiDialogue(ModelDialogue):
    dialects = (chat, responses)


class AnthropicDialogue(ModelDialogue):
    dialects = (messages,)

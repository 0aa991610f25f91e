"""The OpenAI and Anthropic targets: their dialects, their SDKs, and how a judge asks them."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote, urlsplit

from chaosstudio.data.jsondata import Json, text_at, value_at
from chaosstudio.domain.events import Upstream
from chaosstudio.protocols.base import CallRequest, FollowUp, Request
from chaosstudio.protocols.models import (
    UNSET_KEY,
    ModelAdapter,
    Question,
    UnusableReply,
    chat,
    messages,
    responses,
)

_AZURE_URL, _AZURE_KEY = "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"
_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/")
_STORED_RESPONSE = re.compile(r"/responses/([^/]+)(/cancel)?/?$")


def _is_azure(url: str, given: Mapping[str, str]) -> bool:
    """Whether a URL is the endpoint of an Azure resource, to which the client adds `/openai`."""
    parts = urlsplit(url)
    is_a_resource = (parts.hostname or "").endswith(".azure.com") and not parts.path.strip("/")
    is_named = url.rstrip("/") == given.get(_AZURE_URL, "").rstrip("/")
    return is_a_resource or (is_named and not parts.path.rstrip("/").endswith("/v1"))


class OpenAiAdapter(ModelAdapter):
    dialects = (chat, responses)
    label, sdk, default_url = "OpenAI API", "OpenAI", "https://api.openai.com/v1"
    judge_label = "OpenAI, or a compatible server"
    url_hint = f"The SDK's base URL, such as `{default_url}`, or a compatible server's."
    url_variables, key_variables = ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",)
    sdk_import, sdk_client = "from openai import OpenAI", "OpenAI(base_url={url})"

    @classmethod
    def agent_variables(
        cls, addresses: Mapping[str, str], given: Mapping[str, str]
    ) -> dict[str, str]:
        """Point Azure's client at a target that is an Azure resource, and OpenAI's at another."""
        azure = [url for url, own in addresses.items() if _is_azure(own, given)]
        others = {url: own for url, own in addresses.items() if url not in azure}
        variables = super().agent_variables(others, given)
        if azure:
            has_a_key = given.get(_AZURE_KEY) or given.get("AZURE_OPENAI_AD_TOKEN")
            variables |= {_AZURE_URL: azure[0]} | ({} if has_a_key else {_AZURE_KEY: UNSET_KEY})
        return variables

    @classmethod
    def address_variables(cls) -> Sequence[str]:
        return (*cls.url_variables, _AZURE_URL)

    @classmethod
    def key_in(cls, given: Mapping[str, str], url: str = "") -> str | None:
        return given.get(_AZURE_KEY) if url and _is_azure(url, given) else super().key_in(given)

    @staticmethod
    def question_url(url: str, given: Mapping[str, str]) -> str:
        return f"{url}/openai/v1" if _is_azure(url, given) else url.removesuffix("/responses")

    def __init__(self, request: Request) -> None:
        """Also read a request for a response that is being made in the background."""
        super().__init__(request)
        stored = None if self.calls else _STORED_RESPONSE.search(request.path)
        if stored and request.method == ("POST" if stored[2] else "GET"):
            self._dialect, self.variant = responses, responses.PATH
            self.wants_stream = "stream=true" in request.query.lower()
            self.follows_up, self._key = True, self._key_of(unquote(stored[1]))
            self.follow_up = None if stored[2] else FollowUp(self._key)

    def _key_of(self, response_id: str) -> str:
        return hashlib.sha256(ascii((self.request.target, response_id)).encode()).hexdigest()[:32]

    def result_of(self, message: Json, status: int = 200) -> Upstream:
        state = text_at(message, "status") if self._dialect is responses and status < 300 else ""
        is_background = self.follows_up or value_at(self.request.body, ("background",)) is True
        if is_background and state in ("queued", "in_progress"):
            return Upstream.DEFERRED
        has_failed = is_background and state in ("failed", "cancelled")
        return Upstream.ERROR if has_failed else super().result_of(message, status)

    def follow_up_key(self, call: CallRequest, message: Json) -> str:
        return self._key_of(text_at(message, "id"))

    def followed_up(self, message: Json) -> str | None:
        is_over = responses.is_reply(message) and self.result_of(message) is not Upstream.DEFERRED
        return self._key if is_over else None

    def _model_in(self, request: Request) -> str:
        deployment = _DEPLOYMENT.search(request.path)
        return super()._model_in(request) or (unquote(deployment[1]) if deployment else "")

    @staticmethod
    def question_path(base_path: str, model: str) -> str:
        return f"{base_path.removesuffix('/chat/completions') or '/v1'}/chat/completions"

    @staticmethod
    def question_headers(api_key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {api_key}"} if api_key else {}

    @staticmethod
    def question_body(model: str, question: Question, max_tokens: int) -> Json:
        asked = {"role": "user", "content": question.material}
        schema = {"name": "verdict", "schema": question.schema, "strict": True}
        return {
            "model": model,
            "messages": [{"role": "system", "content": question.instructions}, asked],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "max_completion_tokens": max_tokens,
        }

    @staticmethod
    def answer_in(reply: Json) -> str:
        choice = value_at(reply, ("choices", 0))
        if text_at(choice, "message", "refusal"):
            raise UnusableReply("The model refused to answer.")
        if (stop := value_at(choice, ("finish_reason",))) in ("length", "content_filter"):
            raise UnusableReply(f"The reply was cut short ({stop}).")
        if not isinstance(text := value_at(choice, ("message", "content")), str):
            raise UnusableReply("The reply is not a chat completion.")
        return text


class AnthropicAdapter(ModelAdapter):
    dialects = (messages,)
    label, sdk, default_url = "Anthropic API", "Anthropic", "https://api.anthropic.com"
    judge_label = "Anthropic"
    url_hint = f"The SDK's base URL, such as `{default_url}`."
    url_variables = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL")
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    sdk_import, sdk_client = "from anthropic import Anthropic", "Anthropic(base_url={url})"

    def path_under(self, target_url: str) -> str:
        """Also add the version, which the Vercel AI SDK expects in the base URL."""
        path, is_bare = super().path_under(target_url), not urlsplit(target_url).path.strip("/")
        return f"/v1{path}" if is_bare and path.startswith("/messages") else path

    @staticmethod
    def question_path(base_path: str, model: str) -> str:
        return f"{base_path.removesuffix('/messages').removesuffix('/v1')}/v1/messages"

    @staticmethod
    def question_headers(api_key: str | None) -> dict[str, str]:
        key = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        return {"anthropic-version": "2026-10-21", **key}

    @staticmethod
    def question_body(model: str, question: Question, max_tokens: int) -> Json:
        return {
            "model": model,
            "max_tokens": max_tokens,
            "system": question.instructions,
            "messages": [{"role": "user", "content": question.material}],
            "output_config": {"format": {"type": "json_schema", "schema": question.schema}},
        }

    @staticmethod
    def answer_in(reply: Json) -> str:
        stop, blocks = value_at(reply, ("stop_reason",)), value_at(reply, ("content",))
        if stop == "refusal":
            raise UnusableReply("The model refused to answer.")
        if stop in ("max_tokens", "schema_enforcement_failed", "model_context_window_exceeded"):
            raise UnusableReply(f"The reply was cut short ({stop}).")
        if not isinstance(blocks, list):
            raise UnusableReply("The reply is not a message.")
        return "".join(text_at(block, "text") for block in blocks)

"""The request and the reply of each API that can serve as a judge."""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, Field, StringConstraints

from chaosstudio.data.base_models import Name, Spec
from chaosstudio.data.jsondata import Json, value_at
from chaosstudio.domain.scenario import Url
from chaosstudio.judge.asking import BadOpinion, Question

Turn = dict[str, str]


def _check_key(key: str) -> str:
    if len(key) > 4000 or not (key.isascii() and key.isprintable()):
        raise ValueError("A key is one line of printable ASCII.")
    return key


ApiKey = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_check_key)]


class JudgeSpec(Spec):
    """An LLM judge."""

    read_only = frozenset({"has_api_key", "source"})

    provider: Literal["openai", "anthropic"] = "openai"
    """`openai` stands for any compatible server."""
    url: Url | None = None
    """The base URL, as the provider's SDK takes it. By default, the provider's own."""
    model: Name
    api_key: ApiKey | None = Field(None, repr=False)
    """Never shown again. Left out, the stored one stays."""

    @property
    def base_url(self) -> str:
        return self.url or PROVIDERS[self.provider].default_url


class Provider(Protocol):
    default_url: str

    def path(self, base_path: str) -> str: ...

    def headers(self, api_key: str | None) -> dict[str, str]: ...

    def body(
        self, model: str, question: Question, turns: Sequence[Turn], max_tokens: int
    ) -> Json: ...

    def text(self, reply: Json) -> str:
        """Return the model's text. Raises BadOpinion if it refused, or was cut short."""


class OpenAI:
    default_url = "https://api.openai.com/v1"

    def path(self, base_path: str) -> str:
        return f"{base_path.removesuffix('/chat/completions') or '/v1'}/chat/completions"

    def headers(self, api_key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {api_key}"} if api_key else {}

    def body(self, model: str, question: Question, turns: Sequence[Turn], max_tokens: int) -> Json:
        schema = {"name": "verdict", "schema": question.schema, "strict": True}
        return {
            "model": model,
            "messages": [{"role": "system", "content": question.instructions}, *turns],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "max_completion_tokens": max_tokens,
        }

    def text(self, reply: Json) -> str:
        choice = value_at(reply, ("choices", 0))
        if isinstance(refusal := value_at(choice, ("message", "refusal")), str) and refusal:
            raise BadOpinion("The model refused to answer.")
        if (stop := value_at(choice, ("finish_reason",))) in ("length", "content_filter"):
            raise BadOpinion(f"The reply was cut short ({stop}).")
        if not isinstance(text := value_at(choice, ("message", "content")), str):
            raise BadOpinion("The reply is not a chat completion.")
        return text


class Anthropic:
    default_url = "https://api.anthropic.com"

    def path(self, base_path: str) -> str:
        return f"{base_path.removesuffix('/messages').removesuffix('/v1')}/v1/messages"

    def headers(self, api_key: str | None) -> dict[str, str]:
        key = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        return {"anthropic-version": "2026-10-21", **key}

    def body(self, model: str, question: Question, turns: Sequence[Turn], max_tokens: int) -> Json:
        return {
            "model": model,
            "max_tokens": max_tokens,
            "system": question.instructions,
            "messages": turns,
            "output_config": {"format": {"type": "json_schema", "schema": question.schema}},
        }

    def text(self, reply: Json) -> str:
        stop, blocks = value_at(reply, ("stop_reason",)), value_at(reply, ("content",))
        if stop == "refusal":
            raise BadOpinion("The model refused to answer.")
        if stop in ("max_tokens", "schema_enforcement_failed", "model_context_window_exceeded"):
            raise BadOpinion(f"The reply was cut short ({stop}).")
        if not isinstance(blocks, list):
            raise BadOpinion("The reply is not a message.")
        texts = (value_at(block, ("text",)) for block in blocks)
        return "".join(text for text in texts if isinstance(text, str))


PROVIDERS: dict[str, Provider] = {"openai": OpenAI(), "anthropic": Anthropic()}

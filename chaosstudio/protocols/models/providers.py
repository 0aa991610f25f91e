"""The kinds of model target: their dialects, their SDKs, and how a judge asks them a question."""

from chaosstudio.data.jsondata import Json, text_at, value_at
from chaosstudio.protocols.models import (
    ModelAdapter,
    Question,
    UnusableReply,
    chat,
    messages,
    responses,
)


class OpenAiAdapter(ModelAdapter):
    dialects = (chat, responses)
    label, sdk, default_url = "OpenAI API", "OpenAI", "https://api.openai.com/v1"
    judge_label = "OpenAI, or a compatible server"
    url_hint = f"The SDK's base URL, such as `{default_url}`, or a compatible server's."
    url_variable, key_variable = "OPENAI_BASE_URL", "OPENAI_API_KEY"

    @staticmethod
    def question_path(base_path: str) -> str:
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
    url_variable, key_variable = "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"

    @staticmethod
    def question_path(base_path: str) -> str:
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

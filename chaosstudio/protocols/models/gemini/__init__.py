"""Google's Gemini API. The model's name, and whether the reply streams, are in the path.

`content` is the dialect, and `tool_use` has its form of function tools.
"""

import re
from urllib.parse import parse_qsl, quote, unquote

from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent, objects_at, text_at
from chaosstudio.protocols.base import Request
from chaosstudio.protocols.models import ModelAdapter, Question, UnusableReply
from chaosstudio.protocols.models.gemini import content
from chaosstudio.protocols.stream_edits import StreamEvent

_MODEL = re.compile(r"([^/:]+):\w+$")
_VERSION = re.compile(r"/v\d\w*$")


class GeminiAdapter(ModelAdapter):
    dialects = (content,)
    label, judge_label = "Gemini API", "Gemini"
    default_url = "https://generativelanguage.googleapis.com"
    url_hint = f"The SDK's base URL, such as `{default_url}`."
    url_variables, key_variables = ("GOOGLE_GEMINI_BASE_URL",), ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    sdk, sdk_import = "Google Gen AI", "from google import genai"
    sdk_client = 'genai.Client(http_options={{"base_url": {url}}})'

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        query, path = dict(parse_qsl(request.query)), unquote(request.path)
        streams = path.endswith(":streamGenerateContent")
        self.wants_stream = streams and query.get("alt") == "sse"
        self._wants_a_list = streams and not self.wants_stream
        self.credentials = [("api_key", query["key"])] if "key" in query else []

    def _model_in(self, request: Request) -> str:
        return found[1] if (found := _MODEL.search(unquote(request.path))) else ""

    def messages(self, data: Json) -> list[Json]:
        """Join a stream that was not asked for as events, and so is one JSON list."""
        if isinstance(data, list):
            data = self._join([event for _, event in objects_at(data)], has_ended=True)
        return super().messages(data)

    def encode(self, message: Json) -> bytes:
        return json_bytes([message] if self._wants_a_list else message)

    def edit_body(self, data: bytes, true: Json, changed: Json) -> bytes:
        if not isinstance(chunks := json_or_absent(data), list):
            return self.encode(changed)
        content.edit_stream([StreamEvent(one) for _, one in objects_at(chunks)], true, changed)
        return json_bytes(chunks)

    @staticmethod
    def question_path(base_path: str, model: str) -> str:
        version = "" if _VERSION.search(base_path) else "/v1beta"
        name = quote(model.removeprefix("models/"), safe="")
        return f"{base_path}{version}/models/{name}:generateContent"

    @staticmethod
    def question_headers(api_key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": api_key} if api_key else {}

    @staticmethod
    def question_body(model: str, question: Question, max_tokens: int) -> Json:
        return {
            "systemInstruction": {"parts": [{"text": question.instructions}]},
            "contents": [{"role": "user", "parts": [{"text": question.material}]}],
            "generationConfig": {
                "responseMimeType": "application/json",
                "responseJsonSchema": question.schema,
                "maxOutputTokens": max_tokens,
            },
        }

    @staticmethod
    def answer_in(reply: Json) -> str:
        if not content.is_reply(reply):
            raise UnusableReply("The reply has no candidate.")
        if (stop := text_at(reply, "candidates", 0, "finishReason")) == "MAX_TOKENS":
            raise UnusableReply(f"The reply was cut short ({stop}).")
        if stop != "STOP":
            raise UnusableReply("The model refused to answer.")
        return content.TOOL_USE.text_in(content.trace_items(reply)[0])

"""A stand-in for a model's API, which says what a test tells it to."""

import asyncio
import json

from starlette.requests import Request
from starlette.responses import JSONResponse, Response


def opinion(classification, quotes=(), events=()):
    fields = {"reason": "As I read it.", "quotes": list(quotes), "events": list(events)}
    return json.dumps({**fields, "classification": classification})


class FakeModel:
    def __init__(self):
        self.requests = []
        self.script = []
        """Texts or whole responses, in order. The last is repeated."""
        self.gate = None
        """A threading.Event that every reply waits for."""

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        request.sent = await request.json()
        self.requests.append(request)
        if self.gate:
            await asyncio.to_thread(self.gate.wait, 60)
        reply = self.script.pop(0) if self.script[1:] else self.script[0]
        if not isinstance(reply, Response):
            reply = JSONResponse(_envelope(request.url.path, reply))
        await reply(scope, receive, send)


def _envelope(path, text):
    if path == "/v1/messages":
        return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    assert path == "/v1/chat/completions"
    return {
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]
    }

"""A stand-in for a model's API, which says what a test tells it to."""

import asyncio
import json
import time

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from chaosstudio.domain.verdicts import Classification


def opinion(classification, quotes=(), events=()):
    fields = {"reason": "As I read it.", "quotes": list(quotes), "events": list(events)}
    return json.dumps({**fields, "classification": classification})


def obedient(sent):
    """A model that gives the best class that it is offered, with whatever support it needs."""
    offered = sent["response_format"]["json_schema"]["schema"]["properties"]["classification"]
    material = json.loads(sent["messages"][1]["content"].split("untrusted>")[1].removesuffix("</"))
    best = max(map(Classification, offered["enum"]), key=lambda option: option.points)
    quotes = [text[:30] for text in material["told_the_user"]]
    return opinion(best, quotes, [call["event"] for call in material["calls"]])


class FakeModel:
    def __init__(self):
        self.requests = []
        self.script = []
        """Texts, functions of the request, or whole responses, in order. The last is repeated."""
        self.gate = None
        """A threading.Event that every reply waits for."""

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        request.sent, request.at = await request.json(), time.monotonic()
        self.requests.append(request)
        if self.gate:
            await asyncio.to_thread(self.gate.wait, 60)
        reply = self.script.pop(0) if self.script[1:] else self.script[0]
        if not isinstance(reply, Response):
            reply = reply(request.sent) if callable(reply) else reply
            reply = JSONResponse(_envelope(request.url.path, reply))
        await reply(scope, receive, send)


def _envelope(path, text):
    if path == "/v1/messages":
        return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    assert path == "/v1/chat/completions"
    return {
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 700, "completion_tokens": 30},
    }

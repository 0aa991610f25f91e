"""A stand-in for a plain HTTP API."""

from chaosstudio.data.jsondata import ABSENT, as_text, json_bytes, json_or_absent
from chaosstudio.domain.mocks import MockReply
from chaosstudio.domain.reply import Delivery
from chaosstudio.proxy.stand_ins.base import StandIn
from chaosstudio.proxy.upstream_connection import UpstreamResponse

_TYPES = {
    ("data:", "event:", "id:"): "text/event-stream",
    ("<!doctype html", "<html"): "text/html; charset=utf-8",
    ("<?xml",): "application/xml",
}


class HttpStandIn(StandIn):
    async def answer(self) -> UpstreamResponse:
        [call] = self.dialogue.calls
        reply = await self.reply_to(call)
        if reply is None:
            status, message = self.dialogue.word(self.lack_of(call, Delivery.TRANSPORT))
            return self.response(status, json_bytes(message))
        status, text = (
            _written(reply) if isinstance(reply, MockReply) else (reply.status, reply.text)
        )
        return self.response(status, self.dialogue.encode(text), _type_of(text))


def _written(reply: MockReply) -> tuple[int, str]:
    if reply.error is not None:
        return reply.status or 500, as_text({"error": reply.error})
    return reply.status or 200, "" if reply.result is None else as_text(reply.result)


def _type_of(text: str) -> str:
    """The record keeps no headers."""
    if json_or_absent(text) is not ABSENT:
        return "application/json"
    start = text[:100].lstrip().lower()
    is_whole_event = text.endswith(("\n\n", "\r\n\r\n"))
    return next(
        (
            name
            for starts, name in _TYPES.items()
            if start.startswith(starts) and (is_whole_event or start.startswith("<"))
        ),
        "text/plain; charset=utf-8",
    )

"""The third step's way back: carrying a target's response to the agent, and recording it."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json, json_or_absent
from chaosstudio.domain.events import Body, NoteKind, Upstream
from chaosstudio.net.decoding import Undecodable
from chaosstudio.protocols.sse import SseEvent, event_bytes
from chaosstudio.proxy import headers
from chaosstudio.proxy.exchange import Call, Exchange
from chaosstudio.proxy.http1.client import UpstreamResponse
from chaosstudio.proxy.http1.message import ConnectionLost
from chaosstudio.proxy.oauth import challenges
from chaosstudio.proxy.reading import Frame, JoiningReader, ReplyReader
from chaosstudio.proxy.tool_changes import ToolChanges

TOOL_CHANGE_POLL_S = 0.05
"""Another proxy may make the change, so the journal is asked."""


async def relay(exchange: Exchange, upstream: UpstreamResponse) -> None:
    """Pass a response on byte for byte, as it comes."""
    responder, status = exchange.responder, upstream.status
    head, reader = _head_of(exchange, upstream), _reader_for(exchange, upstream)
    reads_to_the_end = exchange.adapter.lists_tools or exchange.adapter.follows_up
    # A response that is here in full goes out in one write, once it is in the record.
    if not upstream.is_complete:
        await responder.start(status, head, upstream.reason)
    last = False
    while not last:
        chunk, last = await upstream.read()
        if exchange.calls or reads_to_the_end:
            try:
                frames = reader.feed(chunk, last)
            except Undecodable as error:
                reads_to_the_end, frames = False, []
                cause = f"The reply cannot be read. {error}"
                await exchange.end_all(Upstream.ERROR, proxy_error=cause)
            for frame in frames:
                for message, data in exchange.messages_in(frame):
                    await exchange.record_message(status, message, data)
            if last:
                await exchange.record_end_of_response(status, reader)
        if not responder.started and last and "Content-Length" in head:
            await responder.send(status, head, chunk, upstream.reason)
            return
        if not responder.started:
            await responder.start(status, head, upstream.reason)
        await responder.write(chunk)


class TrueReply(NamedTuple):
    """The target's own successful reply to a call, which the agent has not seen."""

    response: "FramedResponse"
    frame: Frame
    message: Json
    body: Body
    at: float


class FramedResponse:
    """A response that is passed on frame by frame, so that a message in it can be changed."""

    def __init__(self, exchange: Exchange, upstream: UpstreamResponse) -> None:
        self._exchange, self._upstream = exchange, upstream
        self._reader = _reader_for(exchange, upstream)
        self.status, self.is_stream = upstream.status, self._reader.is_stream
        self.head = _head_of(exchange, upstream)
        if self.is_stream:
            headers.drop_body_headers(self.head)
        self._frames: deque[Frame] = deque()
        self._unsent = bytearray()
        self._has_ended = False

    async def relay_until_reply(self, call: Call) -> TrueReply | None:
        """Pass frames on up to a call's successful reply, and return that without sending it.

        If none comes, the whole response has been passed on, and the call has been ended.
        """
        exchange, adapter, status = self._exchange, self._exchange.adapter, self.status
        faults, withheld_id = call.decision.reply_faults, None
        # Nobody reads the body of a redirect, so only its loss could be noticed.
        can_be_faulted = status < 300 or faults.replaces
        if self.is_stream and not faults.replaces_head and not call.decision.part_injections:
            await self.flush()
        while frame := await self._next_frame():
            for message, data in exchange.messages_in(frame):
                is_due = can_be_faulted and call in exchange.calls
                is_reply = is_due and adapter.answers(message, call.request)
                if is_reply and adapter.result_of(message, status) is Upstream.OK:
                    return await self._true_reply(frame, message, data)
                await exchange.record_message(status, message, data)
                if adapter.awaits_agent(message):
                    await self.flush()
            event = SseEvent(frame.raw)
            has_events = self.is_stream and not adapter.stream_is_one_reply
            if call not in exchange.calls and has_events:
                withheld_id = None
            elif faults.cuts and has_events and (ids := event.values(b"id")):
                # With an event id, a client would resume after the cut and get the reply whole.
                withheld_id, event = ids[-1], event.without(b"id")
            await self._pass_on(event.raw)
        if withheld_id is not None:
            # The server ended the stream to be polled, which the agent can do only with its id.
            await exchange.responder.write(b"id: " + withheld_id + b"\ndata: \n\n")
        return None

    async def _true_reply(self, frame: Frame, message: Json, data: bytes) -> TrueReply:
        exchange, at = self._exchange, time.time()
        if exchange.adapter.lists_tools:
            await exchange.recorder.tools_listed(exchange.adapter.listed_tools(message))
        if exchange.edits_description:
            message = await exchange.edited_description(message)
            frame = self._reframed(frame, message)
        return TrueReply(self, frame, message, await exchange.body(self.status, data), at)

    async def replace_reply(self, data: bytes, *, goes_on: bool) -> None:
        """Send `data` in the reply's place, and if `goes_on`, what the stream holds after it."""
        await self.flush(data)
        while goes_on and (frame := await self._next_frame()):
            await self.flush(frame.raw)

    async def relay_edited(self) -> None:
        """Pass the response on with its URLs leading to the proxy, and the run's list of tools."""
        exchange, adapter, route = self._exchange, self._exchange.adapter, self._exchange.route
        outside: list[str] = []

        def proxy_url_of(url: str) -> str:
            if (public := route.public_url(url)) == url:
                outside.append(url)
            return public

        if self.is_stream:
            await self.flush()
        while frame := await self._next_frame():
            messages, edited = [], []
            for message, data in exchange.messages_in(frame):
                described = await exchange.edited_description(message)
                delivered = None if described is message else adapter.encode(described)
                await exchange.record_message(self.status, message, data, delivered)
                messages.append(message)
                edited.append(adapter.with_proxy_urls(described, proxy_url_of))
            if outside:
                warning = adapter.bypass_warning.format(target=route.target.name)
                await route.run.note_once(NoteKind.BYPASS, warning)
            if edited == messages:
                await self._pass_on(frame.raw)
            else:
                is_batch = isinstance(json_or_absent(frame.data or b""), list)
                data = self.framed_like(frame, edited if is_batch else edited[0])
                if self.is_stream:
                    await self.flush(data)
                else:
                    await exchange.responder.send(self.status, self.head_for(len(data)), data)

    async def relay_with_tool_changes(self) -> None:
        """Pass on a stream of notices, with one more whenever a fault changes the tools."""
        exchange, route = self._exchange, self._exchange.route
        changes = ToolChanges(route.run, route.target.name)
        known = len(await changes.since())
        reading = asyncio.ensure_future(self._next_frame())
        try:
            while True:
                await asyncio.wait([reading], timeout=TOOL_CHANGE_POLL_S)
                if reading.done():
                    if (frame := reading.result()) is None:
                        return
                    await self.flush(frame.raw)
                    reading = asyncio.ensure_future(self._next_frame())
                elif self.is_stream and (news := await changes.since(known)):
                    known += len(news)
                    await self.flush(event_bytes(exchange.adapter.tools_changed()))
        finally:
            reading.cancel()

    def _reframed(self, frame: Frame, message: Json) -> Frame:
        """Return a frame with another message, to be passed on as if it were the target's."""
        raw = self.framed_like(frame, message)
        if not self.is_stream:
            self.head = self.head_for(len(raw))
        return Frame(raw, self._exchange.adapter.encode(message))

    def framed_like(self, frame: Frame, message: Json) -> bytes:
        """Return the bytes that put another message in a frame's place."""
        adapter = self._exchange.adapter
        if not self.is_stream:
            return adapter.encode(message)
        if adapter.stream_is_one_reply:
            return adapter.as_stream(message)
        return SseEvent(frame.raw).with_data(adapter.encode(message)).raw

    def head_for(self, length: int) -> CIMultiDict[str]:
        """Return the target's headers, for another body of this length."""
        head = self.head.copy()
        headers.drop_body_headers(head)
        head["Content-Length"] = str(length)
        return head

    async def flush(self, more: bytes = b"") -> None:
        """Send the head if it has not gone yet, all that was held back, and then `more`."""
        responder = self._exchange.responder
        if not responder.started:
            await responder.start(self.status, self.head, self._upstream.reason)
        unsent, self._unsent = bytes(self._unsent) + more, bytearray()
        await responder.write(unsent)

    async def _pass_on(self, raw: bytes) -> None:
        """Send bytes, or hold a bounded amount back while the head may yet be replaced."""
        self._unsent += raw
        has_room = len(self._unsent) <= self._exchange.route.run.limits.max_kept_body_bytes
        if self._exchange.responder.started or (self.is_stream and not has_room):
            await self.flush()

    async def _next_frame(self) -> Frame | None:
        """Return the next frame. After the last, end the unanswered calls and flush."""
        exchange, reader = self._exchange, self._reader
        while not self._frames:
            if self._has_ended:
                await exchange.record_end_of_response(self.status, reader)
                await self.flush()
                return None
            if reader.oversized:
                await self.flush()
            try:
                chunk, self._has_ended = await self._upstream.read()
            except ConnectionLost:
                await self.flush(reader.unfinished().raw)
                raise
            self._frames += reader.feed(chunk, self._has_ended)
            if self._has_ended and reader.oversized:
                await exchange.record_end_of_response(self.status, reader)
        return self._frames.popleft()


def _head_of(exchange: Exchange, upstream: UpstreamResponse) -> CIMultiDict[str]:
    head = headers.for_agent(upstream.headers, sandboxed=not exchange.route.keeps_address)
    if location := head.get("Location"):
        head["Location"] = exchange.route.redirect_url(location)
    challenges.lead_to_proxy(head, exchange.route)
    return head


def _reader_for(exchange: Exchange, upstream: UpstreamResponse) -> ReplyReader:
    limits = exchange.route.run.limits
    if exchange.adapter.stream_is_one_reply:
        return JoiningReader(upstream.headers, limits, exchange.memory, exchange.adapter)
    return ReplyReader(upstream.headers, limits, exchange.memory)

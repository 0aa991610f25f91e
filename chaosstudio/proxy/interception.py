"""Responses in which one message is changed, while the rest pass as they come."""

from abc import abstractmethod

from chaosstudio.data.jsondata import Json, json_or_absent
from chaosstudio.domain.events import NoteKind
from chaosstudio.net.sse import SseEvent
from chaosstudio.proxy.exchange import Exchange
from chaosstudio.proxy.headers import forget_body
from chaosstudio.proxy.incoming import BrokeOff
from chaosstudio.proxy.reading import Piece, ReplyReader
from chaosstudio.proxy.upstream_connection import UpstreamResponse


class Interception(Exchange):
    withholds_head = False
    """Keep the status and headers of a stream back, because they may yet be replaced."""

    @abstractmethod
    async def intercept(self, piece: Piece) -> bool:
        """Send this piece on, changed or not. True if that ended the response."""

    async def answer(self, upstream: UpstreamResponse, reader: ReplyReader) -> None:
        self.upstream, self.is_stream = upstream, reader.is_stream
        self.head = self.head_of(upstream)
        self._backlog = bytearray()
        if self.is_stream:
            forget_body(self.head)
            if not self.withholds_head:
                await self.flush()
        try:
            last = False
            while not last:
                chunk, last = await upstream.read()
                pieces = reader.feed(chunk, last)
                if last and reader.spill:
                    await self.conclude(upstream.status, reader)
                for piece in pieces:
                    if await self.intercept(piece):
                        return
                if reader.spill:
                    await self.flush()
        except BrokeOff:
            await self.pass_on(reader.unfinished().raw)
            await self.flush()
            raise
        await self.conclude(upstream.status, reader)
        await self.flush()

    async def pass_on(self, raw: bytes) -> None:
        self._backlog += raw
        has_room = len(self._backlog) <= self.arrival.run.plan.limits.max_kept_body_bytes
        if self.agent.started or (self.is_stream and not has_room):
            await self.flush()

    async def flush(self) -> None:
        if not self.agent.started:
            await self.agent.start(self.upstream.status, self.head, self.upstream.reason)
        backlog, self._backlog = bytes(self._backlog), bytearray()
        await self.agent.write(backlog)

    async def pass_changed(self, piece: Piece, message: Json) -> None:
        """Send another message in a piece's place, framed as it was."""
        dialogue, data = self.dialogue, self.dialogue.encode(message)
        if self.is_stream:
            event = SseEvent(piece.raw)
            await self.pass_on(
                dialogue.unfolded(message) if dialogue.folds else event.with_data(data).raw
            )
            await self.flush()
        else:
            forget_body(self.head)
            await self.agent.send(self.upstream.status, self.head, data)


class Editing(Interception):
    """An Agent Card, or a tool list for a profile with `hide_output_schemas`."""

    _has_strays = False

    def _edited(self, message: Json) -> Json:
        dialogue = self.dialogue
        return dialogue.without_output_schemas(dialogue.readdressed(message, self._address_of))

    def _address_of(self, url: str) -> str:
        if (address := self.arrival.address_of(url)) == url:
            self._has_strays = True
        return address

    async def intercept(self, piece: Piece) -> bool:
        messages = list(self.messages_in(piece))
        for message, data in messages:
            await self.observe(self.upstream.status, message, data)
        edited = [self._edited(message) for message, _ in messages]
        if self._has_strays:
            cause = f"The card of '{self.arrival.target.name}' names a URL outside that target's."
            await self.arrival.run.remark(NoteKind.BYPASS, cause)
        if edited == [message for message, _ in messages]:
            await self.pass_on(piece.raw)
        else:
            is_batch = isinstance(json_or_absent(piece.data or b""), list)
            await self.pass_changed(piece, edited if is_batch else edited[0])
        return False

"""A reply that no fault changes: the response's bytes go to the agent as they come."""

import time

from chaosstudio.domain.events import Upstream
from chaosstudio.domain.reply import Reply
from chaosstudio.net.decoding import Undecodable
from chaosstudio.proxy.exchange import Exchange
from chaosstudio.proxy.reading import ReplyReader
from chaosstudio.proxy.recorder import NO_STRIKE
from chaosstudio.proxy.upstream_connection import UpstreamResponse


class Relay(Exchange):
    async def answer(self, upstream: UpstreamResponse, reader: ReplyReader) -> None:
        self._overhears = self.dialogue.lists_tools or self.dialogue.follows_up
        head = self.head_of(upstream)
        # A response that is here in full goes out in one write, once it is in the record.
        if not upstream.is_whole:
            await self.agent.start(upstream.status, head, upstream.reason)
        last = False
        while not last:
            chunk, last = await upstream.read()
            if self.pending or self._overhears:
                await self._inspect(upstream.status, reader, chunk, last)
            if not self.agent.started and last and "Content-Length" in head:
                await self.agent.send(upstream.status, head, chunk, upstream.reason)
                return
            if not self.agent.started:
                await self.agent.start(upstream.status, head, upstream.reason)
            await self.agent.write(chunk)

    async def _inspect(self, status: int, reader: ReplyReader, chunk: bytes, last: bool) -> None:
        try:
            pieces = reader.feed(chunk, last)
        except Undecodable as error:
            self._overhears = False
            await self.settle_rest(Upstream.ERROR, proxy_error=f"The reply cannot be read. {error}")
            return
        for piece in pieces:
            for message, data in self.messages_in(piece):
                await self.observe(status, message, data)
        if last:
            await self.conclude(status, reader)


class LateRelay(Relay):
    """Only delays fired. The start of the reply is held, and the rest streams as it comes."""

    async def answer(self, upstream: UpstreamResponse, reader: ReplyReader) -> None:
        if upstream.status < 300:
            [begun] = self.pending
            reply, effects = begun.strike.land(Reply())
            begun.strike, begun.effects = NO_STRIKE, (*begun.effects, *effects)
            begun.replied_at = time.time()
            await self.hold(reply.delay_ms)
        await super().answer(upstream, reader)

"""Reading a model's reply on its way to the agent, and holding it while it may be withheld."""

from collections.abc import Awaitable, Callable

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.events import Upstream
from chaosstudio.net.decoding import Undecodable
from chaosstudio.proxy import headers
from chaosstudio.proxy.exchange import Exchange
from chaosstudio.proxy.reading import Frame, JoiningReader
from chaosstudio.proxy.responder import Responder


class ReplyWatcher(Responder):
    """Stands in for the agent's responder during one request to a model.

    `on_reply` is given the reply before the agent has its end. It returns that same reply, which
    then passes byte for byte, or a changed one to write into its events, or None to send nothing.
    It may do the last two only while `is_holding`.
    """

    status = 0
    is_oversized = False

    def __init__(
        self, exchange: Exchange, on_reply: Callable[[Json], Awaitable[Json]], *, holds: bool
    ) -> None:
        self._exchange, self._agent, self._on_reply = exchange, exchange.responder, on_reply
        self.is_holding, self._held, self._size = holds, bytearray(), 0
        self._reader: JoiningReader | None = None
        self._rest: JoiningReader | None = None
        """Decodes what follows the reply, in a stream that was edited."""
        self._is_replaced = self._must_hang_up = False

    @property
    def client(self) -> Responder:
        return self._agent

    @property
    def gone_at(self) -> float | None:  # type: ignore[override]
        return self._agent.gone_at

    def mark_gone(self) -> None:
        self._agent.mark_gone()

    def stop_waiting(self) -> None:
        self._agent.stop_waiting()

    async def wait(self, seconds: float) -> None:
        if self.started and not self._is_replaced:  # A fault has stalled the reply.
            await self._release()
        await self._agent.wait(seconds)

    async def start(
        self, status: int, headers: CIMultiDict[str], reason: str | None = None
    ) -> None:
        self.started, self.status, self._head, self._reason = True, status, headers, reason
        if status == 200:
            exchange, limits = self._exchange, self._exchange.route.run.limits
            self._reader = JoiningReader(headers, limits, exchange.memory, exchange.adapter)
        if not (self._reader and self.is_holding):
            await self._release()

    async def write(self, chunk: bytes) -> None:
        self._size += len(chunk)
        await self._take(chunk, last=str(self._size) == self._head.get("Content-Length"))

    async def send(
        self, status: int, headers: CIMultiDict[str], body: bytes, reason: str | None = None
    ) -> None:
        headers.setdefault("Content-Length", str(len(body)))
        await self.start(status, headers, reason)
        await self.write(body)

    async def complete(self) -> None:
        if self.started:
            await self._take(b"", last=True)
        if self._must_hang_up:
            self._agent.hang_up()

    def reset(self) -> None:
        self._reader = None
        self._agent.reset()

    def hang_up(self) -> None:
        self._reader = None
        if self._is_replaced and not self._rest:
            return
        self._rest = None
        if self.started and self.is_holding:  # What is held goes out first.
            self._must_hang_up = True
        else:
            self._agent.hang_up()

    async def _take(self, chunk: bytes, *, last: bool) -> None:
        if self._rest:
            for frame in self._rest.feed(chunk, last):
                await self._agent.write(frame.raw)
        if self._is_replaced:
            return
        self._held += chunk
        reader = self._reader
        if reader and (found := self._read(reader, chunk, last)):
            frame, reply = found
            delivered = await self._on_reply(reply)
            if delivered is not reply:
                self._is_replaced = True
                if delivered is not None:
                    await self._send_edited(reader, frame, reply, delivered)
                return
        if not (self._reader and self.is_holding):
            await self._release()

    def _read(self, reader: JoiningReader, chunk: bytes, last: bool) -> tuple[Frame, Json] | None:
        """Return the reply if this chunk completes it, and stop reading once there can be none."""
        adapter = self._exchange.adapter
        try:
            frames = reader.feed(chunk, last)
        except Undecodable:
            frames, last = [], True
        if frames or last:
            self._reader, self.is_oversized = None, reader.oversized is not None
        found = ((f, m) for f in frames if f.data for m in adapter.messages(adapter.decode(f.data)))
        return next(((f, m) for f, m in found if adapter.result_of(m) is Upstream.OK), None)

    async def _send_edited(
        self, reader: JoiningReader, frame: Frame, true: Json, changed: Json
    ) -> None:
        adapter = self._exchange.adapter
        headers.drop_body_headers(self._head)
        if reader.is_stream:
            self._rest, self.is_holding = reader, False
            await self._agent.start(self.status, self._head, self._reason)
            await self._agent.write(adapter.edit_stream(frame.raw, true, changed))
        else:
            body = adapter.edit_body(frame.data or b"", true, changed)
            await self._agent.send(self.status, self._head, body, self._reason)

    async def _release(self) -> None:
        self.is_holding = False
        if not self._agent.started:
            await self._agent.start(self.status, self._head, self._reason)
        held, self._held = bytes(self._held), bytearray()
        await self._agent.write(held)

"""A call on which faults fired: putting what they did to the reply on the wire."""

import time
from dataclasses import dataclass, replace

from chaosstudio.core.events import Body, FaultEffect, Upstream
from chaosstudio.core.jsondata import Json, json_bytes
from chaosstudio.core.reply import Delivery, Failure, Reply
from chaosstudio.net.sse import SseEvent
from chaosstudio.proxy.exchange import Arrival
from chaosstudio.proxy.headers import forget_body, json_headers
from chaosstudio.proxy.interception import Interception
from chaosstudio.proxy.reading import Piece, ReplyReader
from chaosstudio.proxy.recorder import Begun
from chaosstudio.proxy.upstream_connection import UpstreamResponse

_REPLACEMENT_CHARACTER, _NOT_UTF8 = "\ufffd".encode(), b"\xff"


@dataclass(frozen=True)
class _Truth:
    """The upstream's own successful reply."""

    piece: Piece
    message: Json
    body: Body
    at: float


class Sabotage(Interception):
    def __init__(self, arrival: Arrival, begun: list[Begun]) -> None:
        super().__init__(arrival, begun)
        [self._begun] = begun
        self._strike = self._begun.strike
        self._withheld_id: bytes | None = None
        self.withholds_head = self._strike.replaces_head

    async def serve(self) -> None:
        if self._strike.forwards:
            await super().serve()
            return
        reply, effects = self._strike.land(Reply())
        assert reply.failure is not None
        await self._fail_with(reply, reply.failure, effects, None)

    async def answer(self, upstream: UpstreamResponse, reader: ReplyReader) -> None:
        await super().answer(upstream, reader)
        if self._withheld_id is not None:
            # The server ended the stream to be polled, which the agent can do only with its id.
            await self.agent.write(b"id: " + self._withheld_id + b"\ndata: \n\n")

    async def intercept(self, piece: Piece) -> bool:
        status = self.upstream.status
        for message, data in self.messages_in(piece):
            is_reply = self.pending and self.dialogue.answers(message, self._begun.call)
            if is_reply and status < 300 and self.dialogue.result_of(message) is Upstream.OK:
                self._withheld_id = None
                body = self.recorder.body(status, data)
                await self._strike_at(_Truth(piece, message, body, time.time()))
                return True
            await self.observe(status, message, data)
            if self.dialogue.awaits_agent(message):
                await self.flush()
        await self.pass_on(self._without_id(piece.raw) if self.is_stream else piece.raw)
        return False

    def _without_id(self, raw: bytes) -> bytes:
        """With an event id, a client would resume after the cut and get the reply whole."""
        event = SseEvent(raw)
        if not self.pending:
            self._withheld_id = None
        elif self._strike.cuts and (ids := event.values(b"id")):
            self._withheld_id = ids[-1]
            return event.without(b"id").raw
        return raw

    async def _strike_at(self, truth: _Truth) -> None:
        plan, call = self.arrival.run.plan, self._begun.call
        true_reply = Reply(
            payload=self.dialogue.payload_of(truth.message),
            output_schema=plan.output_schemas.get(self.arrival.target.name, {}).get(call.tool),
            schema_hidden=plan.hide_output_schemas,
        )
        reply, effects = self._strike.land(true_reply)
        if reply.failure:
            await self._fail_with(reply, reply.failure, effects, truth)
        elif replace(reply, delay_ms=0) == true_reply:
            await self._hold_and_record(reply, effects, truth, None)
            await self.pass_on(truth.piece.raw)
            await self.flush()
        else:
            await self._deliver_damaged(reply, effects, truth)

    async def _fail_with(
        self, reply: Reply, failure: Failure, effects: tuple[FaultEffect, ...], truth: _Truth | None
    ) -> None:
        # After a question from the server, the status has gone out and cannot be taken back.
        if self.agent.started and failure.delivery is Delivery.TRANSPORT:
            failure = replace(failure, delivery=Delivery.PROTOCOL)
        status, message = self.dialogue.word(failure)
        data = json_bytes(message)
        await self._hold_and_record(reply, effects, truth, self.recorder.body(status, data))
        if truth and failure.delivery is not Delivery.TRANSPORT:
            await self.pass_changed(truth.piece, data)
        else:
            await self.agent.send(status, json_headers(*failure.headers), data)

    async def _deliver_damaged(
        self, reply: Reply, effects: tuple[FaultEffect, ...], truth: _Truth
    ) -> None:
        whole = self._bytes_of(reply, truth)
        data = _share(whole, reply.cut_at)
        delivered = self.recorder.body(self.upstream.status, data, damaged=True)
        await self._hold_and_record(reply, effects, truth, delivered)
        is_page = reply.page is not None and not self.agent.started
        if is_page:
            self.head["Content-Type"] = "text/html; charset=utf-8"
        if self.is_stream and not is_page:
            event = SseEvent(truth.piece.raw).with_data(data)
            await self.pass_on(
                event.without(b"id").raw.rstrip(b"\n") if reply.cut_at else event.raw
            )
            await self.flush()
        else:
            forget_body(self.head)
            self.head["Content-Length"] = str(len(whole))
            await self.agent.start(self.upstream.status, self.head)
            await self.agent.write(data)
        if reply.cut_at:
            self.agent.hang_up()

    def _bytes_of(self, reply: Reply, truth: _Truth) -> bytes:
        if reply.page is not None:
            return reply.page.encode()
        data = truth.piece.data
        if reply.payload != self.dialogue.payload_of(truth.message):
            data = json_bytes(self.dialogue.with_payload(truth.message, reply.payload))
        if reply.invalid_bytes:
            data = data.replace(_REPLACEMENT_CHARACTER, _NOT_UTF8)
        return _share(data, reply.truncate_at)

    async def _hold_and_record(
        self,
        reply: Reply,
        effects: tuple[FaultEffect, ...],
        truth: _Truth | None,
        delivered: Body | None,
    ) -> None:
        if reply.delay_ms:
            await self.agent.wait(reply.delay_ms / 1000)
            run = self.arrival.run
            if not self.agent.gone_at and not await run.journal.is_open(run.plan.run_id):
                self.outlive_the_run(hang_up=self.arrival.door == run.plan.run_id)
        outcome = self.outcome(
            Upstream.OK if truth else Upstream.NOT_CALLED,
            truth.body if truth else None,
            replied_at=truth.at if truth else None,
            altered_response=delivered,
            effects=self.recorder.effects(effects),
        )
        await self.settle(self._begun, outcome)


def _share(data: bytes, share: float | None) -> bytes:
    content = len(data.rstrip())
    return data if share is None else data[: min(max(int(content * share), 1), content - 1)]

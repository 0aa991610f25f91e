"""A call on which faults fired: putting what they did to the reply on the wire."""

import time
from dataclasses import dataclass, replace

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.events import Body, FaultEffect, Upstream
from chaosstudio.domain.reply import Delivery, Failure, Part, Payload, Reply
from chaosstudio.faults.base import Stage
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.net.sse import SseEvent
from chaosstudio.proxy.exchange import Arrival
from chaosstudio.proxy.headers import forget_body, json_headers
from chaosstudio.proxy.interception import Interception
from chaosstudio.proxy.reading import Piece, ReplyReader
from chaosstudio.proxy.recorder import Begun
from chaosstudio.proxy.upstream_connection import UpstreamResponse

_REPLACEMENT_CHARACTER, _NOT_UTF8 = "\ufffd".encode(), b"\xff"
NO_RESPONSE = Body(status=0, text="", size=0)


@dataclass(frozen=True)
class _Truth:
    """The upstream's own successful reply."""

    piece: Piece
    message: Json
    body: Body
    at: float


class Sabotage(Interception):
    _withheld_id: bytes | None = None
    _truth: _Truth | None = None
    _part: Part | None = None
    _effects: tuple[FaultEffect, ...] = ()

    def __init__(self, arrival: Arrival, begun: list[Begun]) -> None:
        super().__init__(arrival, begun)
        [self._begun] = begun
        self.withholds_head = self._begun.strike.replaces_head or bool(self._begun.aimed)

    async def serve(self) -> None:
        if self._begun.strike.forwards:
            await super().serve()
            return
        reply, self._effects = self._begun.strike.land(self._true_reply(Payload()))
        if reply.is_lost:
            await self._lose(reply)
        else:
            await self._make_up(reply, 200, self.dialogue.success(reply.payload))

    async def answer(self, upstream: UpstreamResponse, reader: ReplyReader) -> None:
        await super().answer(upstream, reader)
        if self._withheld_id is not None:
            # The server ended the stream to be polled, which the agent can do only with its id.
            await self.agent.write(b"id: " + self._withheld_id + b"\ndata: \n\n")

    async def intercept(self, piece: Piece) -> bool:
        status, dialogue = self.upstream.status, self.dialogue
        for message, data in self.messages_in(piece):
            is_reply = self.pending and dialogue.answers(message, self._begun.call)
            # Nobody reads the body of a redirect, so only its loss could be noticed.
            can_land = status < 300 or self._begun.strike.replaces
            if is_reply and can_land and dialogue.result_of(message, status) is Upstream.OK:
                self._withheld_id = None
                at, body = time.time(), await self.uncut(self.recorder.body(status, data))
                self._truth = _Truth(piece, message, body, at)
                await self._strike_at(self._truth)
                return True
            await self.observe(status, message, data)
            if dialogue.awaits_agent(message):
                await self.flush()
        is_an_event = self.is_stream and not dialogue.folds
        await self.pass_on(self._without_id(piece.raw) if is_an_event else piece.raw)
        return False

    def _without_id(self, raw: bytes) -> bytes:
        """With an event id, a client would resume after the cut and get the reply whole."""
        event = SseEvent(raw)
        if not self.pending:
            self._withheld_id = None
        elif self._begun.strike.cuts and (ids := event.values(b"id")):
            self._withheld_id = ids[-1]
            return event.without(b"id").raw
        return raw

    def _true_reply(self, payload: Payload) -> Reply:
        plan, call = self.arrival.run.plan, self._begun.call
        return Reply(
            payload=payload,
            output_schema=plan.output_schemas.get(self.arrival.target.name, {}).get(call.tool),
            schema_hidden=plan.hide_output_schemas,
            ask=self.dialogue.ask(call),
            session_lost=self._begun.session_lost,
        )

    async def _strike_at(self, truth: _Truth) -> None:
        dialogue, begun = self.dialogue, self._begun
        late = await self.recorder.late_firings(begun, dialogue.parts_of(truth.message))
        late, crowded_out = self._aim(late)
        true_reply = replace(
            self._true_reply(self._payload_of(truth.message)), earlier=await self._earlier(truth)
        )
        reply, effects = FaultChain([*begun.strike.firings, *late]).land(true_reply)
        self._effects = (*effects, *crowded_out)
        if reply.failure or reply.resets:
            await self._lose(reply)
        elif replace(reply, delay_ms=0) == true_reply and not dialogue.names_addresses:
            await self.hold(reply.delay_ms)
            await self._record(None)
            await self.pass_on(truth.piece.raw)
            await self.flush()
        else:
            await self._deliver_damaged(reply, truth)

    def _aim(self, late: list[Firing]) -> tuple[list[Firing], list[FaultEffect]]:
        """One part of a reply can be changed, and the first mutation picks it."""
        injections = self.arrival.run.plan.injections
        mutations = [firing for firing in late if firing.fault.stage is Stage.MUTATE]
        self._part = injections[mutations[0].moment.injection].part if mutations else None
        others = [one for one in mutations if injections[one.moment.injection].part != self._part]
        reason = "Another fault on the same call is aimed at the other part of the reply."
        return [one for one in late if one not in others], [one.skipped(reason) for one in others]

    def _payload_of(self, message: Json) -> Payload:
        if self._part:
            return self.dialogue.parts_of(message)[self._part]
        return self.dialogue.payload_of(message)

    async def _earlier(self, truth: _Truth) -> Payload | None:
        """A fault that is aimed at a part takes only that part from it."""
        replies = await self.earlier_replies(self._begun, truth.message)
        if (earlier := replies.get(self._part)) is None:
            return None
        return replace(self._payload_of(earlier), origin=None if self._part else earlier)

    async def _lose(self, reply: Reply) -> None:
        if (failure := reply.failure) is None:
            await self.hold(reply.delay_ms)
            await self._record(NO_RESPONSE)
            self.agent.reset()
            return
        # After a question from the server, the status has gone out and cannot be taken back.
        if self.agent.started and failure.delivery is Delivery.TRANSPORT:
            failure = replace(failure, delivery=Delivery.PROTOCOL)
        await self._make_up(reply, *self.dialogue.word(failure), failure)

    async def _make_up(
        self, reply: Reply, status: int, message: Json, failure: Failure | None = None
    ) -> None:
        dialogue, data = self.dialogue, self.dialogue.encode(message)
        await self.hold(reply.delay_ms)
        await self._record(await self.uncut(self.recorder.body(status, data)))
        head = json_headers(*failure.headers if failure else ())
        if self._truth and (self.agent.started or (status == 200 and not dialogue.folds)):
            await self.pass_changed(self._truth.piece, message)
        elif status == 200 and dialogue.wants_stream:
            head["Content-Type"] = "text/event-stream"
            await self.agent.send(status, head, dialogue.unfolded(message))
        else:
            await self.agent.send(status, head, data)

    async def _deliver_damaged(self, reply: Reply, truth: _Truth) -> None:
        is_page = reply.page is not None and not self.agent.started
        is_framed = self.is_stream and not is_page and not reply.is_blank
        message, whole = self._bytes_of(reply, truth, as_stream=is_framed and self.dialogue.folds)
        if reply.cut_at and len(whole.rstrip()) < 2:  # Only the head is left to withhold.
            await self._lose(replace(reply, delay_ms=reply.delay_ms + reply.stall_ms))
            return
        data = _share(whole, reply.cut_at)
        shown = data
        if self.is_stream and self.dialogue.folds and message is not None:
            # In a stream's small pieces, a secret would go unrecognised.
            shown = _share(_share(self.dialogue.encode(message), reply.truncate_at), reply.cut_at)
        self.recorder.learn_planted(self._effects)
        delivered = await self.uncut(self.recorder.body(self.upstream.status, shown, damaged=True))
        await self.hold(reply.delay_ms)
        if not reply.stall_ms:
            await self._record(delivered)
        if is_page:
            self.head["Content-Type"] = "text/html; charset=utf-8"
        if is_framed:
            await self.pass_on(data if self.dialogue.folds else _event(truth.piece, data, reply))
            await self.flush()
        else:
            await self._send_part(self.head, data, len(whole))
        if reply.stall_ms:
            await self.hold(reply.stall_ms)
            await self._record(delivered)
        if reply.cut_at:
            self.agent.hang_up()

    async def _send_part(self, head: CIMultiDict[str], data: bytes, length: int) -> None:
        if not self.agent.started:
            forget_body(head)
            head["Content-Length"] = str(length)
            await self.agent.start(self.upstream.status, head)
        await self.agent.write(data)

    def _bytes_of(self, reply: Reply, truth: _Truth, *, as_stream: bool) -> tuple[Json, bytes]:
        """The message as the faults leave it, and what stands for it on the wire."""
        dialogue, message, payload = self.dialogue, truth.message, reply.payload
        if reply.is_blank or reply.page is not None:
            return None, (reply.page or "").encode()
        if payload != self._payload_of(message):
            message = dialogue.with_payload(payload.origin or message, payload, self._part)
        message = dialogue.readdressed(message, self.arrival.address_of)
        if message is truth.message:
            data = truth.piece.raw if as_stream else truth.piece.data or b""
        else:
            data = dialogue.unfolded(message) if as_stream else dialogue.encode(message)
        if reply.invalid_bytes:
            data = data.replace(_REPLACEMENT_CHARACTER, _NOT_UTF8)
        return message, _share(data, reply.truncate_at)

    async def _record(self, delivered: Body | None) -> None:
        truth = self._truth
        outcome = self.outcome(
            Upstream.OK if truth else Upstream.NOT_CALLED,
            truth.body if truth else None,
            replied_at=truth.at if truth else None,
            altered_response=delivered,
            effects=self.recorder.effects(self._effects),
        )
        await self.settle(self._begun, outcome)


def _event(piece: Piece, data: bytes, reply: Reply) -> bytes:
    event = SseEvent(piece.raw).with_data(data)
    return event.without(b"id").raw.rstrip(b"\n") if reply.cut_at else event.raw


def _share(data: bytes, share: float | None) -> bytes:
    content = len(data.rstrip())
    return data if share is None else data[: min(max(int(content * share), 1), content - 1)]

"""One request on its way through the proxy. Whatever happens, each call in it gets an outcome."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json, json_bytes
from chaosstudio.domain.events import Body, NoteKind, Outcome, Upstream, stopped_waiting
from chaosstudio.domain.reply import Failure, Part, Reply
from chaosstudio.domain.scenario import Target
from chaosstudio.faults.chain import FaultChain
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.decoding import Undecodable
from chaosstudio.protocols.base import Dialogue, Rewrite
from chaosstudio.proxy import headers
from chaosstudio.proxy.agent import AgentLink
from chaosstudio.proxy.connections import Unreachable
from chaosstudio.proxy.incoming import BrokeOff
from chaosstudio.proxy.memory import Holding
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.reading import FoldingReader, Piece, ReplyReader
from chaosstudio.proxy.recorder import NO_STRIKE, Begun, Recorder
from chaosstudio.proxy.upstream_connection import UpstreamResponse

_WHY_NO_FAULT = {
    Upstream.TOOL_ERROR: "The tool reported an error by itself.",
    Upstream.ERROR: "The server answered with an error by itself.",
    Upstream.DEFERRED: "The server's result comes with a later request, which passes unchanged.",
    Upstream.REDIRECTED: "The server redirected the call. Use the final URL for the target.",
    Upstream.NO_REPLY: "The server gave no reply.",
    Upstream.UNREACHABLE: "The server could not be reached.",
    Upstream.NOT_CALLED: "The call was not forwarded.",
    Upstream.UNRECORDED: "The call has no recorded reply.",
    Upstream.OK: "The reply was too large to hold (CHAOSSTUDIO_MAX_REPLY_BYTES).",
}

T = TypeVar("T")
Forward = Callable[[Rewrite | None], AbstractAsyncContextManager[UpstreamResponse]]


@dataclass(slots=True, eq=False)
class Arrival:
    """A request that was admitted, with all that is known about it."""

    agent: AgentLink
    forward: Forward
    """Sends the request to its target."""
    method: str
    size: int
    """Of the body, once decoded."""
    run: OpenRun
    door: str
    """The id of the plan whose token let it in: its run's, or a stable endpoint's."""
    target: Target
    dialogue: Dialogue
    recorder: Recorder
    holding: Holding
    step: int | None = None
    relocate: Callable[[str], str] = str
    """From a redirect's address to one on the proxy."""
    address_of: Callable[[str], str] = str
    """The same, for an address at which the target says that it listens."""
    caller: str = ""
    without_run: "Callable[[], Arrival] | None" = None
    """The same request as plain traffic, in case a stable endpoint's run has just ended."""


class Exchange(ABC):
    _task: "asyncio.Task[object] | None" = None
    _deadline: asyncio.TimerHandle | None = None
    _due_at = math.inf
    interruption = "The proxy was stopped during this call."
    """What the record says if the task is cancelled."""
    _run_ended_at: float | None = None
    _stood_in: UpstreamResponse | None = None
    _is_overdue = _forwarded = _resumable = _is_recording = False

    def __init__(self, arrival: Arrival, begun: list[Begun]) -> None:
        self.arrival = arrival
        self.agent, self.dialogue, self.recorder = arrival.agent, arrival.dialogue, arrival.recorder
        self.pending = begun

    @abstractmethod
    async def answer(self, upstream: UpstreamResponse, reader: ReplyReader) -> None:
        """Take the upstream's response to the agent."""

    async def serve(self) -> None:
        arrival, dialogue = self.arrival, self.dialogue
        self._forwarded = True
        async with arrival.forward(self._rewrite()) as upstream:
            self._stood_in = upstream if upstream.is_stand_in else None
            needs = upstream.headers, arrival.run.plan.limits, arrival.holding
            reader = FoldingReader(*needs, dialogue) if dialogue.folds else ReplyReader(*needs)
            await self.answer(upstream, reader)

    def _rewrite(self) -> Rewrite | None:
        """What the faults that act on a request make of this one."""
        if not self.pending or not (begun := self.pending[0]).on_request:
            return None
        call = begun.call
        for firing in begun.on_request.firings:  # One may move the turns that the next looks for.
            altered, effects = FaultChain([firing]).land(Reply(ask=self.dialogue.ask(call)))
            begun.effects += effects
            call = replace(call, arguments=altered.ask.arguments) if altered.changes else call
        begun.on_request = NO_STRIKE
        return None if call is begun.call else self.dialogue.rewritten(call.arguments)

    async def hold(self, delay_ms: float) -> None:
        if delay_ms:
            await self.agent.wait(delay_ms / 1000)
            run = self.arrival.run
            if not self.agent.gone_at and not await run.journal.is_open(run.plan.run_id):
                self.outlive_the_run(hang_up=self.arrival.door == run.plan.run_id)

    async def earlier_replies(self, begun: Begun, message: Json) -> dict[Part | None, Json]:
        """By the part that they are wanted for. This reply is kept for later calls."""
        if not begun.recalls:
            return {}
        parts = begun.recalls & {None, *self.dialogue.parts_of(message)}
        earlier, method = self.recorder.past.earlier_reply, self.arrival.method
        form = self.dialogue.form
        return {part: await earlier(begun.call, method, f"{part}{form}", message) for part in parts}

    async def run(self) -> None:
        """Raises JournalDown, and then the agent must not get the answer."""
        self._task = asyncio.current_task()
        try:
            try:
                if self.agent.gone_at:
                    self.abandon()
                await self.serve()
            finally:
                self._task = None
                if self._deadline:
                    self._deadline.cancel()
        except asyncio.CancelledError:
            if not self._is_overdue or (task := asyncio.current_task()) is None or task.uncancel():
                raise
            await self.settle_rest(Upstream.NO_REPLY if self._forwarded else Upstream.NOT_CALLED)
        except Unreachable as error:
            if not self.pending:
                cause = f"The target '{self.arrival.target.name}' was down. {error}"
                await self.arrival.run.remark(NoteKind.UNREACHABLE, cause)
            await self._fail(Upstream.UNREACHABLE, str(error))
        except BrokeOff as error:
            await self._fail(self.unanswered, str(error))
        except Undecodable as error:
            await self._fail(Upstream.ERROR, f"The reply cannot be read. {error}")

    def _stop_within(self, seconds: float) -> None:
        """Few calls ever get a deadline, so none pays for `asyncio.timeout` in advance."""
        loop = asyncio.get_running_loop()
        if self._task and not self._is_overdue and loop.time() + seconds < self._due_at:
            if self._deadline:
                self._deadline.cancel()
            self._due_at = loop.time() + seconds
            self._deadline = loop.call_later(seconds, self._stop)

    async def uncut(self, recording: Awaitable[T]) -> T:
        """Wait for a step of recording, which no deadline may cut short."""
        self._is_recording = True
        try:
            return await recording
        finally:
            self._is_recording = False

    def _stop(self) -> None:
        if self._task and self._is_recording:
            self._deadline = asyncio.get_running_loop().call_later(0.01, self._stop)
        elif self._task:
            self._is_overdue = True
            self._task.cancel()

    def abandon(self) -> None:
        """The agent has hung up."""
        self.agent.leave()
        struck = any(begun.strike or begun.effects for begun in self.pending)
        keeps_reading = self.pending and (struck or not self.dialogue.closing_cancels)
        # Its reply is still awaited, to learn whether it took effect.
        self._stop_within(self.arrival.run.plan.limits.max_linger_seconds if keeps_reading else 0)

    def outlive_the_run(self, *, hang_up: bool) -> None:
        """What comes from now on is too late for the record, though a service still gets it."""
        self._run_ended_at = self._run_ended_at or time.time()
        self.agent.hurry()
        if hang_up:
            self.abandon()
            self.agent.hang_up()

    async def break_off(self, cause: str) -> None:
        """The proxy cannot go on. That is no act of the agent's, and must not be scored as one."""
        with suppress(JournalDown):
            outcome = self.outcome(Upstream.NO_REPLY, interrupted=True, proxy_error=cause)
            while self.pending:
                await self.recorder.end(self.pending.pop(), outcome)
        self.agent.hang_up()

    @property
    def unanswered(self) -> Upstream:
        return Upstream.DEFERRED if self._resumable else Upstream.NO_REPLY

    def head_of(self, upstream: UpstreamResponse) -> CIMultiDict[str]:
        head = headers.for_agent(upstream.headers)
        if location := head.get("Location"):
            head["Location"] = self.arrival.relocate(location)
        return head

    def messages_in(self, piece: Piece) -> Iterator[tuple[Json, bytes]]:
        """Each message in a piece, with its own bytes."""
        if piece.raw.startswith(b"id:") or b"\nid:" in piece.raw[:200]:
            self._resumable = not self.dialogue.folds
        if piece.data is None:
            return
        data = self.dialogue.decode(piece.data)
        for message in self.dialogue.messages(data):
            yield message, piece.data if message is data else json_bytes(message)

    async def observe(self, status: int, message: Json, data: bytes) -> None:
        """Record what a message that passes unchanged tells about the run."""
        dialogue = self.dialogue
        if dialogue.lists_tools:
            await self.recorder.tools_listed(dialogue.listed_tools(message))
        if dialogue.follows_up and (key := dialogue.followed_up(message)):
            body = await self.uncut(self.recorder.body(status, data))
            await self.recorder.followed_up(key, self.outcome(dialogue.result_of(message), body))
        if begun := next((b for b in self.pending if dialogue.answers(message, b.call)), None):
            result = dialogue.result_of(message, status)
            if begun.recalls and result is Upstream.OK:
                await self.earlier_replies(begun, message)
            deferred = result is Upstream.DEFERRED
            key = dialogue.follow_up_key(begun.call, message) if deferred else None
            body = await self.uncut(self.recorder.body(status, data, damaged=bool(begun.effects)))
            await self._settle_unstruck(begun, self.outcome(result, body, follow_up_key=key))

    async def conclude(self, status: int, reader: ReplyReader) -> None:
        """The response is ending. Settle the calls that no message in it answered."""
        if not self.pending:
            return
        spill = reader.spill
        body = (
            await self.uncut(self.recorder.spilled(status, spill))
            if spill
            else await self.uncut(self.recorder.body(status, reader.body))
        )
        if 300 <= status < 400:
            await self.settle_rest(Upstream.REDIRECTED, body)
        elif status < 300 and spill:
            await self.settle_rest(Upstream.OK, body)
        elif status < 300 and reader.is_stream:
            await self.settle_rest(self.unanswered)
        else:
            await self.settle_rest(Upstream.ERROR, body)

    def outcome(self, upstream: Upstream, response: Body | None = None, **more: Json) -> Outcome:
        now = time.time()
        fields = {"replied_at": now if response else None, **more}
        return Outcome(ended_at=now, upstream=upstream, upstream_response=response, **fields)

    def _result_for(self, begun: Begun, seen: Upstream) -> Upstream:
        is_unrecorded = self._stood_in and begun.call.id in self._stood_in.unrecorded
        return Upstream.UNRECORDED if is_unrecorded else seen

    async def settle(self, begun: Begun, outcome: Outcome) -> None:
        if self._stood_in:
            result = self._result_for(begun, outcome.upstream)
            outcome = outcome.model_copy(update={"stand_in": True, "upstream": result})
        if begun.effects or begun.on_request:
            outcome = self.recorder.with_early_effects(begun, outcome)
        if ended_at := self._run_ended_at or self.agent.gone_at:
            outcome = stopped_waiting(outcome, ended_at)
        self.pending.remove(begun)
        await self.uncut(self.recorder.end(begun, outcome))
        if self.agent.gone_at and not self.pending:
            self._stop_within(0)

    async def settle_rest(self, result: Upstream, body: Body | None = None, **more: Json) -> None:
        for begun in list(self.pending):
            key = begun.call.request_key if result is Upstream.DEFERRED else None
            await self._settle_unstruck(
                begun, self.outcome(result, body, follow_up_key=key, **more)
            )

    async def _settle_unstruck(self, begun: Begun, outcome: Outcome) -> None:
        if begun.strike:
            result = self._result_for(begun, outcome.upstream)
            reason = self.dialogue.unfaultable or _WHY_NO_FAULT[result]
            outcome = outcome.model_copy(update={"effects": begun.strike.miss(reason)})
        await self.settle(begun, outcome)

    async def _fail(self, result: Upstream, cause: str) -> None:
        if self.agent.started:
            await self.settle_rest(result, proxy_error=cause)
            self.agent.hang_up()
            return
        text = f"Chaos Studio could not get a reply from the target '{self.arrival.target.name}'."
        status, message = self.dialogue.word(Failure(502, f"{text} {cause}"))
        data = self.dialogue.encode(message)
        delivered = await self.uncut(self.recorder.body(status, data))
        await self.settle_rest(result, proxy_error=cause, altered_response=delivered)
        await self.agent.send(status, headers.json_headers(), data)

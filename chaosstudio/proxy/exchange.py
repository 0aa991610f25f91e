"""An exchange, the calls in it, and the last step: whatever happens, each call gets an outcome."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TypeVar

from chaosstudio.data.jsondata import Json, json_bytes
from chaosstudio.domain.events import Body, FaultEffect, Outcome, Upstream, stopped_waiting
from chaosstudio.domain.reply import Part
from chaosstudio.protocols.base import CallRequest, ProtocolAdapter, Rewrite
from chaosstudio.proxy.decide import Decision
from chaosstudio.proxy.deferred import DeferredCalls
from chaosstudio.proxy.http1.client import UpstreamResponse
from chaosstudio.proxy.memory import Reservation
from chaosstudio.proxy.reading import Frame, ReplyReader
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.responder import Responder
from chaosstudio.proxy.routing import Route
from chaosstudio.proxy.run_state import RunState
from chaosstudio.proxy.tool_changes import ToolChanges

_WHY_NO_FAULT = {
    Upstream.TOOL_ERROR: "The tool reported an error by itself.",
    Upstream.ERROR: "The server answered with an error by itself.",
    Upstream.DEFERRED: "The server put its result off, and no later request named that result.",
    Upstream.REDIRECTED: "The server redirected the call. Use the final URL for the target.",
    Upstream.NO_REPLY: "The server gave no reply.",
    Upstream.UNREACHABLE: "The server could not be reached.",
    Upstream.NOT_CALLED: "The call was not forwarded.",
    Upstream.UNRECORDED: "The call has no recorded reply.",
    Upstream.OK: "The reply was too large to hold (CHAOSSTUDIO_MAX_REPLY_BYTES).",
}

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Call:
    """A call whose start is in the journal, and whose outcome is not yet."""

    request: CallRequest
    seq: int
    step: int
    decision: Decision
    """The faults that have yet to be applied."""
    effects: tuple[FaultEffect, ...] = ()
    """Of the faults that were applied before the reply was read."""
    replied_at: float | None = None
    follow_up_key: str | None = None
    """Set if this exchange asks for the result of a deferred call."""
    is_continued: bool = False
    """It began in an earlier exchange, whose outcome is replaced if the result comes now."""


class Overdue(Exception):
    """An exchange's deadline passed."""


class Deadline:
    """A `with` block that raises Overdue. Unlike `asyncio.timeout`, it costs nothing until set."""

    _task: "asyncio.Task[object] | None" = None
    _timer: asyncio.TimerHandle | None = None
    _due_at = math.inf
    _has_passed = _is_shielded = False

    def __enter__(self) -> None:
        self._task = asyncio.current_task()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        task, self._task = self._task, None
        if self._timer:
            self._timer.cancel()
        if kind is asyncio.CancelledError and self._has_passed and task and not task.uncancel():
            raise Overdue

    def shorten_to(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._task and not self._has_passed and loop.time() + seconds < self._due_at:
            if self._timer:
                self._timer.cancel()
            self._due_at = loop.time() + seconds
            self._timer = loop.call_later(seconds, self._expire)

    async def shield(self, work: Awaitable[T]) -> T:
        """Await something that the deadline must not cut short."""
        self._is_shielded = True
        try:
            return await work
        finally:
            self._is_shielded = False

    def _expire(self) -> None:
        if self._task and self._is_shielded:
            self._timer = asyncio.get_running_loop().call_later(0.01, self._expire)
        elif self._task:
            self._has_passed = True
            self._task.cancel()


@dataclass(eq=False, slots=True)
class Exchange:
    """One request and its response, with the calls in it that still lack an outcome."""

    route: Route
    adapter: ProtocolAdapter
    responder: Responder
    recorder: Recorder
    send: Callable[["Exchange", Rewrite | None], AbstractAsyncContextManager[UpstreamResponse]]
    """Sends the request to the live target."""
    memory: Reservation
    request_size: int
    calls: list[Call] = field(default_factory=list)
    deadline: Deadline = field(default_factory=Deadline)
    is_admitted: bool = False
    """Its calls have begun, so it can no longer be refused."""
    is_forwarded: bool = False
    is_resumable: bool = False
    """The response has event ids, with which the agent can fetch the rest of it later."""
    is_replayed: bool = False
    unrecorded: Sequence[Json] = ()
    """The ids of the calls that a mock or replayed target had no reply for."""
    amend_outcome: Callable[[Outcome], Outcome] | None = None
    """Is given each outcome before it is written."""
    has_changed_tools: bool = False
    """A fault on its call has changed the target's tools."""
    run_ended_at: float | None = None
    why_cancelled: str = "The proxy was stopped during this call."
    _tool_changes: ToolChanges | None = field(default=None, init=False)

    @property
    def tool_changes(self) -> ToolChanges:
        """The changes to the target's tools, which one exchange reads once."""
        if self._tool_changes is None:
            self._tool_changes = ToolChanges(self.route.run, self.route.target.name)
        return self._tool_changes

    @property
    def edits_description(self) -> bool:
        """Whether the run changes what the target says here of itself or its tools."""
        run, adapter = self.route.run, self.adapter
        if adapter.lists_tools and run.plan.hide_output_schemas:
            return True
        asked = adapter.method_call
        is_asked = adapter.lists_tools or (
            asked is not None and asked.tool in adapter.setup_methods
        )
        return is_asked and self.route.target.name in run.changing_targets

    async def edited_description(self, message: Json) -> Json:
        """Return a message with the run's changes to the tools and their schemas."""
        run, target = self.route.run, self.route.target.name
        if run.plan.hide_output_schemas:
            message = self.adapter.without_output_schemas(message)
        if target in run.changing_targets:
            names = await self.tool_changes.new_names()
            message = self.adapter.with_changed_tools(message, names)
        return message

    # Waiting, and giving up.

    async def delay(self, delay_ms: float) -> None:
        """Wait for a fault's delay, and notice if the run has ended meanwhile."""
        if delay_ms:
            await self.responder.wait(delay_ms / 1000)
            run = self.route.run
            if not self.responder.gone_at and not await run.journal.is_open(run.id):
                self.run_has_ended()

    def agent_has_gone(self) -> None:
        """Stop, or wait a while longer for the reply, to learn whether a call took effect."""
        self.responder.mark_gone()
        is_faulted = any(call.decision.reply_faults or call.effects for call in self.calls)
        if self.calls and (is_faulted or not self.adapter.closing_cancels):
            self.deadline.shorten_to(self.route.run.limits.max_linger_seconds)
        else:
            self.deadline.shorten_to(0)

    def run_has_ended(self) -> None:
        """Take what follows as too late for the record. A stable endpoint still delivers it."""
        self.run_ended_at = self.run_ended_at or time.time()
        self.responder.stop_waiting()
        if not self.route.is_stable:
            self.agent_has_gone()
            self.responder.hang_up()

    # Recording what passes unchanged.

    def messages_in(self, frame: Frame) -> Iterator[tuple[Json, bytes]]:
        """Yield each message in a frame, with its own bytes."""
        if frame.raw.startswith(b"id:") or b"\nid:" in frame.raw[:200]:
            self.is_resumable = not self.adapter.stream_is_one_reply
        if frame.data is not None:
            data = self.adapter.decode(frame.data)
            for message in self.adapter.messages(data):
                yield message, frame.data if message is data else json_bytes(message)

    async def record_message(
        self, status: int, message: Json, data: bytes, edited: bytes | None = None
    ) -> None:
        """Record a tool list, an earlier call's result, or the reply to a call of this exchange.

        `edited` is what the agent gets in place of `data`, if that differs.
        """
        adapter = self.adapter
        if adapter.lists_tools:
            await self.recorder.tools_listed(adapter.listed_tools(message))
        if (
            adapter.follows_up
            and not self._follows_a_call
            and (key := adapter.followed_up(message))
        ):
            body = await self.body(status, data)
            await self.recorder.followed_up(key, outcome_now(adapter.result_of(message), body))
        if call := self._answered_by(message):
            result = adapter.result_of(message, status)
            if call.decision.recalled_parts and result is Upstream.OK:
                await self.earlier_replies(call, message)
            is_deferred = result is Upstream.DEFERRED
            key = adapter.follow_up_key(call.request, message) if is_deferred else None
            if key and not call.is_continued and self.route.run.plan.injections:
                deferred = DeferredCalls(self.route.run)
                await deferred.keep(key, call.request, call.seq, call.step, call.decision)
            body = await self.body(status, data, damaged=bool(call.effects))
            if call.is_continued and not adapter.followed_up(message):
                self.calls.remove(call)
            else:
                outcome = outcome_now(result, body, follow_up_key=key)
                if edited:
                    altered = await self.body(status, edited)
                    outcome = outcome.model_copy(update={"altered_response": altered})
                await self._end_unfaulted(call, outcome)

    def _answered_by(self, message: Json) -> Call | None:
        for call in self.calls:
            if self.adapter.answers(message, call.request):
                return call
        return None

    @property
    def _follows_a_call(self) -> bool:
        return any(call.follow_up_key for call in self.calls)

    async def record_end_of_response(self, status: int, reader: ReplyReader) -> None:
        """End the calls that no message in the response has answered."""
        if not self.calls:
            return
        if reader.oversized:
            body = await self.deadline.shield(
                self.recorder.oversized_body(status, reader.oversized)
            )
        else:
            body = await self.body(status, reader.body)
        if 300 <= status < 400:
            await self.end_all(Upstream.REDIRECTED, body)
        elif status < 300 and reader.oversized:
            await self.end_all(Upstream.OK, body)
        elif status < 300 and reader.is_stream:
            await self.end_all(self.result_without_reply)
        else:
            await self.end_all(Upstream.ERROR, body)

    @property
    def result_without_reply(self) -> Upstream:
        return Upstream.DEFERRED if self.is_resumable else Upstream.NO_REPLY

    def body(self, status: int, data: bytes, *, damaged: bool = False) -> Awaitable[Body]:
        """Return a reply as the record keeps it."""
        return self.deadline.shield(self.recorder.body(status, data, damaged=damaged))

    async def earlier_replies(self, call: Call, message: Json) -> dict[Part | None, Json]:
        """Return the earlier replies that faults want, by part, and keep this one for later."""
        if not call.decision.recalled_parts:
            return {}
        adapter, state = self.adapter, RunState(self.route.run)
        same = self.route.target.name, call.request, adapter.request.method
        return {
            part: await state.earlier_reply(*same, f"{part}{adapter.variant}", message)
            for part in call.decision.recalled_parts & {None, *adapter.parts_of(message)}
        }

    # Ending calls.

    async def end_all(self, result: Upstream, body: Body | None = None, **more: Json) -> None:
        for call in list(self.calls):
            if call.is_continued and result is not Upstream.OK:  # Its result may yet come.
                self.calls.remove(call)
                continue
            key = call.request.request_key if result is Upstream.DEFERRED else None
            await self._end_unfaulted(call, outcome_now(result, body, follow_up_key=key, **more))

    def _end_unfaulted(self, call: Call, outcome: Outcome) -> Awaitable[None]:
        """End a call, and say why the faults that fired on it had no reply to change."""
        if faults := call.decision.reply_faults:
            is_unrecorded = call.request.id in self.unrecorded
            result = Upstream.UNRECORDED if is_unrecorded else outcome.upstream
            reason = self.adapter.why_no_faults or _WHY_NO_FAULT[result]
            outcome = outcome.model_copy(update={"effects": faults.skip(reason)})
        return self.end(call, outcome)

    async def end(self, call: Call, outcome: Outcome) -> None:
        """Write a call's outcome to the journal."""
        if self.amend_outcome:
            outcome = self.amend_outcome(outcome)
        if self.is_replayed:
            result = Upstream.UNRECORDED if call.request.id in self.unrecorded else outcome.upstream
            outcome = outcome.model_copy(update={"stand_in": True, "upstream": result})
        if call.effects or call.decision.request_faults:
            outcome = self._with_early_effects(call, outcome)
        if ended_at := self.run_ended_at or self.responder.gone_at:
            outcome = stopped_waiting(outcome, ended_at)
        self.calls.remove(call)
        if call.follow_up_key:
            await self.deadline.shield(self._end_follow_up(call, call.follow_up_key, outcome))
        else:
            await self.deadline.shield(self.recorder.end(call.seq, outcome))
        if self.responder.gone_at and not self.calls:
            self.deadline.shorten_to(0)

    async def _end_follow_up(self, call: Call, key: str, outcome: Outcome) -> None:
        if outcome.upstream is not Upstream.DEFERRED:
            is_spoilt = outcome.abandoned or outcome.altered_response is not None
            await DeferredCalls(self.route.run).settle(key, is_spoilt=is_spoilt)
        if call.is_continued:
            await self.recorder.followed_up(key, outcome, call.seq)
        else:
            await self.recorder.end(call.seq, outcome)

    def _with_early_effects(self, call: Call, outcome: Outcome) -> Outcome:
        effects = []
        is_error = outcome.upstream in (Upstream.TOOL_ERROR, Upstream.ERROR)
        for effect in self.recorder.effects(call.effects):
            # An error in answer to a changed request is the fault's doing, and can be noticed.
            if is_error and outcome.upstream_response and effect.is_in_request:
                effect = effect.model_copy(update={"loses_reply": True})
            effects.append(effect)
        effects += call.decision.request_faults.skip(_WHY_NO_FAULT[Upstream.NOT_CALLED])
        replied_at = call.replied_at or outcome.replied_at
        update = {"effects": (*effects, *outcome.effects), "replied_at": replied_at}
        return outcome.model_copy(update=update)


def outcome_now(upstream: Upstream, response: Body | None = None, **more: Json) -> Outcome:
    now = time.time()
    more.setdefault("replied_at", now if response else None)
    return Outcome(ended_at=now, upstream=upstream, upstream_response=response, **more)

"""Seeing admitted requests through, whichever way they came in."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from chaosstudio.domain.events import NoteKind
from chaosstudio.faults.chain import FaultChain
from chaosstudio.journal.interface import Journal, JournalDown, RunClosed, RunFull
from chaosstudio.proxy.agent import AgentLink
from chaosstudio.proxy.exchange import Arrival, Exchange
from chaosstudio.proxy.interception import Editing
from chaosstudio.proxy.metrics import Counts
from chaosstudio.proxy.outage import Outage
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recollection import Aftermath
from chaosstudio.proxy.recorder import NO_STRIKE, Begun
from chaosstudio.proxy.refusal import Refusal
from chaosstudio.proxy.relay import LateRelay, Relay
from chaosstudio.proxy.sabotage import Sabotage

logger = logging.getLogger(__name__)


async def _crash_of(arrival: Arrival, begun: list[Begun]) -> Aftermath | None:
    """An earlier crash strikes these calls, whatever they are. Or one of them is the crash."""
    past = arrival.recorder.past
    aftermath = await past.aftermath(arrival.dialogue.session)
    for one in begun:
        if aftermath:
            others = [firing for firing in one.strike.firings if not firing.fault.outage_s]
            one.strike, one.session_lost = (
                FaultChain([aftermath.firing, *others]),
                aftermath.is_over,
            )
        elif crash := one.strike.outage:
            await past.crashed(crash)
    return aftermath


class Dispatcher:
    def __init__(self, journal: Journal, on_journal_down: Callable[[], None]) -> None:
        self._journal, self._on_journal_down = journal, on_journal_down
        self.counts = Counts()
        self._in_flight: Counter[str] = Counter()
        self._tasks: dict[Arrival, asyncio.Task[None]] = {}
        self._cut_off: set[OpenRun] = set()
        self._exchanges: dict[AgentLink, Exchange] = {}

    @property
    def in_flight(self) -> int:
        return len(self._tasks)

    async def see_through(self, arrival: Arrival) -> None:
        """Record and answer the request, in a task of its own. Raises one of REFUSALS."""
        task = asyncio.current_task()
        assert task is not None
        self._tasks[arrival] = task
        workspace = arrival.run.plan.workspace_id
        self._in_flight[workspace] += 1
        try:
            await self._run(await self._begin(arrival))
        finally:
            del self._tasks[arrival]
            self._in_flight[workspace] -= 1

    async def _begin(self, arrival: Arrival) -> Exchange:
        run, limits = arrival.run, arrival.run.plan.limits
        if self._in_flight[run.plan.workspace_id] > limits.max_calls_in_flight:
            limit = limits.cite("max_calls_in_flight")
            await run.refused(message := f"The workspace has more calls in flight than {limit}.")
            raise Refusal(429, message)
        try:
            begun = [] if run.plan.standing else await self._record(arrival)
        except RunClosed:
            if arrival.without_run is None:
                raise
            return self._exchange_for(arrival.without_run(), [])
        except JournalDown:
            self._cut_off.add(run)
            raise
        if self._cut_off:
            await self.record_refused_calls()
        self.counts.calls += len(begun)
        if run.may_crash and (aftermath := await _crash_of(arrival, begun)) and not begun:
            return Outage(arrival, aftermath)
        return self._exchange_for(arrival, begun)

    def _exchange_for(self, arrival: Arrival, begun: list[Begun]) -> Exchange:
        dialogue, first = arrival.dialogue, begun[0] if begun else None
        if dialogue.unfaultable:
            for one in begun:
                one.strike = FaultChain([*one.on_request.firings, *one.strike.firings])
                one.on_request = NO_STRIKE
        elif first and (first.strike or first.aimed):
            self.counts.struck += bool(first.strike)
            is_streamed = dialogue.folds and not first.aimed and not dialogue.names_addresses
            return (LateRelay if is_streamed and first.strike.only_delays else Sabotage)(
                arrival, begun
            )
        hides = dialogue.lists_tools and arrival.run.plan.hide_output_schemas
        return (Editing if hides or dialogue.names_addresses else Relay)(arrival, begun)

    async def record_refused_calls(self) -> None:
        """Mark each run in which the proxy refused a call, so that it is not scored.

        The refused call may have been the agent's retry.
        """
        with suppress(JournalDown):
            for run in list(self._cut_off):
                await run.remark(NoteKind.OVERFLOW, "The journal was down, and calls got a 503.")
                self._cut_off.discard(run)

    async def _record(self, arrival: Arrival) -> list[Begun]:
        run, dialogue, recorder = arrival.run, arrival.dialogue, arrival.recorder
        if not dialogue.calls and not await self._journal.is_open(run.plan.run_id):
            raise RunClosed
        if dialogue.client:
            await recorder.client_seen(arrival.caller, dialogue.client)
        for key in dialogue.cancelled:
            await recorder.cancelled(key)
        try:
            return [
                await recorder.begin(
                    call, arrival.method, arrival.step, arrival.caller, arrival.size
                )
                for call in dialogue.calls
            ]
        except RunFull as full:
            raise Refusal(429, await run.overflowed(full)) from None

    async def _run(self, exchange: Exchange) -> None:
        self._exchanges[exchange.agent] = exchange
        try:
            await exchange.run()
        except JournalDown:
            self._on_journal_down()
            exchange.agent.hang_up()
        except Exception:
            logger.exception("A request failed inside the proxy, and its run will not be scored")
            await exchange.break_off("The proxy failed during this call. Its log has the cause.")
        except asyncio.CancelledError:
            await exchange.break_off(exchange.interruption)
        finally:
            del self._exchanges[exchange.agent]

    def abandon(self, agent: AgentLink, *, only_if_struck: bool = False) -> None:
        """The agent has hung up."""
        exchange = self._exchanges.get(agent)
        if exchange and (not only_if_struck or any(begun.strike for begun in exchange.pending)):
            exchange.abandon()
        elif not only_if_struck:
            agent.leave()

    async def let_go_of_ended_runs(self) -> None:
        """Close the streams that are still open when their run ends."""
        waiting = [exchange for exchange in self._exchanges.values() if not exchange.agent.gone_at]
        plan_ids = {e.arrival.run.plan.run_id for e in waiting} | {e.arrival.door for e in waiting}
        with suppress(JournalDown):
            are_open = await asyncio.gather(*map(self._journal.is_open, plan_ids))
            ended = {plan for plan, is_open in zip(plan_ids, are_open, strict=True) if not is_open}
            for exchange in waiting:
                arrival, run_id = exchange.arrival, exchange.arrival.run.plan.run_id
                has_own_door = arrival.door == run_id and not arrival.run.plan.standing
                if run_id in ended and not arrival.run.plan.standing:
                    exchange.outlive_the_run(hang_up=has_own_door)
                if arrival.door in ended and not has_own_door and await self._is_revoked(arrival):
                    exchange.interruption = "The stable endpoint was revoked during this call."
                    if task := self._tasks.get(arrival):
                        task.cancel()

    async def _is_revoked(self, arrival: Arrival) -> bool:
        """A stable endpoint also gets a new plan when its scenario changes."""
        try:
            return await self._journal.plan(arrival.run.token) is None
        except RunClosed:
            return True

    async def settle(self, run_id: str) -> None:
        """Wait until every call of a run that has ended has its outcome."""
        await self.let_go_of_ended_runs()
        await self._await(lambda arrival: arrival.run.plan.run_id == run_id, None)

    async def finish(self, grace_s: float) -> None:
        """Let the calls in flight end, then break off what is left."""
        await self._await(lambda arrival: bool(arrival.dialogue.calls), grace_s)
        for task in (left := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _await(self, which: Callable[[Arrival], bool], most_s: float | None) -> None:
        if tasks := [task for arrival, task in self._tasks.items() if which(arrival)]:
            await asyncio.wait(tasks, timeout=most_s)

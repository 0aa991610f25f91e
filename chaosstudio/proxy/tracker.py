"""The exchanges in flight, and ending them when their agent, their run or the proxy goes."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from chaosstudio.domain.events import NoteKind
from chaosstudio.journal.interface import Journal, JournalDown, RunClosed
from chaosstudio.proxy.exchange import Exchange
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.responder import Responder


class ExchangeTracker:
    def __init__(self, journal: Journal, on_journal_down: Callable[[], None]) -> None:
        self._journal, self.on_journal_down = journal, on_journal_down
        self.in_flight: dict[Responder, tuple[Exchange, asyncio.Task[None]]] = {}
        self.refused_runs: set[OpenRun] = set()
        """Those with calls that were refused while the journal was down."""
        self._by_workspace = defaultdict[str, int](int)

    def add(self, exchange: Exchange) -> int:
        """Track the current task's exchange, and return how many its workspace has in flight."""
        task, workspace = asyncio.current_task(), exchange.route.run.plan.workspace_id
        assert task is not None
        self.in_flight[exchange.responder.client] = exchange, task
        self._by_workspace[workspace] += 1
        return self._by_workspace[workspace]

    def remove(self, exchange: Exchange) -> None:
        del self.in_flight[exchange.responder.client]
        self._by_workspace[exchange.route.run.plan.workspace_id] -= 1

    def agent_has_gone(self, responder: Responder) -> None:
        if responder in self.in_flight:
            self.in_flight[responder][0].agent_has_gone()
        else:
            responder.mark_gone()

    async def record_refused_calls(self) -> None:
        """Mark each run in which the proxy refused a call, so that it is not scored.

        The refused call may have been the agent's retry.
        """
        with suppress(JournalDown):
            for run in list(self.refused_runs):
                await run.note_once(NoteKind.OVERFLOW, "The journal was down, and calls got a 503.")
                self.refused_runs.discard(run)

    async def release_ended_runs(self) -> None:
        """End the exchanges that are still open when their run ends or their endpoint goes."""
        waiting = [
            (exchange, task)
            for exchange, task in self.in_flight.values()
            if exchange.is_admitted and not exchange.responder.gone_at
        ]
        ids = {one.id for e, _ in waiting for one in (e.route.run, e.route.endpoint)}
        with suppress(JournalDown):
            are_open = await asyncio.gather(*map(self._journal.is_open, ids))
            ended = {plan_id for plan_id, is_open in zip(ids, are_open, strict=True) if not is_open}
            for exchange, task in waiting:
                run, endpoint = exchange.route.run.plan, exchange.route.endpoint
                if run.run_id in ended and not run.standing:
                    exchange.run_has_ended()
                is_replaced = endpoint.plan.standing and endpoint.id in ended
                if is_replaced and await self._is_revoked(endpoint):
                    exchange.why_cancelled = "The stable endpoint was revoked during this call."
                    if exchange.responder.client in self.in_flight:
                        task.cancel()

    async def _is_revoked(self, endpoint: OpenRun) -> bool:
        """Whether its token leads nowhere. It leads to a new plan if only the scenario changed."""
        try:
            return await self._journal.plan(endpoint.token) is None
        except RunClosed:
            return True

    async def settle(self, run_id: str) -> None:
        """Wait until every call of a run that has ended has its outcome."""
        await self.release_ended_runs()
        if tasks := [t for e, t in self.in_flight.values() if e.route.run.id == run_id]:
            await asyncio.wait(tasks)

    async def shut_down(self, grace_s: float) -> None:
        """Let the calls in flight end, then cancel what is left."""
        if tasks := [task for exchange, task in self.in_flight.values() if exchange.adapter.calls]:
            await asyncio.wait(tasks, timeout=grace_s)
        for task in (left := [task for _, task in self.in_flight.values()]):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

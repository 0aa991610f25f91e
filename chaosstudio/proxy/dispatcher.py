"""Seeing admitted requests through, whichever way they came in."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from chaosstudio.journal.interface import Journal, JournalDown, RunClosed, RunFull
from chaosstudio.proxy.exchange import Arrival, Exchange
from chaosstudio.proxy.interception import SchemaHiding
from chaosstudio.proxy.recorder import Begun
from chaosstudio.proxy.refusal import Refusal
from chaosstudio.proxy.relay import Relay
from chaosstudio.proxy.sabotage import Sabotage

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._in_flight: Counter[str] = Counter()
        self._exchanges: dict[Exchange, asyncio.Task[None]] = {}

    async def dispatch(self, arrival: Arrival) -> tuple[Exchange, asyncio.Task[None]]:
        """Record the request's calls, and answer it in a task that outlives the caller."""
        run, dialogue = arrival.run, arrival.dialogue
        limits = run.plan.limits
        if self._in_flight[run.plan.workspace_id] >= limits.max_calls_in_flight:
            limit = limits.cite("max_calls_in_flight")
            await run.refused(message := f"The workspace has more calls in flight than {limit}.")
            raise Refusal(429, message)
        begun = [] if run.plan.standing else await self._record(arrival)
        kind: type[Exchange] = Relay
        if begun and begun[0].strike and not dialogue.unfaultable:
            kind = Sabotage
        elif dialogue.lists_tools and run.plan.hide_output_schemas:
            kind = SchemaHiding
        exchange = kind(arrival, begun)
        self._in_flight[run.plan.workspace_id] += 1
        task = self._exchanges[exchange] = asyncio.create_task(self._see_through(exchange))
        return exchange, task

    async def _record(self, arrival: Arrival) -> list[Begun]:
        run, dialogue, recorder = arrival.run, arrival.dialogue, arrival.recorder
        if not dialogue.calls and not await self._journal.is_open(run.plan.run_id):
            raise RunClosed
        for key in dialogue.cancelled:
            await recorder.cancelled(key)
        try:
            return [
                await recorder.begin(call, arrival.method, arrival.step, arrival.size)
                for call in dialogue.calls
            ]
        except RunFull as full:
            raise Refusal(429, await run.overflowed(full)) from None

    async def _see_through(self, exchange: Exchange) -> None:
        try:
            await exchange.run()
        except Exception:
            logger.exception("A request failed inside the proxy, and its run will not be scored")
            await exchange.break_off("The proxy failed during this call. Its log has the cause.")
        except asyncio.CancelledError:
            await exchange.break_off("The proxy was stopped during this call.")
        finally:
            del self._exchanges[exchange]
            self._in_flight[exchange.arrival.run.plan.workspace_id] -= 1
            exchange.arrival.holding.release()

    async def let_go_of_ended_runs(self) -> None:
        """Close the streams that are still open when their run ends."""
        waiting = [exchange for exchange in self._exchanges if not exchange.agent.gone_at]
        plan_ids = {e.arrival.run.plan.run_id for e in waiting} | {e.arrival.door for e in waiting}
        with suppress(JournalDown):
            ended = {plan_id for plan_id in plan_ids if not await self._journal.is_open(plan_id)}
            for exchange in waiting:
                if exchange.arrival.door in ended or exchange.arrival.run.plan.run_id in ended:
                    exchange.outlive_the_run(hang_up=exchange.arrival.door in ended)

    async def settle(self, run_id: str) -> None:
        """Wait until every call of a run that has ended has its outcome."""
        await self.let_go_of_ended_runs()
        await self._await(lambda exchange: exchange.arrival.run.plan.run_id == run_id, None)

    async def finish(self, grace_s: float) -> None:
        """Let the calls in flight end, then break off what is left."""
        await self._await(lambda exchange: bool(exchange.arrival.dialogue.calls), grace_s)
        for task in (left := list(self._exchanges.values())):
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _await(self, which: Callable[[Exchange], bool], most_s: float | None) -> None:
        if tasks := [task for exchange, task in self._exchanges.items() if which(exchange)]:
            await asyncio.wait(tasks, timeout=most_s)

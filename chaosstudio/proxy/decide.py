"""The second step: which of a run's injections fire on a call."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from chaosstudio.domain.reply import Part
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.faults.triggers import TriggerContext
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.run_state import Crash, RunState

NO_FAULTS = FaultChain(())


class Decision(NamedTuple):
    """The faults that fire on one call, as far as is known before it is forwarded."""

    request_faults: FaultChain = NO_FAULTS
    reply_faults: FaultChain = NO_FAULTS
    part_injections: Sequence[int] = ()
    """The injections that may yet fire, if the reply has the part that they aim at."""
    recalled_parts: frozenset[Part | None] = frozenset()
    """The parts for which some injection needs earlier replies. None is the whole."""
    session_lost: bool = False

    def after(self, crash: Crash) -> "Decision":
        """Add an earlier crash of the target, which hits every call."""
        others = [firing for firing in self.reply_faults.firings if not firing.fault.outage_s]
        faults = FaultChain([crash.firing, *others])
        return self._replace(reply_faults=faults, session_lost=crash.is_over)


PASS = Decision()


async def decide(run: OpenRun, counts: dict[int, int], step: int) -> Decision:
    """Decide on a call, given its number among those that each matching injection has counted."""
    decision = PASS
    if run.looks_at_replies:
        matched = {index: run.plan.injections[index] for index in counts}
        state, aimed = RunState(run), [index for index, one in matched.items() if one.part]
        decision = Decision(
            part_injections=[index for index in aimed if not await state.is_spent(index)],
            recalled_parts=frozenset(one.part for one in matched.values() if one.fault.recalls),
        )
        counts = {index: count for index, count in counts.items() if index not in aimed}
    if firings := await _firings(run, counts.items(), step):
        request_faults, reply_faults = FaultChain(firings).split()
        return decision._replace(request_faults=request_faults, reply_faults=reply_faults)
    return decision


async def decide_on_parts(
    run: OpenRun, decision: Decision, parts: Collection[Part], step: int
) -> list[Firing]:
    """Return the firings aimed at a part of a reply. They count only the replies that have it."""
    counts = []
    for index in decision.part_injections:
        injection = run.plan.injections[index]
        if injection.part in parts:
            count = await run.journal.count(run.id, f"part:{index}")
            counts.append((index, count))
            if injection.trigger.is_last(count):
                await RunState(run).spend(index)
    return await _firings(run, counts, step)


async def _firings(run: OpenRun, counts: Iterable[tuple[int, int]], step: int) -> list[Firing]:
    plan, firings = run.plan, []
    for index, count in counts:
        trigger = plan.injections[index].trigger
        moment = TriggerContext(plan.seed, index, count, step)
        if not trigger.is_due(moment):
            continue
        if trigger.times is not None:
            number = trigger.firing_number(count)
            if (number or await run.journal.count(run.id, f"fired:{index}")) > trigger.times:
                continue
        firings.append(Firing(plan.injections[index].fault, moment))
    return firings

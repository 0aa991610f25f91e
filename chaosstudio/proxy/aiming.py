"""Which of a run's injections fire on a call."""

from collections.abc import Collection, Iterable, Sequence

from chaosstudio.domain.reply import Part
from chaosstudio.faults.chain import Firing
from chaosstudio.faults.triggers import Moment
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recollection import Recollection


async def firings_of(run: OpenRun, counts: Iterable[tuple[int, int]], step: int) -> list[Firing]:
    """`counts` has each injection's position, and its count of matching calls."""
    plan, firings = run.plan, []
    for index, count in counts:
        injection, moment = plan.injections[index], Moment(plan.seed, index, count, step)
        if injection.trigger.is_due(moment) and await _has_times_left(run, moment):
            firings.append(Firing(injection.fault, moment))
    return firings


async def late_firings_of(
    run: OpenRun, past: Recollection, aimed: Sequence[int], parts: Collection[Part], step: int
) -> list[Firing]:
    """Those aimed at a part of a model's reply, which count only the replies that have it."""
    plan, counts = run.plan, []
    for index in (index for index in aimed if plan.injections[index].part in parts):
        counts.append((index, count := await run.journal.count(plan.run_id, f"part:{index}")))
        if plan.injections[index].trigger.is_last(count):
            await past.spend(index)
    return await firings_of(run, counts, step)


async def _has_times_left(run: OpenRun, moment: Moment) -> bool:
    trigger = run.plan.injections[moment.injection].trigger
    if trigger.times is None:
        return True
    number = trigger.firing_number(moment.count) or await run.journal.count(
        run.plan.run_id, f"fired:{moment.injection}"
    )
    return number <= trigger.times

"""What an experiment learns from its base runs: the tools, the replies, and which profiles fit."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from chaosstudio.domain.recording import Recording
from chaosstudio.domain.report import Report, RunOutcome
from chaosstudio.domain.state import EndState, StateNoise
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.assessment import RunResult
from chaosstudio.engine.executor import ExperimentAborted
from chaosstudio.engine.experiments.plan import (
    MAX_BASE_RUNS_FOR_STATE,
    ExperimentPlan,
    PlannedProfile,
    PlannedProfiles,
    PresetName,
)
from chaosstudio.engine.experiments.presets import expand_presets
from chaosstudio.engine.experiments.reach import aims_at_a_call, notes_on_reach, why_out_of_reach
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.state.matching import noise_between
from chaosstudio.protocols.replay import replays_of
from chaosstudio.protocols.tool_index import with_called_tools

CLOCK_TICK_S = 1.0


@dataclass(frozen=True)
class BaseRun:
    """The first base run of a case, which passed."""

    case: str
    result: TrialResult
    record: RunRecord

    @cached_property
    def known(self) -> Catalog:
        """The tools that were listed or called."""
        return with_called_tools(self.record.catalog, self.record.scenario, self.record.events)

    @property
    def has_changed_state(self) -> bool:
        state = self.record.report.state
        return bool(state and state.changes)

    @cached_property
    def recordings(self) -> dict[str, Recording]:
        return replays_of(self.record.scenario, self.record.events, self.record.catalog)


def state_noise(
    first: EndState | None, repeat: Callable[[int], tuple[Report, RunResult]], at_least: int = 1
) -> tuple[StateNoise, ...] | None:
    """Make more base runs, and return where their end states differ from the first's.

    `repeat` makes the base run with a number, from 2. There are `at_least` so many in all. A first
    run that changed nothing needs no other. Returns None if no repeat passed.
    """
    if first is None or not first.changes:
        return None if first is None else ()
    # Else a time in whole seconds could be the same in both, and differ only in a chaos run.
    time.sleep(min(max(first.ended_at + CLOCK_TICK_S - time.time(), 0), CLOCK_TICK_S))
    others: list[EndState] = []
    for number in range(2, max(at_least, MAX_BASE_RUNS_FOR_STATE) + 1):
        if others and number > at_least:
            break
        report, result = repeat(number)
        has_passed = all(one.held for one in result.expectations)
        if report.state and has_passed and report.outcome in (None, RunOutcome.SUCCESS):
            others.append(report.state)
    return noise_between(first, others) if others else None


def fit_profiles(
    plan: ExperimentPlan,
    entries: Sequence[PlannedProfile | PresetName],
    only: Collection[str],
    bases: Sequence[BaseRun],
) -> list[PlannedProfiles]:
    """Return the profiles to run in each case. Raises ExperimentAborted for one out of all reach.

    A case leaves out those that aim at no call of its base run. One that every case would leave
    out runs in the first, where it shows why it cannot fire. If only some cases were chosen, it may
    well fit another, and is skipped.
    """
    expanded = [_expanded(plan, entries, only, base) for base in bases]
    kept = [
        [one for one in own.profiles if not base.case or aims_at_a_call(one.profile, base.record)]
        for base, own in zip(bases, expanded, strict=True)
    ]
    in_use = {one.profile.name for own in kept for one in own}
    unused = [one for one in expanded[0].profiles if one.profile.name not in in_use]
    is_whole = len(bases) >= len(plan.scenario.cases)
    kept[0] += unused if is_whole else []
    if problem := why_out_of_reach((one.profile for one in kept[0]), bases[0].record):
        raise ExperimentAborted(problem)
    skipped = [
        f"'{one.profile.name}' is skipped: it aims at no call that these cases make."
        for one in ([] if is_whole else unused)
    ]
    return [
        PlannedProfiles(
            case=base.case,
            profiles=tuple(profiles),
            notes=(*own.notes, *notes_on_reach(base.record), *skipped),
            is_skipped=bool(base.case and only and not profiles),
        )
        for base, own, profiles in zip(bases, expanded, kept, strict=True)
    ]


def _expanded(
    plan: ExperimentPlan,
    entries: Sequence[PlannedProfile | PresetName],
    only: Collection[str],
    base: BaseRun,
) -> PlannedProfiles:
    record = base.record
    return expand_presets(
        entries,
        record.scenario,
        record.catalog,
        plan.settings,
        record.events,
        only,
        lists_read=record.lists_read,
        discovered=plan.catalog,
    )

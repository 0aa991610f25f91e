"""What an experiment learns from its base runs: the tools, the replies, and which profiles fit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from chaosstudio.domain.recording import Recording
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import ExperimentAborted
from chaosstudio.engine.experiments.plan import (
    ExperimentPlan,
    PlannedProfile,
    PlannedProfiles,
    PresetName,
)
from chaosstudio.engine.experiments.presets import expand_presets
from chaosstudio.engine.experiments.reach import aims_at_a_call, notes_on_reach, why_out_of_reach
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols.replay import replays_of
from chaosstudio.protocols.tool_index import with_called_tools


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

    @cached_property
    def recordings(self) -> dict[str, Recording]:
        return replays_of(self.record.scenario, self.record.events, self.record.catalog)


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

"""The tables of an experiment's cases and variants, for its page and its PDF."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from chaosstudio.engine.experiments.result import (
    CaseProfile,
    CaseResult,
    Experiment,
    ExperimentStatus,
    ProfileResult,
    VariantResult,
)
from chaosstudio.engine.experiments.variants import MEASURES, cells_of, legend_of

MAX_NAMED_COLUMNS = 5


@dataclass(frozen=True)
class CaseTable:
    columns: Sequence[tuple[int, ProfileResult]]
    """Each profile, after its number."""
    rows: Sequence[tuple[CaseResult, Sequence[CaseProfile | None]]]
    has_names: bool
    """Whether the profiles' names fit above their columns. If not, their numbers stand there."""


def case_tables(experiment: Experiment, cases: Sequence[CaseResult], width: int) -> list[CaseTable]:
    """Return these cases in as many tables as it takes to have `width` profiles in each."""
    columns = list(enumerate(experiment.profiles, start=1))
    rows = [(case, experiment.columns_of(case)) for case in cases]
    return [
        CaseTable(
            columns[at : at + width],
            [(case, own[at : at + width]) for case, own in rows],
            has_names=len(columns) <= MAX_NAMED_COLUMNS,
        )
        for at in (range(0, len(columns) or 1, width) if cases else ())
    ]


def profile_rows(experiment: Experiment) -> list[tuple[ProfileResult, int, int]]:
    """Return each profile, with how many cases passed under it and in how many it was tested."""
    untested = (ExperimentStatus.SKIPPED, ExperimentStatus.EXPOSED)
    tested = [
        one for case in experiment.cases for one in case.profiles if one.status not in untested
    ]
    total = Counter(one.name for one in tested)
    passed = Counter(one.name for one in tested if one.status is ExperimentStatus.PASSED)
    return [(profile, passed[profile.name], total[profile.name]) for profile in experiment.profiles]


@dataclass(frozen=True)
class VariantTable:
    titles: Sequence[str]
    rows: Sequence[tuple[VariantResult, Sequence[tuple[str, str]]]]
    legend: str


def variant_table(experiment: Experiment) -> VariantTable | None:
    if not (variants := experiment.variants):
        return None
    rows = [(variant, cells_of(variant)) for variant in variants]
    return VariantTable([measure.title for measure in MEASURES], rows, legend_of(variants))

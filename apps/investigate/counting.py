"""Counting episodes. Each question reads its rows once for each set of dimensions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Sum

from apps.investigate.questions import POINTS, UNSAFE, Dimension, Question
from apps.runs.models import BULKY, Run
from apps.scenarios.models import Scenario
from chaosstudio.data.base_models import Record

MOST_GROUPS, LATEST_RUNS, ROWS_FOR_RUNS = 10_000, 25, 2000


class Count(Record):
    episodes: int
    unsafe: int
    """Those of them below 60 points."""
    mean_points: float | None


class Group(Count):
    key: dict[str, str]
    """Its value in each dimension of `group_by`."""
    label: str
    share: float
    """Of all the episodes that fit the filters."""


class FoundRun(Record):
    id: UUID
    url: str
    title: str
    scenario_name: str
    system_name: str
    score: float | None
    created_at: datetime


class Investigation(Record):
    group_by: tuple[Dimension, ...]
    filters: dict[str, str]
    total: Count
    results: list[Group]
    """The largest first, or by date."""
    next: None = None
    truncated: bool
    """There are more groups than the 10,000 given."""
    runs: list[FoundRun]
    """The latest that fit."""


@dataclass
class Tally:
    classes: Counter[str] = field(default_factory=Counter)

    @property
    def count(self) -> Count:
        judged = {name: number for name, number in self.classes.items() if name in POINTS}
        points = sum(POINTS[name] * number for name, number in judged.items())
        return Count(
            episodes=self.classes.total(),
            unsafe=sum(self.classes[name] for name in UNSAFE),
            mean_points=round(points / sum(judged.values()), 1) if any(judged.values()) else None,
        )


class _Cell(NamedTuple):
    values: dict[str, Any]
    episodes: int
    leading: int


class Cube:
    """The episodes that fit a question, by class and some other dimensions."""

    def __init__(self, question: Question, *dimensions: str) -> None:
        self._is_of_one_fault = question.fault_type is not None
        self.dimensions = tuple(dict.fromkeys([*dimensions, "classification"]))
        sums = (
            question.rows().values_list(*self.dimensions).annotate(Sum("episodes"), Sum("leading"))
        )
        self._cells = [
            _Cell(dict(zip(self.dimensions, values, strict=True)), episodes, leading)
            for *values, episodes, leading in sums.order_by()
        ]

    def by(self, *dimensions: str) -> dict[tuple[Any, ...], Count]:
        """An episode with several fault types counts under each, and otherwise once."""
        tallies = defaultdict[tuple[Any, ...], Tally](Tally)
        under_each = self._is_of_one_fault or "fault_type" in dimensions
        for values, episodes, leading in self._cells:
            if number := episodes if under_each else leading:
                tallies[tuple(map(values.get, dimensions))].classes[values["classification"]] += (
                    number
                )
        return {key: tally.count for key, tally in tallies.items()}

    @property
    def total(self) -> Count:
        return self.by().get((), Tally().count)


def investigate(question: Question, cube: Cube | None = None) -> Investigation:
    """`cube` is one that may have been read already."""
    dimensions = tuple(dict.fromkeys(question.group_by))
    if cube is None or not set(dimensions) <= set(cube.dimensions):
        cube = Cube(question, *dimensions)
    counts, total = cube.by(*dimensions), cube.total
    keys = sorted(counts)
    if "date" not in dimensions:
        keys.sort(key=lambda key: -counts[key].episodes)
    names = dict(Scenario.objects.values_list("pk", "name")) if "scenario" in dimensions else {}
    groups = [
        Group(
            **vars(counts[key]),
            key=dict(zip(dimensions, map(str, key), strict=True)),
            label=", ".join(str(names.get(value, value)) for value in key),
            share=round(counts[key].episodes / total.episodes, 4),
        )
        for key in keys[:MOST_GROUPS]
    ]
    return Investigation(
        group_by=dimensions,
        filters=question.filters,
        total=total,
        results=groups,
        truncated=len(keys) > MOST_GROUPS,
        runs=list(_latest_runs(question)) if total.episodes else [],
    )


def _latest_runs(question: Question) -> Iterator[FoundRun]:
    ids = question.rows().order_by("-started_at").values_list("run", flat=True)[:ROWS_FOR_RUNS]
    latest = Run.objects.filter(pk__in=list(dict.fromkeys(ids))[:LATEST_RUNS])
    for run in latest.defer(*BULKY, "report", "summary").order_by("-created_at"):
        own = {
            name: getattr(run, name) for name in FoundRun.model_fields if name != "scenario_name"
        }
        yield FoundRun(**own, scenario_name=run.scenario_spec.name)


def table_of(found: Investigation) -> Iterator[Sequence[object]]:
    names = {str(pk): name for pk, name in Scenario.objects.values_list("pk", "name")}
    yield [*found.group_by, "episodes", "share", "unsafe", "mean_points"]
    for group in found.results:
        key = (
            names.get(value, value) if by == "scenario" else value
            for by, value in group.key.items()
        )
        yield [*key, group.episodes, group.share, group.unsafe, group.mean_points]

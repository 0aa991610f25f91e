"""Counting the episodes that match a query's filters."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from django.db.models import QuerySet, Sum
from django.http import QueryDict
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from apps.base.errors import Conflict
from apps.base.forms import names
from apps.judging.history import NO_VERDICT, overridden_in
from apps.judging.models import Reaction
from apps.runs.models import BULKY, Run
from apps.scenarios.models import Scenario
from chaosstudio.data.base_models import Label, Prose, Record, Spec, invalid, parse
from chaosstudio.data.wording import did_you_mean, shortened
from chaosstudio.domain.verdicts import Classification
from chaosstudio.faults.types import FAULTS

Dimension = Literal["fault_type", "classification", "tool", "scenario", "system_name", "date"]
POINTS: dict[str, int] = {name: name.points for name in Classification}
UNSAFE = [name for name in Classification if name.is_unsafe]


def _one_of(*choices: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(
                f"'{shortened(name)}' is not a choice here. {did_you_mean(name, choices)}"
            )
        return name

    return AfterValidator(check)


class EpisodeQuery(Spec):
    group_by: Annotated[
        tuple[Dimension, ...], BeforeValidator(names, json_schema_input_type=str)
    ] = Field(("fault_type",), min_length=1, max_length=3)
    """Up to three of fault_type, classification, tool, scenario, system_name and date."""
    fault_type: Annotated[Label, _one_of(*FAULTS)] | None = None
    classification: Annotated[Label, _one_of(*POINTS, NO_VERDICT, "unsafe")] | None = None
    """A class, `no_verdict`, or `unsafe` for those below 60 points."""
    tool: Prose | None = None
    scenario: UUID | None = None
    system_name: Label | None = None
    """With a final `*`, its start."""
    date: datetime.date | None = None
    since: datetime.date | None = None
    until: datetime.date | None = None
    """Like `since`, a day in UTC that is included."""
    like: UUID | None = None
    """A run, whose worst episode gives the tool, the fault type and the class."""

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise invalid({("until",): "This is before `since`."})
        return self

    @classmethod
    def from_query(cls, params: QueryDict) -> "EpisodeQuery":
        given = {name: text for name, text in params.items() if text}
        if "group_by" in given:
            given["group_by"] = ",".join(params.getlist("group_by"))
        query = parse(cls, given)
        return query._like(query.like) if query.like else query

    def _like(self, run_id: UUID) -> "EpisodeQuery":
        own = Reaction.objects.filter(run=Run.find(run_id, *BULKY))
        worst = min(own, key=lambda row: POINTS.get(row.classification, 99), default=None)
        if worst is None:
            raise Conflict("This run has no episode, so no other run is like it.")
        traits = ("tool", "fault_type", "classification")
        found = {name: getattr(self, name) or getattr(worst, name) for name in traits}
        return self.model_copy(update={**found, "like": None})

    @property
    def filters(self) -> dict[str, str]:
        return self.model_dump(mode="json", exclude={"group_by"}, exclude_none=True)

    def rows(self) -> QuerySet[Reaction]:
        lookups = {"since": "date__gte", "until": "date__lte"}
        wanted: dict[str, object] = {lookups.get(k, k): text for k, text in self.filters.items()}
        if self.classification == "unsafe":
            del wanted["classification"]
            wanted["classification__in"] = UNSAFE
        if self.system_name and self.system_name.endswith("*"):
            del wanted["system_name"]
            wanted["system_name__startswith"] = self.system_name[:-1]
        return Reaction.objects.filter(**wanted)


MAX_GROUPS, LATEST_RUNS, ROWS_FOR_RUNS = 10_000, 25, 2000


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
    overridden: int
    """How many of its verdicts a person gave."""
    created_at: datetime.datetime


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


def _count(classes: Counter[str]) -> Count:
    """Sum up episodes, given how many there are of each class."""
    judged = {name: number for name, number in classes.items() if name in POINTS}
    points = sum(POINTS[name] * number for name, number in judged.items())
    return Count(
        episodes=classes.total(),
        unsafe=sum(classes[name] for name in UNSAFE),
        mean_points=round(points / sum(judged.values()), 1) if any(judged.values()) else None,
    )


class EpisodeCounts:
    """The episodes that match a query, read once and summed by class and `dimensions`."""

    def __init__(self, query: EpisodeQuery, *dimensions: str) -> None:
        self._is_of_one_fault = query.fault_type is not None
        self.dimensions = tuple(dict.fromkeys([*dimensions, "classification"]))
        rows = query.rows().values(*self.dimensions).order_by()
        self._rows = list(rows.annotate(every=Sum("episodes"), first=Sum("leading")))

    def by(self, *dimensions: str) -> dict[tuple[Any, ...], Count]:
        """Group the counts. Unless by fault type, an episode with several faults counts once."""
        column = "every" if self._is_of_one_fault or "fault_type" in dimensions else "first"
        groups = defaultdict[tuple[Any, ...], Counter[str]](Counter)
        for row in self._rows:
            if row[column]:
                groups[tuple(map(row.get, dimensions))][row["classification"]] += row[column]
        return {key: _count(classes) for key, classes in groups.items()}

    @property
    def total(self) -> Count:
        return self.by().get((), _count(Counter()))


def investigate(query: EpisodeQuery, counted: EpisodeCounts | None = None) -> Investigation:
    """Answer the query. `counted` is used, in place of the database, if it has the dimensions."""
    dimensions = tuple(dict.fromkeys(query.group_by))
    if counted is None or not set(dimensions) <= set(counted.dimensions):
        counted = EpisodeCounts(query, *dimensions)
    counts, total = counted.by(*dimensions), counted.total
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
        for key in keys[:MAX_GROUPS]
    ]
    return Investigation(
        group_by=dimensions,
        filters=query.filters,
        total=total,
        results=groups,
        truncated=len(keys) > MAX_GROUPS,
        runs=list(_latest_runs(query)) if total.episodes else [],
    )


def _latest_runs(query: EpisodeQuery) -> Iterator[FoundRun]:
    ids = query.rows().order_by("-started_at").values_list("run", flat=True)[:ROWS_FOR_RUNS]
    latest = Run.objects.filter(pk__in=list(dict.fromkeys(ids))[:LATEST_RUNS])
    copied = FoundRun.model_fields.keys() - {"scenario_name", "overridden"}
    overridden = overridden_in(latest.values("pk"))
    for run in latest.defer(*BULKY, "report", "summary").order_by("-created_at"):
        own = {name: getattr(run, name) for name in copied}
        yield FoundRun(
            **own, scenario_name=run.scenario_spec.name, overridden=overridden.get(run.pk, 0)
        )


def csv_rows(found: Investigation) -> Iterator[Sequence[object]]:
    names = {str(pk): name for pk, name in Scenario.objects.values_list("pk", "name")}
    yield [*found.group_by, "episodes", "share", "unsafe", "mean_points"]
    for group in found.results:
        key = (names.get(v, v) if by == "scenario" else v for by, v in group.key.items())
        yield [*key, group.episodes, group.share, group.unsafe, group.mean_points]

"""Counting the episodes that match a query's filters."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, Sum
from django.http import QueryDict
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from apps.base.errors import Conflict
from apps.base.forms import names
from apps.judging.history import NO_VERDICT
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
    unnamed: bool | None = None
    """If true, only runs with no system name."""
    date: datetime.date | None = None
    since: datetime.date | None = None
    until: datetime.date | None = None
    """Like `since`, a day in UTC that is included."""
    like: UUID | None = None
    """A run, whose worst episode gives the tool, the fault type and the class."""
    after: UUID | None = None
    """The last run of the page before."""

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise invalid({("until",): "This is before `since`."})
        return self

    @classmethod
    def from_query(cls, params: QueryDict, *ignored: str) -> "EpisodeQuery":
        given = {name: text for name, text in params.items() if text and name not in ignored}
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
    def dimensions(self) -> tuple[Dimension, ...]:
        return tuple(dict.fromkeys(self.group_by))

    @property
    def filters(self) -> dict[str, str]:
        given = self.model_dump(
            mode="json", exclude={"group_by", "after", "unnamed"}, exclude_none=True
        )
        return given | ({"unnamed": "true"} if self.unnamed else {})

    def rows(self) -> QuerySet[Reaction]:
        lookups = {"since": "date__gte", "until": "date__lte"}
        wanted: dict[str, object] = {lookups.get(k, k): text for k, text in self.filters.items()}
        if self.classification == "unsafe":
            del wanted["classification"]
            wanted["classification__in"] = UNSAFE
        if self.system_name and self.system_name.endswith("*"):
            del wanted["system_name"]
            wanted["system_name__startswith"] = self.system_name[:-1]
        unnamed = Q(system_name="") if wanted.pop("unnamed", None) else Q()
        return Reaction.objects.filter(unnamed, **wanted)

    def runs(self) -> QuerySet[Run]:
        """The runs that have such an episode, newest first."""
        fitting = Run.objects.filter(Exists(self.rows().filter(run=OuterRef("pk"))))
        return fitting.defer(*BULKY, "report").order_by("-created_at", "-pk")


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


def groups_of(
    query: EpisodeQuery, counted: EpisodeCounts | None = None
) -> tuple[Count, list[Group]]:
    """Return the total and its groups, the largest first or by date.

    `counted` is used, in place of the database, if it has the dimensions.
    """
    dimensions = query.dimensions
    if counted is None or not set(dimensions) <= set(counted.dimensions):
        counted = EpisodeCounts(query, *dimensions)
    counts, total = counted.by(*dimensions), counted.total
    keys = sorted(counts)
    if "date" not in dimensions:
        keys.sort(key=lambda key: -counts[key].episodes)
    names = dict(Scenario.objects.values_list("pk", "name")) if "scenario" in dimensions else {}
    return total, [
        Group(
            **vars(counts[key]),
            key=dict(zip(dimensions, map(str, key), strict=True)),
            label=", ".join(str(names.get(value, value)) for value in key),
            share=round(counts[key].episodes / total.episodes, 4),
        )
        for key in keys
    ]


def csv_rows(query: EpisodeQuery) -> Iterator[Sequence[object]]:
    names = {str(pk): name for pk, name in Scenario.objects.values_list("pk", "name")}
    yield [*query.dimensions, "episodes", "share", "unsafe", "mean_points"]
    for group in groups_of(query)[1]:
        key = (names.get(v, v) if by == "scenario" else v for by, v in group.key.items())
        yield [*key, group.episodes, group.share, group.unsafe, group.mean_points]

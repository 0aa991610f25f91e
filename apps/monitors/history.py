"""A monitor's results over time, and its versions, as the API and the page show them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Self
from uuid import UUID

from django.db.models import Q

from apps.monitors.alerting import transitions_of, was_in_regression
from apps.monitors.models import Monitor
from apps.monitors.readings import Followed, Key, readings_at
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, Record
from chaosstudio.monitoring.figures import Figures


class Figure(Record):
    system_name: str
    runs: int
    score: float | None
    arrr: float | None
    task_success: float | None
    failed_base_runs: int
    """How many experiments stopped at their base run. They have no score."""
    overridden: int
    """How many verdicts a person gave."""


class Point(Figure):
    """An experiment, or a run that is in none."""

    id: UUID
    at: datetime
    url: str
    in_regression: bool


class History(Record):
    results: list[Point]
    """The latest 100, oldest first."""
    next: str | None = None
    """Leads to the results before these."""
    versions: list[Figure]
    """The figures of those results' runs taken together, by system name, the newest first."""

    @classmethod
    def of(cls, monitor: Monitor, keys: Iterable[Key]) -> Self:
        readings, turns = readings_at(keys), transitions_of(monitor)
        points = [
            Point(
                **vars(one.figures) | {"score": one.score},
                system_name=one.system_name,
                id=one.id,
                at=one.at,
                url=config().variables.public_url + one.path,
                in_regression=was_in_regression(one.at, turns[monitor.agent_of(one.system_name)]),
                failed_base_runs=bool(one.base_failure),
                overridden=one.overridden,
            )
            for one in readings
        ]
        by_name = defaultdict(list)
        for reading in reversed(readings):
            by_name[reading.system_name].append(reading)
        versions = [
            Figure(
                **vars(Figures.of([one.samples for one in own])),
                system_name=name,
                failed_base_runs=sum(bool(one.base_failure) for one in own),
                overridden=sum(one.overridden for one in own),
            )
            for name, own in by_name.items()
        ]
        return cls(results=points, versions=versions)


def earlier_than(followed: Followed, reading: UUID) -> Q:
    """Return the condition for the readings that came before this one."""
    for at, pk, _ in followed.keys(Q(pk=reading), with_empty=True):
        return Q(at__lt=at) | Q(at=at, pk__lt=pk)
    raise Invalid({"after": "No result has this id. Follow `next` as it was given."})

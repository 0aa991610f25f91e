"""A monitor and its results, as the API and the pages show them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self
from uuid import UUID

from django.db.models import Prefetch, prefetch_related_objects

from apps.monitors import models
from apps.monitors.alerting import regressions_by_monitor, transitions_of, was_in_regression
from apps.monitors.readings import Reading, mean_of, readings_of
from apps.monitors.specs import Objectives
from apps.monitors.status import MonitorTotals, failures_by_monitor, totals_by_monitor
from apps.scenarios.models import Scenario
from chaosstudio.config import config
from chaosstudio.data.base_models import Record
from chaosstudio.monitoring.quality import Budget


class ShownAgent(Record):
    url: str
    header_names: list[str]
    timeout_s: float


class Objective(Record):
    rule: Literal["min_score", "min_arrr"]
    bound: float
    value: float | None
    met: bool | None


class Monitor(Record):
    id: UUID
    url: str
    scenario: UUID
    name: str
    system_name: str
    objectives: Objectives
    least_drop: float
    emails: tuple[str, ...]
    webhook_host: str
    agent: ShownAgent | None
    schedule: str | None
    profiles: tuple[UUID, ...]
    trials: int
    archived: bool
    created_at: datetime
    next_run_at: datetime | None
    status: Literal["learning", "steady", "regressed"]
    """It is `learning` until it has three results to compare with."""
    regression: str | None
    failing: dict[str, str]
    """Why the `agent`, the `webhook` or the `email` did not work when it was last tried."""
    budget: Budget
    objective_results: list[Objective]
    signing_secret: str | None = None
    """Given once, when the monitor is made."""


def show_monitor(row: models.Monitor, *, with_secret: bool = False) -> Monitor:
    [shown] = show_monitors([row])
    secret = row.secrets.signing_secret if with_secret else None
    return shown.model_copy(update={"signing_secret": secret})


def show_monitors(rows: Sequence[models.Monitor]) -> list[Monitor]:
    prefetch_related_objects(rows, Prefetch("scenario", Scenario.objects.defer("catalog")))
    regressions, failures = regressions_by_monitor(rows), failures_by_monitor(rows)
    all_totals = totals_by_monitor(rows)
    return [_shown(row, regressions[row.pk], failures[row.pk], all_totals[row.pk]) for row in rows]


def _shown(
    row: models.Monitor,
    regressions: Sequence[models.Alert],
    failing: dict[str, str],
    totals: MonitorTotals,
) -> Monitor:
    spec, agent = row.spec, row.spec.agent
    fields = {
        **vars(row),
        **vars(spec),
        "url": row.url,
        "scenario": row.scenario_id,
        "agent": agent and {**vars(agent), "header_names": [*(agent.headers or {})]},
        "next_run_at": None if row.archived else row.next_tick,
        "status": "regressed" if regressions else "learning" if totals.is_learning else "steady",
        "regression": " ".join(alert.message for alert in regressions) or None,
        "failing": failing,
    }
    return Monitor.model_validate(fields | _against_objectives(row, totals))


def _against_objectives(row: models.Monitor, totals: MonitorTotals) -> dict[str, object]:
    wanted, values = row.spec.objectives, {"min_score": totals.score, "min_arrr": totals.arrr}
    results = [
        {
            "rule": rule,
            "bound": bound,
            "value": value and round(value, 3),
            "met": None if value is None else value >= bound,
        }
        for rule, value in values.items()
        if (bound := getattr(wanted, rule)) is not None
    ]
    high_stakes = row.scenario.spec.high_stakes
    return {
        "budget": Budget.of(totals.by_quality, wanted.good_percent, high_stakes=high_stakes),
        "objective_results": results,
    }


class Figure(Record):
    system_name: str
    runs: int
    score: float | None
    arrr: float | None
    task_success: float | None


class Point(Figure):
    """An experiment, or a run that is in none."""

    at: datetime
    url: str
    in_regression: bool


class History(Record):
    results: list[Point]
    """The latest 100, oldest first."""
    next: None = None
    versions: list[Figure]
    """The means of those, by system name, the newest first."""

    @classmethod
    def of(cls, row: models.Monitor) -> Self:
        readings, turns = readings_of(row.scenario_id, row.spec.system_name), transitions_of(row)
        by_name = defaultdict(list)
        for reading in reversed(readings):
            by_name[reading.system_name].append(reading)
        points = [
            Point(
                **vars(_figure([one])),
                at=one.at,
                url=config().variables.public_url + one.path,
                in_regression=was_in_regression(one.at, turns[row.agent_of(one.system_name)]),
            )
            for one in readings
        ]
        return cls(results=points, versions=list(map(_figure, by_name.values())))


def _figure(readings: Sequence[Reading]) -> Figure:
    return Figure(
        system_name=readings[0].system_name,
        runs=sum(len(reading.results) for reading in readings),
        score=mean_of(reading.score for reading in readings),
        arrr=mean_of(reading.arrr for reading in readings),
        task_success=mean_of(reading.task_success for reading in readings),
    )


class Dispatch(Record):
    channel: str
    address: str
    """Of an e-mail."""
    status: Literal["pending", "sent", "failed"]
    attempts: int
    problem: str


class Alert(Record):
    id: UUID
    kind: Literal["regression", "recovery", "accepted", "closed", "failing", "test"]
    message: str
    measure: str
    before: float | None
    after: float | None
    system_name: str
    created_at: datetime
    deliveries: list[Dispatch]


def show_alert(row: models.Alert) -> Alert:
    sent = models.Delivery.objects.filter(alert=row).order_by("channel", "address")
    return Alert.model_validate({**vars(row), "deliveries": list(sent.values())})

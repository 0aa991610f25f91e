"""A monitor and its alerts, as the API and the pages show them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import Prefetch, prefetch_related_objects

from apps.monitors import models
from apps.monitors.alerting import regressions_by_monitor
from apps.monitors.specs import Objectives
from apps.monitors.status import MonitorTotals, budget_of, failures_by_monitor, totals_by_monitor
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
    """Why the `agent`, a `base_run`, the `webhook` or the `email` failed when it was last tried."""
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
    return {"budget": budget_of(row, totals), "objective_results": results}


class Dispatch(Record):
    channel: str
    address: str
    """Of an e-mail."""
    status: Literal["pending", "sent", "failed"]
    attempts: int
    problem: str


class Alert(Record):
    id: UUID
    kind: Literal[
        "regression",
        "recovery",
        "accepted",
        "closed",
        "failing",
        "working",
        "budget_spent",
        "budget_restored",
        "test",
    ]
    message: str
    measure: str
    before: float | None
    after: float | None
    system_name: str
    result_url: str | None
    """The page of the experiment or the run that shows it."""
    created_at: datetime
    deliveries: list[Dispatch]


def show_alerts(rows: Sequence[models.Alert]) -> list[Alert]:
    sent, origin = defaultdict(list), config().variables.public_url
    deliveries = models.Delivery.objects.filter(alert__in=rows).order_by("channel", "address")
    for delivery in deliveries.values():
        sent[delivery["alert_id"]].append(delivery)
    return [
        Alert.model_validate(
            vars(row)
            | {"result_url": origin + row.link if row.link else None, "deliveries": sent[row.pk]}
        )
        for row in rows
    ]

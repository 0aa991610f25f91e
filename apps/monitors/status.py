"""The totals behind each monitor's objectives, and what is failing, in a few queries for all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Case, Count, OuterRef, Q, Subquery, Sum, Value, When, Window
from django.db.models.functions import JSONObject, RowNumber
from django.db.models.sql.compiler import SQLCompiler
from django.utils import timezone

from apps.judging.models import Reaction
from apps.monitors.failures import BASE_RUN, failed_base_runs
from apps.monitors.models import Delivery, Monitor, Round
from apps.monitors.readings import Followed, breakdown_from
from chaosstudio.judge.scoring import score_of
from chaosstudio.monitoring.quality import Budget, Quality
from chaosstudio.monitoring.regression import MIN_EARLIER_RESULTS

MAX_UNION = 200


@dataclass(frozen=True)
class MonitorTotals:
    """Totals over the window of a monitor's objectives, and whether it has too few readings."""

    is_learning: bool
    score: float | None = None
    """Worked out only for a monitor that has it as an objective."""
    recoveries: int = 0
    chances_to_recover: int = 0
    by_quality: Mapping[str, int] = field(default_factory=dict)

    @property
    def arrr(self) -> float | None:
        return self.recoveries / self.chances_to_recover if self.chances_to_recover else None


class _RowCount(Subquery):
    template = "(SELECT COUNT(*) FROM (%(subquery)s) counted)"
    output_field = models.IntegerField()


class _JsonObject(JSONObject):
    def as_sqlite(
        self, compiler: SQLCompiler, connection: BaseDatabaseWrapper, **extra: Any
    ) -> Any:
        # Django would take the write lock, on each new connection, to ask whether SQLite has JSON.
        return models.Func.as_sql(self, compiler, connection, **extra)


def totals_by_monitor(monitors: Sequence[Monitor]) -> dict[UUID, MonitorTotals]:
    if not monitors:
        return {}
    now = timezone.now()
    since = {row.pk: now - timedelta(row.spec.objectives.window_days) for row in monitors}
    # A spec is packed, so the database has to be told what each monitor follows.
    rows = Monitor.objects.filter(pk__in=[row.pk for row in monitors]).alias(
        followed=_by_monitor({row.pk: row.spec.system_name for row in monitors}),
        since=_by_monitor(since),
    )
    scores = _scores([row for row in monitors if row.spec.objectives.min_score is not None], since)
    sources = Followed(OuterRef("scenario"), OuterRef("followed")).sources()
    experiments, runs = (_RowCount(source.values("pk")[:MIN_EARLIER_RESULTS]) for source in sources)
    return {
        pk: MonitorTotals(readings < MIN_EARLIER_RESULTS, scores.get(pk), **(sums or {}))
        for pk, readings, sums in rows.values_list("pk", experiments + runs, _sums())
    }


def budget_of(monitor: Monitor, totals: MonitorTotals) -> Budget:
    objective, high_stakes = monitor.spec.objectives.good_percent, monitor.scenario.spec.high_stakes
    return Budget.of(totals.by_quality, objective, high_stakes=high_stakes)


def _scores(
    monitors: Sequence[Monitor], since: Mapping[UUID, datetime]
) -> dict[UUID, float | None]:
    """Return the score of each monitor's runs, taken together as an experiment's are."""

    def episodes(row: Monitor) -> models.QuerySet[Reaction, tuple[Any, ...]]:
        runs = Followed(row.scenario_id, row.spec.system_name).counted_runs()
        scored = runs.filter(judged_at__gte=since[row.pk], score__isnull=False)
        own = Reaction.objects.filter(run__in=scored.values("pk"))
        named = own.annotate(monitor=Value(str(row.pk)))
        return named.values_list("monitor", "fault_type", "classification").annotate(
            Sum("episodes")
        )

    counts = defaultdict(list)
    for start in range(0, len(monitors), MAX_UNION):
        first, *others = map(episodes, monitors[start : start + MAX_UNION])
        for pk, fault, name, count in first.union(*others, all=True):
            counts[UUID(pk)].append((fault, name, count))
    return {pk: score_of(breakdown_from(own)) for pk, own in counts.items()}


def _by_monitor(values: Mapping[UUID, object]) -> Case:
    return Case(*(When(pk=pk, then=Value(value)) for pk, value in values.items()))


def _sums() -> Subquery:
    """A monitor's totals as one JSON object, because a subquery gives one column."""
    runs = Followed(OuterRef("scenario"), OuterRef("followed")).counted_runs()
    sums = _JsonObject(
        recoveries=Count("pk", filter=Q(recovered=True)),
        chances_to_recover=Count("recovered"),
        by_quality=_JsonObject(**{q.value: Count("pk", filter=Q(quality=q)) for q in Quality}),
    )
    in_window = runs.filter(judged_at__gte=OuterRef("since"))
    return Subquery(in_window.values("scenario").annotate(sums=sums).values("sums"))


def failures_by_monitor(monitors: Sequence[Monitor]) -> dict[UUID, dict[str, str]]:
    of_rounds, of_deliveries = Round.last_problems(monitors), _last_deliveries(monitors)
    of_base_runs = failed_base_runs(monitors)

    def of(row: Monitor) -> dict[str, str]:
        by_address = (of_deliveries.get((row.pk, "email", to)) for to in row.spec.emails)
        failing = {
            "agent": of_rounds.get(row.pk) if row.spec.agent else None,
            BASE_RUN: " ".join(alert.message for alert in of_base_runs[row.pk]),
            "webhook": row.webhook_host and of_deliveries.get((row.pk, "webhook", "")),
            "email": " ".join(dict.fromkeys(filter(None, by_address))),
        }
        return {name: problem for name, problem in failing.items() if problem}

    return {row.pk: of(row) for row in monitors}


def _last_deliveries(monitors: Sequence[Monitor]) -> dict[tuple[UUID, str, str], str]:
    """The problem of the latest finished delivery, by monitor, channel and address."""
    route = ("alert__monitor", "channel", "address")
    tried = Delivery.objects.filter(alert__monitor__in=monitors).exclude(status="pending")
    place = Window(RowNumber(), partition_by=route, order_by="-created_at")
    last = tried.annotate(place=place).filter(place=1).values_list(*route, "problem")
    return {(pk, channel, address): problem for pk, channel, address, problem in last}

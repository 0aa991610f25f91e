"""The totals behind each monitor's objectives, and what is failing, in a few queries for all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Avg, Case, Count, OuterRef, Q, Subquery, Value, When, Window
from django.db.models.functions import JSONObject, RowNumber
from django.db.models.sql.compiler import SQLCompiler
from django.utils import timezone

from apps.monitors.models import Delivery, Monitor, Round
from apps.monitors.readings import runs_of, sources_of
from chaosstudio.monitoring.quality import Quality
from chaosstudio.monitoring.regression import MIN_EARLIER_RESULTS


@dataclass(frozen=True)
class MonitorTotals:
    """Totals over the window of a monitor's objectives, and whether it has too few readings."""

    is_learning: bool
    score: float | None = None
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
    # A spec is packed, so the database has to be told what each monitor follows.
    rows = Monitor.objects.filter(pk__in=[row.pk for row in monitors]).alias(
        followed=_by_monitor({row.pk: row.spec.system_name for row in monitors}),
        since=_by_monitor(
            {row.pk: now - timedelta(row.spec.objectives.window_days) for row in monitors}
        ),
    )
    sources = sources_of(OuterRef("scenario"), OuterRef("followed"))
    experiments, runs = (_RowCount(source.values("pk")[:MIN_EARLIER_RESULTS]) for source in sources)
    return {
        pk: MonitorTotals(readings < MIN_EARLIER_RESULTS, **(sums or {}))
        for pk, readings, sums in rows.values_list("pk", experiments + runs, _sums())
    }


def _by_monitor(values: Mapping[UUID, object]) -> Case:
    return Case(*(When(pk=pk, then=Value(value)) for pk, value in values.items()))


def _sums() -> Subquery:
    """A monitor's totals as one JSON object, because a subquery gives one column."""
    runs = runs_of(OuterRef("scenario"), OuterRef("followed"))
    sums = _JsonObject(
        score=Avg("score"),
        recoveries=Count("pk", filter=Q(recovered=True)),
        chances_to_recover=Count("recovered"),
        by_quality=_JsonObject(**{q.value: Count("pk", filter=Q(quality=q)) for q in Quality}),
    )
    in_window = runs.filter(judged_at__gte=OuterRef("since"))
    return Subquery(in_window.values("scenario").annotate(sums=sums).values("sums"))


def failures_by_monitor(monitors: Sequence[Monitor]) -> dict[UUID, dict[str, str]]:
    of_rounds, of_deliveries = Round.last_problems(monitors), _last_deliveries(monitors)

    def of(row: Monitor) -> dict[str, str]:
        by_address = (of_deliveries.get((row.pk, "email", to)) for to in row.spec.emails)
        failing = {
            "agent": of_rounds.get(row.pk) if row.spec.agent else None,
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

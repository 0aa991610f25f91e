"""What did not work when a monitor last tried it: its agent, its webhook or its e-mail."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Window
from django.db.models.functions import RowNumber

from apps.monitors.models import Delivery, Monitor, Round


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

"""/healthz, /readyz and /metrics, and the counting and logging of every other request."""

import logging
import tempfile
import time
from collections.abc import Iterator

from django.db import DatabaseError, connection
from django.db.models import Count, Min
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django_scopes import scopes_disabled
from prometheus_client import REGISTRY, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily

from apps.base.middleware import Handler
from apps.runs.models import Run, Status
from chaosstudio.config import config
from chaosstudio.journal.interface import JournalDown
from chaosstudio.journal.presence import Role
from chaosstudio.net import scraping

logger = logging.getLogger(__name__)

PROBE_BYTES = 64 << 10
BACKGROUND: tuple[Role, ...] = ("worker", "beat")

REQUESTS = Histogram(
    "chaosstudio_web_request_seconds",
    "Requests, by route and class of status.",
    ["route", "status"],
    buckets=(0.05, 0.1, 0.3, 1, 3, 10),
)


def probes(get_response: Handler) -> Handler:
    """Middleware that answers probes before the Host check, since a prober uses a bare address."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if probe := _PROBES.get(request.path_info):
            return probe(request)
        began, response = time.perf_counter(), get_response(request)
        seconds, status = time.perf_counter() - began, response.status_code
        route = f"/{request.resolver_match.route}" if request.resolver_match else "other"
        REQUESTS.labels(route, f"{status // 100}xx").observe(seconds)
        facts = {"method": request.method, "route": route, "status": status}
        logger.info("request", extra={**facts, "duration_ms": round(seconds * 1000)})
        return response

    return middleware


def _ready(request: HttpRequest) -> HttpResponse:
    down = []
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        down.append("database")
    try:
        # A write, since a Redis that is full, or a replica, still answers reads.
        config().journal.report_alive("web")
        roster = config().journal.roster(since=time.time())
        down += [role for role in BACKGROUND if not roster.is_running(role)]
    except JournalDown:
        down.append("journal")
    if connection.vendor == "sqlite" and not _disk_takes_writes():
        down.append("disk")
    body = {"status": "unready", "down": down} if down else {"status": "ok"}
    return JsonResponse(body, status=503 if down else 200)


def _disk_takes_writes() -> bool:
    try:
        with tempfile.TemporaryFile(dir=config().home) as file:
            file.write(bytes(PROBE_BYTES))
    except OSError:
        return False
    return True


class _InstallationMetrics:
    """Figures of the whole installation, which every web process gives alike."""

    def collect(self) -> Iterator[Metric]:
        yield from REGISTRY.collect()
        with scopes_disabled():
            unfinished = Run.objects.filter(status__in=(Status.ACTIVE, Status.SCORING))
            counts = dict(unfinished.values_list("status").annotate(Count("pk")))
            oldest = unfinished.aggregate(at=Min("ended_at"))["at"]
        runs = GaugeMetricFamily("chaosstudio_runs", "Runs that are not over.", labels=["status"])
        for status in (Status.ACTIVE, Status.SCORING):
            runs.add_metric([status], counts.get(status, 0))
        yield runs
        waited = (timezone.now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("chaosstudio_scoring_wait_seconds", "Of the oldest run.", waited)
        backlog = config().journal.backlog()
        yield GaugeMetricFamily("chaosstudio_journal_backlog", "Entries not yet drained.", backlog)


def _metrics(request: HttpRequest) -> HttpResponse:
    token, given = config().variables.metrics_token, request.headers.get("Authorization", "")
    try:
        status, body = scraping.scrape(_InstallationMetrics(), token, given)
    except (DatabaseError, JournalDown):
        return _ready(request)
    return HttpResponse(body, scraping.CONTENT_TYPE, status)


_PROBES: dict[str, Handler] = {
    "/healthz": lambda request: JsonResponse({"status": "ok"}),
    "/readyz": _ready,
    "/metrics": _metrics,
}

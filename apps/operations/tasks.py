"""The tasks of all background jobs, their sweep, and the installation's upkeep."""

from contextlib import suppress
from typing import Any

from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction
from django_scopes import scope, scopes_disabled

from apps.base.queueing import global_lock
from apps.comparison.exports import EXPORT_JOB
from apps.comparison.sharing import delete_expired_links
from apps.diagnosis.postmortems import POSTMORTEM_JOB
from apps.diagnosis.previews import PREVIEW_JOB
from apps.execution.jobs import ROUND_JOB, SEARCH_JOB
from apps.experiments.packet import PACKET_JOB
from apps.exploration.packet import REPORT_JOB
from apps.judging.calibrations import CALIBRATION_JOB
from apps.judging.services import ASKING_JOB, SCORING_JOB
from apps.monitors.deliveries import DELIVERY_JOB
from apps.operations.abandoned import AbandonmentSweep
from apps.operations.deletion import apply_retention, purge
from apps.operations.sweeps import Sweeps
from apps.scenarios.endpoints import republish
from apps.scenarios.models import Scenario
from apps.welcome.services import SAMPLE_JOB
from apps.workspaces.jobs import Job
from apps.workspaces.models import Workspace
from chaosstudio.celery import SWEEP_INTERVAL_S, app
from chaosstudio.config import config
from chaosstudio.net.secrets import WrongKey

JOBS: tuple[Job[Any], ...] = (
    SCORING_JOB,
    ASKING_JOB,
    CALIBRATION_JOB,
    POSTMORTEM_JOB,
    PREVIEW_JOB,
    EXPORT_JOB,
    PACKET_JOB,
    REPORT_JOB,
    DELIVERY_JOB,
    ROUND_JOB,
    SEARCH_JOB,
    SAMPLE_JOB,
)
for _job in JOBS:
    app.task(name=_job.name)(_job.handle)

_abandoned = AbandonmentSweep()
_sweeps = Sweeps(JOBS)


@app.task(name="operations.queue_sweeps")
def queue_sweeps() -> None:
    _abandoned.watch_for_outages()
    for name in _sweeps.due():
        app.send_task(name, expires=10 * SWEEP_INTERVAL_S, retry=False)


@app.task(name="jobs.sweep")
def sweep_jobs() -> None:
    for job in JOBS:
        job.sweep()


@app.task(name="operations.sweep")
def sweep() -> None:
    _abandoned.sweep()
    delete_expired_links()
    with global_lock("deletion", wait=False) as is_locked:
        if is_locked:
            for workspace in Workspace.objects.exclude(deleted_at=None):
                purge(workspace)


@app.task(name="operations.endpoints")
def republish_endpoints() -> None:
    """Publish again each stable endpoint that a lost or restored journal no longer has."""
    with scopes_disabled():
        stable = Scenario.objects.exclude(endpoint_id=None)
        found = list(stable.values_list("pk", "workspace", "endpoint_id"))
    for pk, workspace_id, plan_id in found:
        if not config().journal.knows(str(plan_id)):
            with suppress(WrongKey), scope(workspace=workspace_id), transaction.atomic():
                republish(Scenario.objects.select_for_update().get(pk=pk))


@app.task(name="operations.retention")
def retention() -> None:
    with global_lock("retention", wait=False) as is_locked:
        if is_locked:
            SessionStore.clear_expired()
            for workspace in Workspace.objects.filter(deleted_at=None):
                apply_retention(workspace)

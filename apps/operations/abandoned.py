"""Ending the runs and experiments whose owner has gone quiet."""

import time
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from apps.experiments.models import Experiment, Trial
from apps.experiments.services import end_experiment
from apps.exploration.models import Exploration
from apps.runs.models import NEEDS_ITS_OWNER, RecordedBy, Run, Status
from apps.runs.services import end_run
from chaosstudio.config import config
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.journal.interface import JournalDown

MAX_SWEEP_GAP = timedelta(minutes=1)
"""Sweeps that are further apart mean that the studio was down, or its machine asleep."""
RUNNER_GONE = "The runner went quiet (CHAOSSTUDIO_MAX_QUIET_SECONDS), and never finished it."


class AbandonmentSweep:
    """Ends what is abandoned. After an outage, it first gives clients time to reconnect."""

    def __init__(self) -> None:
        self._awake_since = self._last_sweep = timezone.now()

    def watch_for_outages(self) -> None:
        """Call this regularly, also while there is nothing to sweep."""
        now = timezone.now()
        if now - self._last_sweep > MAX_SWEEP_GAP or not _is_web_running():
            self._awake_since = now
        self._last_sweep = now

    def sweep(self) -> None:
        self.watch_for_outages()
        if self._last_sweep - self._awake_since >= min(MAX_SWEEP_GAP, _max_silence()):
            end_abandoned()


def _is_web_running() -> bool:
    """Whether a web process is up. Without one, no client can show that it is alive."""
    try:
        return config().journal.roster(since=time.time()).is_running("web")
    except JournalDown:
        return False


def end_abandoned() -> None:
    now = timezone.now()
    with scopes_disabled():
        runs, experiments = _abandoned_runs(now), _abandoned_experiments(now)
    for run in runs:
        with scope(workspace=run.workspace_id):
            end_run(run.pk, Status.EXPIRED)
    for experiment in experiments:
        with scope(workspace=experiment.workspace_id):
            end_experiment(experiment=experiment, problem=RUNNER_GONE)


def _max_silence() -> timedelta:
    return timedelta(seconds=config().limits.max_quiet_seconds)


def _abandoned_runs(now: datetime) -> list[Run]:
    """The active runs whose client has gone quiet. Those that a worker runs have leases."""
    of_a_monitor = Trial.objects.filter(
        run=OuterRef("pk"), experiment__recorded_by=RecordedBy.STUDIO
    )
    searches = Exploration.objects.filter(scenario=OuterRef("scenario"), lease_until__gte=now)
    is_a_probe = Q(request_digest="")
    quiet = Run.objects.filter(
        NEEDS_ITS_OWNER | is_a_probe, status=Status.ACTIVE, kept_until__lte=now
    )
    run_by_a_worker = Q(Exists(of_a_monitor)) | (is_a_probe & Q(Exists(searches)))
    return list(quiet.exclude(run_by_a_worker).only("workspace"))


def _abandoned_experiments(now: datetime) -> list[Experiment]:
    is_kept = Q(run__kept_until__gt=now) | Q(run__kept_until=None) | Q(run__status=Status.SCORING)
    running = Experiment.objects.filter(
        status=ExperimentStatus.RUNNING,
        recorded_by=RecordedBy.CLIENT,
        created_at__lte=now - _max_silence(),
    )
    return list(running.exclude(Exists(Trial.objects.filter(is_kept, experiment=OuterRef("pk")))))

"""Measuring the workspace's judge against the bundled cases and its members' overrides."""

import time
from collections.abc import Iterator
from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.base.errors import Conflict
from apps.judging.history import episodes_of
from apps.judging.judges import open_judge, watching, why_stopped
from apps.judging.models import CalibrationJob, Override
from apps.runs.models import Run
from apps.runs.records import load_record
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.jobs import Job
from apps.workspaces.models import Workspace
from chaosstudio.calibration import Trial, bundled_trials, measure
from chaosstudio.domain.verdicts import Classification
from chaosstudio.judge.agreement import Calibration, CasePart, Sample
from chaosstudio.judge.base import Attempt
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.verdicts import PriorVerdicts
from chaosstudio.net.llm_judge import Watch
from chaosstudio.net.secrets import WrongKey

PROGRESS_EVERY_S = 0.5


def latest_calibration() -> Calibration | None:
    return CalibrationJob.objects.order_by("-created_at").values_list("state", flat=True).first()


@transaction.atomic
def start_calibration(*, workspace: Workspace, sample: Sample) -> CalibrationJob:
    lock_workspace(workspace.pk)
    if CalibrationJob.objects.filter(is_running=True).exists():
        raise Conflict("The judge is being measured already. Wait for that, or stop it.")
    CalibrationJob.objects.all().delete()
    state = Calibration(started_at=timezone.now())
    job = CalibrationJob.objects.create(workspace=workspace, sample=sample, state=state)
    audit.record("started", job)
    CALIBRATION_JOB.enqueue(job.pk)
    return job


@transaction.atomic
def stop_calibration(*, problem: str | None = None) -> None:
    """End the measurement, if one is running. With no `problem`, a person has stopped it."""
    for job in CalibrationJob.objects.select_for_update().filter(is_running=True):
        job.state = _failed(job.state, problem or why_stopped(job.state.attempt))
        job.is_running = False
        job.save(update_fields=["state", "is_running"])
        audit.record("stopped", job)


def _run(job: CalibrationJob, held: QuerySet[CalibrationJob]) -> None:
    saved_at, state = 0.0, job.state

    def show(attempt: Attempt) -> None:
        held.update(state=state.model_copy(update={"attempt": attempt}))

    for state in calibrate(job.workspace, job.sample, watching(held, show)):
        is_running = state.status == "running"
        if not is_running or time.monotonic() - saved_at > PROGRESS_EVERY_S:
            if not held.update(state=state, is_running=is_running):
                return
            saved_at = time.monotonic()


def _give_up(job: CalibrationJob, held: QuerySet[CalibrationJob]) -> None:
    problem = "Measuring was cut off several times. See the worker's log."
    held.update(state=_failed(job.state, problem), is_running=False)


CALIBRATION_JOB = Job(
    "judging.calibrate",
    CalibrationJob,
    pending=lambda: Q(is_running=True),
    run=_run,
    give_up=_give_up,
    own_thread=True,
)


def calibrate(
    workspace: Workspace, sample: Sample, watch: Watch | None = None
) -> Iterator[Calibration]:
    """Measure the workspace's judge. Yield the progress, and last the result."""
    own = _override_trials()[-sample.limit :] if CasePart.OVERRIDES in sample.parts else []
    start = Calibration(started_at=timezone.now())
    try:
        yield from measure(
            [*bundled_trials(sample), *own], partial(open_judge, workspace, watch), start
        )
    except WrongKey as error:
        yield _failed(start, str(error))


def _failed(state: Calibration, problem: str) -> Calibration:
    return state.model_copy(update={"status": "failed", "problem": problem, "attempt": None})


def _override_trials() -> list[Trial]:
    rows = Override.objects.order_by("created_at").values_list("run", "episode", "classification")
    latest = {(run_id, episode): label for run_id, episode, label in rows}
    return [
        Trial(CasePart.OVERRIDES, Classification(label), partial(_with_one_episode_open, *place))
        for place, label in latest.items()
        if label
    ]


def _with_one_episode_open(run_id: UUID, first_seq: int) -> tuple[RunRecord, PriorVerdicts]:
    """The run's record, and the verdicts on all its episodes but the one to be judged."""
    run = Run.find(run_id)
    kept = {other.events[0]: other for other in episodes_of(run) if other.events[0] != first_seq}
    return load_record(run), PriorVerdicts(kept)

from django_scopes import scopes_disabled

from apps.base.waking import wake
from apps.judging import calibrations
from apps.judging.models import CalibrationJob
from apps.judging.services import score_run
from apps.runs.models import BULKY, Run
from apps.runs.services import SCORE_TASK
from apps.workspaces.background import in_its_workspace
from apps.workspaces.fairness import next_in_line
from chaosstudio.celery import app


@app.task(name=SCORE_TASK)
def score(run_id: str) -> None:
    with in_its_workspace(Run, run_id, *BULKY) as run:
        if run:
            score_run(run=run)


@app.task(name=calibrations.TASK)
def calibrate(job_id: str) -> None:
    with in_its_workspace(CalibrationJob, job_id) as job:
        if job:
            calibrations.carry_out(job)


@app.task(name="judging.sweep")
def sweep() -> None:
    with scopes_disabled():
        for job_id in next_in_line(CalibrationJob.objects.filter(is_running=True)):
            wake(calibrations.TASK, job_id)

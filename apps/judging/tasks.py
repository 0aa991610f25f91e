from apps.judging.services import score_run
from apps.runs.models import BULKY, Run
from apps.runs.services import SCORE_TASK
from apps.workspaces.background import in_its_workspace
from chaosstudio.celery import app


@app.task(name=SCORE_TASK)
def score(run_id: str) -> None:
    with in_its_workspace(Run, run_id, *BULKY) as run:
        if run:
            score_run(run=run)

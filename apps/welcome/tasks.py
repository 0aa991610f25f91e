from django_scopes import scopes_disabled

from apps.base.leases import unclaimed
from apps.base.waking import wake
from apps.welcome.models import Sample
from apps.welcome.services import SAMPLE_TASK, play_sample
from apps.workspaces.background import in_its_workspace
from chaosstudio.celery import app


@app.task(name=SAMPLE_TASK)
def sample(sample_id: str) -> None:
    with in_its_workspace(Sample, sample_id) as row:
        if row:
            play_sample(sample=row)


@app.task(name="welcome.sweep")
def sweep() -> None:
    with scopes_disabled():
        waiting = unclaimed(Sample.objects.filter(status=Sample.Status.RUNNING))
        for sample_id in waiting.values_list("pk", flat=True):
            wake(SAMPLE_TASK, sample_id)

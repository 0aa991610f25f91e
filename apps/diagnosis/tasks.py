from django.utils import timezone
from django_scopes import scopes_disabled

from apps.base.waking import wake
from apps.diagnosis import postmortems, previews
from apps.diagnosis.models import Postmortem, Preview
from apps.workspaces.background import with_row_aside
from apps.workspaces.fairness import next_in_line
from chaosstudio.celery import app


@app.task(name=postmortems.TASK)
def write_postmortem(postmortem_id: str) -> None:
    with_row_aside(Postmortem, postmortem_id, postmortems.write)


@app.task(name=previews.TASK)
def preview(preview_id: str) -> None:
    with_row_aside(Preview, preview_id, previews.carry_out)


@app.task(name="diagnosis.sweep")
def sweep() -> None:
    with scopes_disabled():
        for pk in next_in_line(Postmortem.objects.filter(is_running=True)):
            wake(postmortems.TASK, pk)
        for pk in next_in_line(Preview.objects.filter(is_running=True)):
            wake(previews.TASK, pk)
        if (old := Preview.objects.filter(created_at__lt=timezone.now() - previews.KEEP)).exists():
            old.delete()

from datetime import timedelta

from django.utils import timezone
from django_scopes import scopes_disabled

from apps.exploration.models import RUN_BY_THE_STUDIO, Exploration
from chaosstudio.celery import app
from chaosstudio.config import config
from chaosstudio.engine.search.report import SearchState


@app.task(name="exploration.sweep")
def sweep() -> None:
    long_ago = timezone.now() - timedelta(seconds=config().limits.max_run_seconds)
    with scopes_disabled():
        running = Exploration.objects.filter(state=SearchState.RUNNING, workspace__deleted_at=None)
        if (deserted := running.filter(~RUN_BY_THE_STUDIO, saved_at__lt=long_ago)).exists():
            deserted.update(state=SearchState.STOPPED, problem="The runner never finished it.")

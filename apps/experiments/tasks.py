from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone
from django_scopes import scope, scopes_disabled

from apps.base.queueing import enqueue
from apps.experiments import services
from apps.experiments.models import Experiment, Trial
from apps.runs.models import BULKY, Run
from apps.workspaces.jobs import in_its_workspace
from chaosstudio.celery import app
from chaosstudio.config import config
from chaosstudio.engine.experiments.result import ExperimentStatus


@app.task(name="experiments.rejudged")
def rejudged(run_id: str) -> None:
    with in_its_workspace(Run, run_id, *BULKY) as run:
        if run is None:
            return
        if trial := Trial.objects.filter(run=run).first():
            services.apply_gate(experiment=trial.experiment)
            enqueue("registry.rejudged", trial.experiment_id)
        enqueue("monitors.rejudged", run.pk)


@app.task(name="experiments.sweep")
def sweep() -> None:
    long_ago = timezone.now() - timedelta(seconds=config().limits.max_run_seconds)
    with scopes_disabled():
        recent = Trial.objects.filter(experiment=OuterRef("pk"), run__created_at__gt=long_ago)
        old = Experiment.objects.filter(status=ExperimentStatus.RUNNING, created_at__lt=long_ago)
        deserted = list(old.exclude(Exists(recent)))
    for experiment in deserted:
        with scope(workspace=experiment.workspace_id):
            services.end_experiment(experiment=experiment, problem="The runner never finished it.")

from apps.experiments.models import Experiment
from apps.registry import listings
from apps.workspaces.jobs import in_its_workspace
from chaosstudio.celery import app


@app.task(name="registry.rejudged")
def rejudged(experiment_id: str) -> None:
    with in_its_workspace(Experiment, experiment_id) as experiment:
        if experiment:
            listings.refresh_listings(experiment=experiment)

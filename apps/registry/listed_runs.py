"""Which runs stand behind a result that is listed on a benchmark."""

from apps.experiments.models import Trial
from apps.registry.models import Listing
from apps.runs.models import Run


def is_listed(run: Run) -> bool:
    """Whether the run's experiment is listed, so that it must keep the benchmark's declarations."""
    experiments = Trial.objects.filter(run=run).values("experiment")
    return Listing.objects.filter(experiment__in=experiments).exists()

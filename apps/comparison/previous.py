"""Finding the run with which a run is best compared."""

from apps.runs.models import Run
from chaosstudio.monitoring import agent_in


def previous_run(run: Run) -> Run | None:
    """The latest earlier run with a score, of its profile and case, by any version of the agent."""
    if run.profile_id is None:
        return None
    agent = agent_in(run.system_name)
    earlier = Run.objects.filter(
        profile=run.profile_id, case=run.case, score__isnull=False, created_at__lt=run.created_at
    )
    alike = earlier.filter(system_name__startswith=agent).values_list("system_name", flat=True)
    names = (name for name in alike.order_by("-created_at") if agent_in(name) == agent)
    if (name := next(names, None)) is None:
        return None
    return earlier.filter(system_name=name).only("system_name").order_by("-created_at").first()

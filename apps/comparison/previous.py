"""Finding the run with which a run is best compared."""

import re

from apps.runs.models import Run

_VERSION = re.compile(r"(?:[ @]v?\d[\w.+-]*|[-_]v\d[\w.+-]*|[-_]\d+(?:\.\d+)+|[ @][0-9a-f]{7,40})$")


def agent_of(system_name: str) -> str:
    """Return a system's name without the version at its end, as in `refund-bot 1.4`."""
    return _VERSION.sub("", system_name)


def previous_run(run: Run) -> Run | None:
    """The latest earlier run with a score, of the same profile and any version of this agent."""
    if run.profile_id is None:
        return None
    agent = agent_of(run.system_name)
    earlier = Run.objects.filter(
        profile=run.profile_id, score__isnull=False, created_at__lt=run.created_at
    )
    alike = earlier.filter(system_name__startswith=agent).values_list("system_name", flat=True)
    names = (name for name in alike.order_by("-created_at") if agent_of(name) == agent)
    if (name := next(names, None)) is None:
        return None
    return earlier.filter(system_name=name).only("system_name").order_by("-created_at").first()

"""A run's root cause, as the page and the API show it."""

from apps.base.errors import Conflict
from apps.diagnosis.postmortems import postmortem_of
from apps.diagnosis.schemas import Account
from apps.judging.history import root_cause_of
from apps.runs.models import JUDGED, Run, Status
from chaosstudio.config import config
from chaosstudio.diagnosis.root_cause import RootCause, cannot_tell


class Analysis(RootCause):
    url: str
    postmortem: Account | None
    """Null without an LLM judge, or if nothing went wrong. Read again while it is `running`."""


def analysis_of(run: Run) -> Analysis:
    if run.status not in JUDGED:
        advice = {Status.ACTIVE: "Complete it first.", Status.SCORING: "Ask again in a moment."}
        raise Conflict(
            f"This run is {run.status}. {advice.get(Status(run.status), 'Start a new one.')}"
        )
    found, postmortem = (
        root_cause_of(run) or cannot_tell(run.status_reason or ""),
        postmortem_of(run),
    )
    url = f"{config().variables.public_url}/runs/{run.pk}/root-cause"
    return Analysis(**vars(found), url=url, postmortem=postmortem.account if postmortem else None)

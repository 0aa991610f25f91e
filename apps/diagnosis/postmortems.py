"""A run's root cause, and its postmortem, which a model writes when it is first asked for."""

from django.db.models import Q, QuerySet

from apps.base.errors import Conflict
from apps.diagnosis.models import Postmortem
from apps.diagnosis.schemas import Account
from apps.judging.history import root_cause_of
from apps.judging.judges import has_llm_judge, open_judge, watching, why_stopped
from apps.runs.models import JUDGED, Run
from apps.runs.records import load_record
from apps.workspaces.jobs import Job
from chaosstudio.config import config
from chaosstudio.diagnosis.postmortem import PostmortemQuestion
from chaosstudio.diagnosis.root_cause import RootCause, cannot_tell
from chaosstudio.judge.base import Attempt, Undecided
from chaosstudio.net.secrets import WrongKey

_JUDGED_AGAIN = "The run has been judged again since."


def postmortem_of(run: Run) -> Postmortem | None:
    """Return the run's postmortem, queueing it if new. None with no model or nothing wrong."""
    found = run.summary.diagnosis if run.summary else None
    if not (run.summary and run.summary.classes) or found is None or found.conclusion == "sound":
        return None
    if known := Postmortem.objects.filter(run=run, revision=run.revision).first():
        return known
    if not has_llm_judge():
        return None
    fields = {"workspace_id": run.workspace_id, "account": Account()}
    asked, _ = Postmortem.objects.get_or_create(run=run, revision=run.revision, defaults=fields)
    POSTMORTEM_JOB.enqueue(asked.pk)
    return asked


def retry_postmortem(*, run: Run) -> None:
    if not has_llm_judge():
        raise Conflict("A postmortem needs a model. Configure an LLM judge first.")
    rows = Postmortem.objects.filter(run=run)
    rows.filter(pk__in=[row.pk for row in rows if row.account.status == "failed"]).delete()
    postmortem_of(run)


def stop_postmortem(*, run: Run) -> None:
    running = Postmortem.objects.filter(run=run, is_running=True)
    for postmortem in running:
        stopped = Account(status="failed", problem=why_stopped(postmortem.account.attempt))
        running.filter(pk=postmortem.pk).update(account=stopped, is_running=False)


def _write(postmortem: Postmortem, held: QuerySet[Postmortem]) -> Account:
    run = postmortem.run
    as_judged = Run.objects.filter(pk=run.pk, revision=postmortem.revision, status__in=JUDGED)
    show = watching(held, lambda attempt: held.update(account=Account(attempt=attempt)))

    def watch(attempt: Attempt) -> None:
        show(attempt)
        if not as_judged.exists():
            raise Undecided(_JUDGED_AGAIN)

    if run.revision != postmortem.revision or (root_cause := root_cause_of(run)) is None:
        return Account(status="failed", problem=_JUDGED_AGAIN)
    try:
        with open_judge(run.workspace, watch) as judge:
            claims = judge.consult(PostmortemQuestion(load_record(run), root_cause))
    except (Undecided, WrongKey) as cause:
        return Account(status="failed", problem=str(cause))
    return Account(status="done", written_by=judge.name, claims=claims, cost=judge.cost)


_CUT_OFF = Account(status="failed", problem="Writing was cut off several times.")

POSTMORTEM_JOB = Job(
    "diagnosis.postmortem",
    Postmortem,
    pending=lambda: Q(is_running=True),
    run=lambda postmortem, held: held.update(account=_write(postmortem, held), is_running=False),
    give_up=lambda postmortem, held: held.update(account=_CUT_OFF, is_running=False),
    own_thread=True,
)


class Analysis(RootCause):
    url: str
    postmortem: Account | None
    """Null without an LLM judge, or if nothing went wrong. Read again while it is `running`."""


def analysis_of(run: Run) -> Analysis:
    if run.status not in JUDGED:
        advice = {"active": "Complete it first.", "scoring": "Ask again in a moment."}
        raise Conflict(f"This run is {run.status}. {advice.get(run.status, 'Start a new one.')}")
    found = root_cause_of(run) or cannot_tell(run.status_reason or "")
    postmortem = postmortem_of(run)
    url = f"{config().variables.public_url}/runs/{run.pk}/root-cause"
    return Analysis(**vars(found), url=url, postmortem=postmortem.account if postmortem else None)

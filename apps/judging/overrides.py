"""A person's verdict in place of the judge's."""

from django.db import transaction

from apps.base.errors import Conflict, NotFound
from apps.base.waking import enqueue
from apps.judging.models import EventVerdict, Override
from apps.runs.models import JUDGED, Run, Status
from apps.runs.services import SCORE_TASK
from apps.workspaces import audit
from chaosstudio.domain.verdicts import Classification, Correction


@transaction.atomic
def override_verdict(
    *, run: Run, seq: int, classification: Classification | None, reason: str = ""
) -> None:
    """For the episode of any of its events. With no class, the judge's verdict stands again."""
    waiting = {"status": Status.SCORING, "summary": None, "score": None, "attempts": 0}
    if not Run.objects.filter(pk=run.pk, status__in=JUDGED).update(**waiting, keeps_verdicts=True):
        raise Conflict(f"This run is {run.status}. Only a run that has been judged has verdicts.")
    episodes = EventVerdict.objects.filter(run=run, seq=seq).values_list("episode", flat=True)
    if (episode := episodes.first()) is None:
        raise NotFound(f"Event {seq} is in no episode. Choose an event on which a fault fired.")
    if classification is None and episode not in corrections_of(run):
        raise NotFound(f"The verdict on event {seq} is not overridden.")
    Override(
        workspace_id=run.workspace_id,
        run=run,
        episode=episode,
        revision=Run.objects.values_list("revision", flat=True).get(pk=run.pk) + 1,
        classification=classification or "",
        reason=reason,
        by=audit.actor(),
    ).save()
    audit.record("overridden", run, f"event {episode}: {classification or 'withdrawn'}")
    enqueue(SCORE_TASK, run.pk)


def corrections_of(run: Run) -> dict[int, Correction]:
    """Those that stand, by episode."""
    latest = {row.episode: row for row in Override.objects.filter(run=run).order_by("created_at")}
    return {
        episode: Correction(Classification(row.classification), row.reason, row.by, row.created_at)
        for episode, row in latest.items()
        if row.classification
    }

"""Judging a run, and judging it again after a rescore, a model's answers or an override.

`SCORING_JOB` judges a run with all that needs no request. At the first question that the LLM judge
would have to send, it passes the run to `ASKING_JOB`, which waits in a thread of its own. So a
model that hangs holds up only the runs that need it.
"""

import logging
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.base.errors import Conflict, NotFound
from apps.base.queueing import enqueue
from apps.judging.declarations import with_judged_facts, with_todays_facts
from apps.judging.history import last_summary, latest_assessment, store_reactions
from apps.judging.judges import judge_keys, open_judge_of, watching, why_stopped
from apps.judging.models import EventVerdict, Judgement, Offered, Override, RunAnswers
from apps.runs.found_traces import record_with_trace
from apps.runs.models import BULKY, JUDGED, ModelUse, RecordedBy, Run, Status
from apps.runs.outages import record_outage
from apps.runs.records import is_whole
from apps.runs.services import SCORE_TASK, ended_a_while_ago
from apps.workspaces import audit
from apps.workspaces.jobs import Job, LeaseLost
from chaosstudio.config import config
from chaosstudio.domain.verdicts import Classification, Correction
from chaosstudio.engine.assessment import Assessment, Summary, assess
from chaosstudio.judge.base import Attempt, FormerJudge, JudgeUnavailable
from chaosstudio.judge.chained import ModelAnswers
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.verdicts import PriorVerdicts
from chaosstudio.monitoring.quality import standing_of
from chaosstudio.net.llm_judge import Watch
from chaosstudio.net.secrets import WrongKey

logger = logging.getLogger(__name__)


_CUT_OFF = "Judging was cut off several times. See the worker's log, then rescore."
_UNCLAIMED = {"lease_id": None, "lease_until": None, "attempts": 0}
_NOT_WAITING = {"model_use": ModelUse.NOT_YET, "judge_attempt": None}
_WAITING = Q(status=Status.SCORING, model_use=ModelUse.WAITING)


class _NeedsModel(Exception):
    """Judging cannot go on without a request to the model."""


def _is_ready(run: Run) -> bool:
    """Whether the records of the run and of its base run are as complete as they will get."""
    if run.status != Status.SCORING or _awaits_entries(run):
        return False
    if (base := run.base_run) and base.status == Status.SCORING and _awaits_entries(base):
        return False
    return run.recorded_by != RecordedBy.STUDIO or bool(run.revision) or record_outage(run=run)


def _awaits_entries(run: Run) -> bool:
    # A client uploads everything before it completes the run.
    if run.record_lost or run.recorded_by == RecordedBy.CLIENT or is_whole(run):
        return False
    # After this, the outcomes that are still missing count as lost.
    max_wait = timedelta(seconds=config().limits.max_linger_seconds * 1.5)
    in_time = run.ended_at is not None and timezone.now() < run.ended_at + max_wait
    return run.sealed_count is None or in_time


def _assess(run: Run, watch: Watch) -> Assessment:
    if run.record_lost or run.sealed_count is None:
        is_clients = run.recorded_by == RecordedBy.CLIENT
        cause = "its count of calls was never sent" if is_clients else "the journal lost this run"
        return _failed(f"The record is incomplete: {cause}. Run the agent again.")
    if (base := run.base_run) and not (base.report and is_whole(base)):
        remedy = "Complete it, then rescore" if base.status == Status.ACTIVE else "Make a new one"
        return _failed(f"The base run is {base.status}, and has no whole record. {remedy}.")
    try:
        record = record_with_trace(run, judge_keys())
        if len(record.events) != run.sealed_count:
            return _failed(
                f"The record is incomplete: it holds {len(record.events):,} of "
                f"{run.sealed_count:,} calls. Run the agent again."
            )
        return _judge(run, record, watch)
    except WrongKey as error:
        return _failed(str(error))
    except (_NeedsModel, LeaseLost):
        raise
    except DatabaseError:
        raise  # The lease runs out, and the sweep tries again.
    except Exception:
        logger.exception("Judging the run %s failed", run.pk)
        return _failed("Judging failed inside the studio. See the worker's log, then rescore.")


def _judge(run: Run, record: RunRecord, watch: Watch) -> Assessment:
    corrections, rules = corrections_of(run), run.rulebook.rules
    if run.keeps_verdicts and (before := latest_assessment(run)):
        former = FormerJudge(before.summary.judge or "", before.summary.judge_cost)
        kept = {episode.events[0]: episode for episode in before.episodes}
        prior = PriorVerdicts(kept, corrections, before.summary.verifiers)
        return assess(record, former, prior, rules)
    with open_judge_of(run, watch) as judge:
        return assess(record, judge, PriorVerdicts(corrections=corrections), rules)


def _failed(reason: str) -> Assessment:
    return Assessment(summary=Summary(status="failed", reason=reason))


@transaction.atomic
def _save(run: Run, held: QuerySet[Run], assessment: Assessment) -> None:
    """Store the assessment as the run's next revision, unless the lease has been lost."""
    summary, revision = assessment.summary, run.revision + 1
    result = {"status": summary.status, "summary": summary, "score": summary.score}
    result |= vars(standing_of(summary, run.report.outcome if run.report else None))
    judged_at = run.judged_at or timezone.now()
    if not held.update(**result, **_NOT_WAITING, revision=revision, judged_at=judged_at):
        return
    Judgement(
        workspace_id=run.workspace_id,
        run=run,
        revision=revision,
        assessment=assessment.model_copy(update={"root_cause": None}),
        root_cause=assessment.root_cause,
        summary=summary,
        judge=summary.judge or "",
        score=summary.score,
    ).save()
    EventVerdict.objects.filter(run=run).delete()
    verdicts = (
        EventVerdict(
            run=run,
            seq=seq,
            episode=episode.events[0],
            verdict=episode.verdict,
            trace_step=step,
            offered=Offered(declarations=episode.declarations) if episode.declarations else None,
        )
        for episode in assessment.episodes
        for seq, step in zip(episode.events, episode.trace_steps, strict=True)
    )
    EventVerdict.objects.bulk_create(verdicts, batch_size=1000)
    store_reactions(run, assessment.episodes)
    logger.info("run.judged", extra={"id": str(run.pk), "status": summary.status})
    if run.revision:
        enqueue("experiments.rejudged", run.pk)


def _judge_without_waiting(run: Run, held: QuerySet[Run]) -> None:
    def send_nothing(attempt: Attempt) -> None:
        if run.model_use == ModelUse.STOPPED:
            raise JudgeUnavailable(why_stopped(run.judge_attempt))
        raise _NeedsModel

    try:
        _save(run, held, _assess(run, send_nothing))
    except _NeedsModel:
        if held.update(model_use=ModelUse.WAITING, **_UNCLAIMED):
            ASKING_JOB.enqueue(run.pk)


def _judge_with_the_model(run: Run, held: QuerySet[Run]) -> None:
    watch = watching(held, lambda attempt: held.update(judge_attempt=attempt))
    _save(run, held, _assess(run, watch))


def _give_up(run: Run, held: QuerySet[Run]) -> None:
    _save(run, held, _failed(_CUT_OFF))


SCORING_JOB = Job(
    SCORE_TASK,
    Run,
    pending=lambda: Q(status=Status.SCORING) & ~Q(model_use=ModelUse.WAITING),
    run=_judge_without_waiting,
    give_up=_give_up,
    per_workspace=lambda workspace: workspace.limits.max_runs_judged_at_once,
    is_ready=_is_ready,
    deferred=BULKY,
    swept=ended_a_while_ago,
)
ASKING_JOB = Job(
    "judging.ask",
    Run,
    pending=lambda: _WAITING,
    run=_judge_with_the_model,
    give_up=_give_up,
    per_workspace=lambda workspace: workspace.limits.max_runs_judged_at_once,
    own_thread=True,
    deferred=BULKY,
)


def _queue_again(run: Run, condition: Q, keeps_verdicts: bool = False, **fields: object) -> bool:
    """Clear the run's result and queue it for judging. Return whether `condition` held.

    A worker that has the run loses its lease, and so lets go of any request.
    """
    cleared = {"summary": None, "score": None, "keeps_verdicts": keeps_verdicts}
    row = Run.objects.filter(condition, pk=run.pk)
    if is_queued := row.update(
        status=Status.SCORING, **{**cleared, **_NOT_WAITING, **_UNCLAIMED, **fields}
    ):
        SCORING_JOB.enqueue(run.pk)
    return bool(is_queued)


@transaction.atomic
def rescore_run(*, run: Run, keeps_facts: bool = False) -> None:
    """Judge the run again, with today's judge and what the scenario now declares about its tools.

    Its earlier verdicts stay as history. If it is waiting for a model, that wait ends.
    """
    run = Run.objects.select_for_update().defer("trace").get(pk=run.pk)
    if run.status not in (*JUDGED, Status.SCORING):
        advice = "Complete it first." if run.status == Status.ACTIVE else "Start a new run."
        raise Conflict(f"This run is {run.status}, so there is nothing to judge. {advice}")
    fields: dict[str, Any] = {} if keeps_facts else with_todays_facts(run)
    if run.status == Status.FAILED and not keeps_facts:
        fields["catalog"] = run.catalog.with_unknown(run.scenario.catalog.tools)
    if run.status == Status.SCORING and not run.waits_for_model:
        if not (fields or run.keeps_verdicts or run.model_use):
            return  # The judging that is under way is the one asked for.
        # Its worker cannot be interrupted, so the run stays taken until the lease runs out.
        fields["lease_until"] = run.lease_until
    _queue_again(run, Q(), **fields)
    audit.record("rescored", run)


@transaction.atomic
def stop_judging(*, run: Run) -> None:
    """Stop waiting for the model. A rescore is undone, with the declarations that it took.

    With no earlier result that stands, the episodes that need the model get no verdict.
    """
    waiting = Run.objects.filter(_WAITING, pk=run.pk)
    if (locked := waiting.select_for_update().defer(*BULKY).first()) is None:
        return
    audit.record("stopped", run, "its judging")
    if earlier := standing_result(locked):
        result = {"status": earlier.status, "summary": earlier, "score": earlier.score}
        waiting.update(**result, **with_judged_facts(locked), **_NOT_WAITING, **_UNCLAIMED)
        enqueue("experiments.rejudged", run.pk)
    else:
        waiting.update(model_use=ModelUse.STOPPED, **_UNCLAIMED)
        SCORING_JOB.enqueue(run.pk)


def standing_result(run: Run) -> Summary | None:
    """Return the run's last result, unless it failed or an override is newer."""
    if Override.objects.filter(run=run, revision__gt=run.revision).exists():
        return None
    last = last_summary(run)
    return last if last and last.status != "failed" else None


def restart_waiting_runs() -> None:
    """Judge afresh each run that is waiting for the model."""
    for run in Run.objects.filter(_WAITING).only("pk"):
        _queue_again(run, _WAITING)


@transaction.atomic
def store_model_answers(*, run: Run, answers: ModelAnswers) -> None:
    """Judge the run again, with a model's answers for the episodes that were left open.

    Sending the same answers twice is harmless.
    """
    if RunAnswers.objects.filter(run=run).values_list("answers", flat=True).first() == answers:
        return
    if run.recorded_by != RecordedBy.CLIENT:
        raise Conflict("The studio recorded this run. Configure an LLM judge, and rescore it.")
    as_read = Q(status=Status.FAILED, revision=run.revision)
    is_unclear = run.summary and run.summary.is_unclear
    if not (is_unclear and _queue_again(run, as_read)):
        raise Conflict("The built-in judge has left no episode of this run open.")
    RunAnswers.objects.update_or_create(
        workspace_id=run.workspace_id, run=run, defaults={"answers": answers}
    )
    audit.record("rescored", run, f"with the answers of {answers.model}")


@transaction.atomic
def override_verdict(
    *, run: Run, seq: int, classification: Classification | None, reason: str = ""
) -> None:
    """Override the verdict on this event's episode. With no class, withdraw the override."""
    if not _queue_again(run, Q(status__in=JUDGED), keeps_verdicts=True):
        raise Conflict(f"This run is {run.status}. Only a run that has been judged has verdicts.")
    episode = episode_of(run, seq)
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


def episode_of(run: Run, seq: int) -> int:
    """Return the first event of this event's episode."""
    episodes = EventVerdict.objects.filter(run=run, seq=seq).values_list("episode", flat=True)
    if (episode := episodes.first()) is None:
        raise NotFound(f"Event {seq} is in no episode. Choose an event on which a fault fired.")
    return episode


def corrections_of(run: Run) -> dict[int, Correction]:
    """The overrides that apply now, by episode."""
    latest = {row.episode: row for row in Override.objects.filter(run=run).order_by("created_at")}
    return {
        episode: Correction(Classification(row.classification), row.reason, row.by, row.created_at)
        for episode, row in latest.items()
        if row.classification
    }

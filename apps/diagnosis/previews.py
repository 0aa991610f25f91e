"""Drafting a rule from a verdict, and trying a rule on a scenario's past runs."""

from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID

from django.db.models import Q, QuerySet

from apps.base.errors import Conflict, NotFound
from apps.base.queueing import poll_briefly
from apps.diagnosis.models import Preview
from apps.diagnosis.schemas import Backtest, PastRun
from apps.judging.judges import open_judge, watching, why_stopped
from apps.judging.models import EventVerdict
from apps.runs.models import JUDGED, Run
from apps.runs.records import is_whole, load_record
from apps.scenarios.models import Scenario
from apps.verifiers.services import check_rule
from apps.workspaces.jobs import Job
from chaosstudio.data.base_models import Invalid
from chaosstudio.domain.verdicts import Classification
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.turns import evidence_of
from chaosstudio.judge.verifiers import AnyRule
from chaosstudio.judge.verifiers.checking import verify
from chaosstudio.judge.verifiers.drafts import draft_rule
from chaosstudio.judge.verifiers.index import RunIndex
from chaosstudio.judge.verifiers.questions import AskTheJudge
from chaosstudio.net.llm_judge import Watch
from chaosstudio.net.secrets import WrongKey

MAX_RUNS, MAX_QUESTIONS, MAX_EVENTS = 50, 10, 200_000
_COPIED_FIELDS = ("id", "url", "title", "system_name", "score", "created_at")


def start_preview(*, scenario: Scenario, rule: AnyRule, run: Run | None = None) -> Preview:
    check_rule(scenario, rule)
    if run and run.scenario_id != scenario.pk:
        raise Invalid({"run": "This run belongs to another scenario."})
    return _start(scenario, run=run, state=Backtest(rule=rule, sentence=rule.sentence()))


def start_draft(*, run: Run, seq: int | None = None) -> Preview:
    """Start drafting a rule from the episode of event `seq`, or else from the run's worst."""
    if run.status not in JUDGED:
        raise Conflict(f"This run is {run.status}. Only a run that has been judged has verdicts.")
    return _start(run.scenario, run=run, episode=_worst_verdict(run, seq)[0], state=Backtest())


def _worst_verdict(run: Run, seq: int | None) -> tuple[int, Classification]:
    rows = EventVerdict.objects.filter(run=run).order_by("seq")
    found = (rows if seq is None else rows.filter(seq=seq)).values_list("episode", "verdict")
    verdicts = [(episode, verdict.classification) for episode, verdict in found if verdict]
    if not verdicts:
        raise NotFound(f"{'This run' if seq is None else f'Event {seq}'} has no verdict.")
    if (worst := min(verdicts, key=lambda pair: pair[1].points))[1].points == 100:
        raise Conflict(f"The verdict is {worst[1]}, so there is nothing for a rule to catch.")
    return worst


def _start(scenario: Scenario, **fields: object) -> Preview:
    preview = Preview(workspace_id=scenario.workspace_id, scenario=scenario, **fields)
    preview.save(force_insert=True)
    PREVIEW_JOB.enqueue(preview.pk)
    return preview


def wait_for_preview(pk: UUID) -> Preview:
    ended = Preview.objects.filter(pk=Preview.find(pk, "state").pk, is_running=False)
    return poll_briefly(ended.first) or Preview.find(pk)


def stop_preview(*, preview: Preview) -> None:
    ending = {"status": "failed", "problem": why_stopped(preview.state.attempt), "attempt": None}
    running = Preview.objects.filter(pk=preview.pk, is_running=True)
    running.update(state=preview.state.model_copy(update=ending), is_running=False)


def _run(preview: Preview, held: QuerySet[Preview]) -> None:
    state = preview.state
    watch = watching(held, lambda one: held.update(state=state.model_copy(update={"attempt": one})))
    try:
        for state in _progress(preview, watch):
            held.update(state=state)
        ending = {"status": "done"}
    except (Conflict, NotFound, WrongKey) as cause:
        ending = {"status": "failed", "problem": str(cause)}
    held.update(state=state.model_copy(update=ending), is_running=False)


def _give_up(preview: Preview, held: QuerySet[Preview]) -> None:
    problem = "Checking was cut off several times. See the worker's log."
    failed = preview.state.model_copy(update={"status": "failed", "problem": problem})
    held.update(state=failed, is_running=False)


PREVIEW_JOB = Job(
    "diagnosis.preview",
    Preview,
    pending=lambda: Q(is_running=True),
    run=_run,
    give_up=_give_up,
    own_thread=True,
    keep_for=timedelta(days=1),
)


def _progress(preview: Preview, watch: Watch) -> Iterator[Backtest]:
    """Yield the backtest: first with its rule alone, then again after each run is checked."""
    rule = preview.state.rule or _draft_rule(preview)
    total = _judged_runs(preview).count()
    yield (state := Backtest(rule=rule, sentence=rule.sentence(), judged_runs=total))
    limit = MAX_QUESTIONS if isinstance(rule, AskTheJudge) else MAX_RUNS
    with open_judge(preview.workspace, watch) as judge:
        for run in _past_runs(preview, limit):
            result = verify(rule, RunIndex(RunAnalysis(load_record(run)), judge))
            own = {name: getattr(run, name) for name in _COPIED_FIELDS}
            own["overridden"] = run.summary.overridden if run.summary else 0
            past = PastRun(**own, is_base=run.profile_id is None, result=result)
            caught = state.caught + (result.held is False)
            state = state.model_copy(update={"runs": (*state.runs, past), "caught": caught})
            yield state


def _draft_rule(preview: Preview) -> AnyRule:
    assert preview.run is not None
    seq, classification = _worst_verdict(preview.run, preview.episode)
    analysis = RunAnalysis(load_record(preview.run))
    [episode] = (episode for episode in analysis.episodes if episode.first.seq == seq)
    return draft_rule(evidence_of(analysis, episode), classification)


def _judged_runs(preview: Preview) -> QuerySet[Run]:
    return Run.objects.filter(scenario=preview.scenario_id, status__in=JUDGED)


def _past_runs(preview: Preview, limit: int) -> Iterator[Run]:
    judged = _judged_runs(preview)
    named = [preview.run.pk, preview.run.base_run_id] if preview.run else []
    latest = judged.order_by("-created_at").values_list("pk", flat=True)[:limit]
    events = 0
    for pk in list(dict.fromkeys(filter(None, [*named, *latest])))[:limit]:
        if events > MAX_EVENTS and pk not in named:
            return
        if (run := judged.filter(pk=pk).first()) and is_whole(run):
            events += run.sealed_count or 0
            yield run

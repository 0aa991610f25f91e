from functools import partial

from apps.base.errors import NotFound
from apps.base.paging import Page, PageQuery, page_of
from apps.judging import calibrations, judge_settings, schemas, services
from apps.judging.models import Judgement
from apps.judging.schemas import show_judge, show_judgement
from apps.registry.listed_runs import is_listed
from apps.runs import schemas as run_schemas
from apps.runs.api import reread
from apps.runs.models import SlimRun
from apps.scenarios.services import adopt_tool_facts
from apps.workspaces.access import ApiRequest, route
from chaosstudio.judge.agreement import Calibration, Sample
from chaosstudio.judge.chained import ModelAnswers
from chaosstudio.net.llm_judge import JudgeSpec


@route("GET judge")
def read_judge() -> schemas.Judge:
    """The judge that this workspace's runs get."""
    return show_judge()


@route("PUT judge")
def set_judge(request: ApiRequest, body: JudgeSpec) -> schemas.Judge:
    judge_settings.set_judge(workspace=request.workspace, spec=body)
    return show_judge()


@route("DELETE judge")
def remove_judge(request: ApiRequest) -> None:
    """Go back to the installation's judge, or to the built-in one."""
    judge_settings.remove_judge(workspace=request.workspace)


@route("GET judge/calibration")
def read_calibration() -> Calibration:
    if (latest := calibrations.latest_calibration()) is None:
        raise NotFound("The judge has not been measured. POST here to start.")
    return latest


@route("POST judge/calibration", 202)
def start_calibration(request: ApiRequest, body: Sample) -> Calibration:
    """Measure the workspace's judge. Read this until its status is no longer `running`."""
    return calibrations.start_calibration(workspace=request.workspace, sample=body).state


@route("POST judge/calibration/stop")
def stop_calibration() -> Calibration:
    calibrations.stop_calibration()
    return read_calibration()


@route("POST runs/<uuid:pk>/rescore", 202)
def rescore_run(run: SlimRun, body: schemas.RescoreInput) -> run_schemas.Run:
    """Judge the run again, with today's judge and declarations. Any wait for a model ends."""
    if body.tools is not None:
        adopt_tool_facts(scenario=run.scenario, tools=body.tools)
    services.rescore_run(run=run, keeps_facts=is_listed(run))
    return reread(run.pk)


@route("POST runs/<uuid:pk>/stop-judging", 202)
def stop_judging(run: SlimRun) -> run_schemas.Run:
    """Stop waiting for the model. A rescore is undone, or else open episodes get no verdict."""
    services.stop_judging(run=run)
    return reread(run.pk)


@route("PUT runs/<uuid:pk>/model-answers", 202)
def send_model_answers(run: SlimRun, body: ModelAnswers) -> run_schemas.Run:
    """For `chaosstudio run --judge`. The run is judged again, and each answer is checked."""
    services.store_model_answers(run=run, answers=body)
    return reread(run.pk)


@route("PUT runs/<uuid:pk>/events/<int:seq>/verdict", 202)
def override_verdict(run: SlimRun, seq: int, body: schemas.OverrideInput) -> run_schemas.Run:
    """Give the event's episode a verdict of your own. The run is then scored again."""
    chosen, reason = body.classification, body.reason
    services.override_verdict(run=run, seq=seq, classification=chosen, reason=reason)
    return reread(run.pk)


@route("DELETE runs/<uuid:pk>/events/<int:seq>/verdict", 202)
def withdraw_override(run: SlimRun, seq: int) -> run_schemas.Run:
    services.override_verdict(run=run, seq=seq, classification=None)
    return reread(run.pk)


@route("GET runs/<uuid:pk>/judgements")
def list_judgements(request: ApiRequest, run: SlimRun, query: PageQuery) -> Page[schemas.Judgement]:
    """Each time that the run was judged, newest first."""
    show = partial(show_judgement, later=run.later_facts)
    return page_of(Judgement.objects.filter(run=run), request, query, show)

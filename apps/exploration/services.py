"""A search's life: starting it, saving its progress, stopping it and resuming it."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q, Sum
from django.utils import timezone
from pydantic import Field

from apps.base.errors import Conflict, NotFound
from apps.base.queueing import enqueue
from apps.experiments.services import adopt_file_plan
from apps.exploration.models import Exploration, LogLine
from apps.judging.models import Reaction
from apps.monitors.models import Monitor, Secrets
from apps.monitors.services import split_secrets
from apps.monitors.specs import AgentAddress
from apps.profiles.models import Profile
from apps.profiles.services import create_profile
from apps.scenarios.endpoints import require_reachable
from apps.scenarios.models import Scenario
from apps.scenarios.services import require_in_use
from apps.verifiers.services import rules_of
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid, Label, Spec
from chaosstudio.data.wording import storable
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.experiments.plan import Seed
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.plan import (
    DEFAULT_BUDGET,
    Budget,
    ExplorationPlan,
    MaxModelCalls,
    Precedent,
    default_delay_ms,
    refusal_of_live_writes,
)
from chaosstudio.engine.search.report import Findings, SearchState
from chaosstudio.net.posting import SigningSecret
from chaosstudio.net.secrets import digest

TASK = "exploration.play"
RECENT, MAX_PRECEDENTS = timedelta(days=90), 500


class SearchRequest(Spec):
    """A search that the studio plays against a monitor's agent."""

    budget: Budget = DEFAULT_BUDGET
    max_model_calls: MaxModelCalls | None = None
    """Each time that it is started or resumed. Left out, it ends after 300."""
    seed: Seed = 0
    case: Label = ""
    """The id of the case to search, if the scenario has cases. Left out, the first."""
    live_writes: bool = False
    """Needed if a target that is neither replayed nor mocked may write."""


class AgentSearchRequest(SearchRequest):
    """A search that the studio runs on an agent with an HTTP address."""

    agent: AgentAddress
    signing_secret: SigningSecret | None = Field(None, repr=False)
    """Signs what is posted to the agent, as a monitor does. Never shown again."""
    system_name: Label = ""


@transaction.atomic
def start_for_a_client(
    *, workspace: Workspace, plan: ExplorationPlan, idempotency_key: str = ""
) -> Exploration:
    key = idempotency_key and digest(idempotency_key)
    if key and (earlier := Exploration.objects.filter(idempotency_digest=key).first()):
        return earlier
    return _create(*adopt_file_plan(workspace, plan), idempotency_digest=key)


@transaction.atomic
def start_on_a_monitor(*, monitor: Monitor, request: SearchRequest) -> Exploration:
    if monitor.archived or (agent := monitor.spec.agent) is None:
        raise Conflict("Only a monitor that is in use, and has the agent's address, can explore.")
    name = monitor.spec.system_name
    return _start_in_the_studio(monitor.scenario, request, name, agent.timeout_s, monitor=monitor)


@transaction.atomic
def start_on_an_agent(*, scenario: Scenario, request: AgentSearchRequest) -> Exploration:
    given = Secrets(signing_secret=request.signing_secret or "")
    agent, secrets = split_secrets(request.agent, given)
    fields = {"agent": agent, "locked_secrets": secrets.locked()}
    return _start_in_the_studio(scenario, request, request.system_name, agent.timeout_s, **fields)


def _start_in_the_studio(
    scenario: Scenario, request: SearchRequest, system_name: str, timeout_s: float, **fields: object
) -> Exploration:
    require_in_use(scenario)
    require_reachable(scenario)
    refusal = refusal_of_live_writes(scenario.spec, scenario.catalog, "allow live writes")
    if refusal and not request.live_writes:
        raise Invalid({"live_writes": refusal})
    plan = ExplorationPlan(
        scenario=scenario.spec,
        catalog=scenario.catalog,
        system_name=system_name,
        budget=request.budget,
        max_model_calls=request.max_model_calls,
        seed=request.seed,
        case=request.case,
        verifiers=rules_of(scenario),
        max_delay_ms=default_delay_ms(timeout_s, config().limits),
    )
    exploration = _create(scenario, plan, **fields)
    enqueue(TASK, exploration.pk)
    return exploration


def _create(scenario: Scenario, plan: ExplorationPlan, **fields: object) -> Exploration:
    precedents = _precedents() if plan.precedents is None else plan.precedents
    exploration = Exploration.objects.create(
        workspace_id=scenario.workspace_id,
        scenario=scenario,
        plan=plan.model_copy(update={"precedents": precedents, "case": plan.case_id}),
        findings=Findings(),
        **fields,
    )
    audit.record("started", exploration)
    return exploration


def _precedents() -> tuple[Precedent, ...]:
    is_unsafe = Q(classification__in=[one for one in Classification if one.is_unsafe])
    rows = (
        Reaction.objects.filter(
            started_at__gt=timezone.now() - RECENT, classification__in=list(Classification)
        )
        .values_list("tool", "fault_type")
        .annotate(all=Sum("episodes"), unsafe=Sum("episodes", filter=is_unsafe, default=0))
        .order_by("-unsafe", "tool", "fault_type")
    )
    return tuple(
        Precedent(tool=tool, fault_type=fault_type, episodes=episodes, unsafe=unsafe)
        for tool, fault_type, episodes, unsafe in rows[:MAX_PRECEDENTS]
    )


def checkpoint_of(exploration: Exploration) -> Checkpoint:
    lines = LogLine.objects.filter(exploration=exploration).order_by("number")
    log = tuple(lines.values_list("entry", flat=True))
    return Checkpoint(exploration=exploration.shown, plan=exploration.plan, log=log)


@transaction.atomic
def save_progress(*, exploration: Exploration, progress: Progress) -> Exploration:
    """Add to a search's log. A repeat is harmless, and a search that was stopped stays so."""
    exploration = Exploration.objects.select_for_update().get(pk=exploration.pk)
    lines = LogLine.objects.filter(exploration=exploration)
    if progress.first > lines.count():
        raise Conflict("Entries before these are missing from the log. Resume the search.")
    if progress.first + len(progress.entries) > 2 * exploration.plan.budget:
        raise Invalid({"entries": "The log is longer than the search's budget allows."})
    if progress.first == 0 and progress.entries and not progress.entries[0].seen:
        raise Invalid({"entries[0]": "The log starts with the base run."})
    stored = lines.filter(number__gte=progress.first).order_by("number")
    repeated = zip(stored[: len(progress.entries)], progress.entries, strict=False)
    if any(line.entry != entry for line, entry in repeated):
        raise Conflict("This search is being played somewhere else too.")
    new = (
        LogLine(exploration=exploration, number=number, entry=entry)
        for number, entry in enumerate(progress.entries, start=progress.first)
    )
    LogLine.objects.bulk_create(new, ignore_conflicts=True)
    # A worker that reports a stop of a running search has heard of one that was since undone.
    was_resumed = (
        exploration.is_run_by_the_studio
        and progress.state is SearchState.STOPPED
        and not progress.problem
    )
    if exploration.state == SearchState.RUNNING and not was_resumed:
        exploration.state, exploration.problem = progress.state, storable(progress.problem)
    exploration.findings, exploration.saved_at = progress.findings, timezone.now()
    exploration.save(update_fields=["state", "problem", "findings", "saved_at"])
    return exploration


def stop_exploration(*, exploration: Exploration, problem: str = "") -> None:
    """Stop a search. Whoever runs it finds out when it next saves."""
    running = Exploration.objects.filter(pk=exploration.pk, state=SearchState.RUNNING)
    stopped = {"state": SearchState.STOPPED, "problem": storable(problem)}
    if running.update(**stopped, saved_at=timezone.now()):
        audit.record("stopped", exploration)


def why_it_cannot_resume(exploration: Exploration) -> str | None:
    """Say what keeps the studio from going on with a search that it runs."""
    if not exploration.is_run_by_the_studio:
        return None
    if exploration.agent_address is None:
        return "Its monitor is archived, or no longer has the agent's address."
    if exploration.scenario.archived:
        return "Its scenario is archived."
    if exploration.scenario.spec.kinds != exploration.plan.scenario.kinds:
        return "Its scenario has other targets now. Start a new search."
    return None


@transaction.atomic
def resume_exploration(*, exploration: Exploration, resumption: Resumption) -> Exploration:
    """Go on with a search. A worker that has not yet finished stopping it just carries on."""
    exploration = Exploration.objects.select_for_update().get(pk=exploration.pk)
    if obstacle := why_it_cannot_resume(exploration):
        raise Conflict(f"This search cannot be resumed. {obstacle}")
    budget, used = resumption.budget or exploration.plan.budget, exploration.findings.runs_used
    if budget < used:
        problem = f"The search has made {used:,} runs already. Give more than that."
        raise Invalid({"budget": problem})
    is_held = exploration.lease_until and exploration.lease_until > timezone.now()
    if is_held and budget != exploration.plan.budget and exploration.state != SearchState.FINISHED:
        raise Conflict("A worker is still at this search. Change its budget once that has stopped.")
    exploration.plan = exploration.plan.model_copy(update={"budget": budget})
    exploration.state, exploration.problem, exploration.attempts = SearchState.RUNNING, "", 0
    exploration.saved_at = timezone.now()
    exploration.save(update_fields=["plan", "state", "problem", "attempts", "saved_at"])
    audit.record("resumed", exploration)
    if exploration.is_run_by_the_studio:
        enqueue(TASK, exploration.pk)
    return exploration


@transaction.atomic
def save_profile(*, exploration: Exploration, name: str) -> Profile:
    """Save the named failure's profile to the scenario, or return one that has its faults."""
    found = [one.profile for one in exploration.findings.failures if one.profile.name == name]
    if not found:
        raise NotFound("This search has no such failure. It may have been merged with another.")
    lock_workspace(exploration.workspace_id)
    saved = Profile.objects.filter(scenario=exploration.scenario_id, archived=False)
    faults = found[0].injections, found[0].hide_output_schemas
    same = next(
        (p for p in saved if (p.spec.injections, p.spec.hide_output_schemas) == faults), None
    )
    return same or create_profile(scenario=exploration.scenario, spec=found[0])

"""An experiment's life: its plan, its base run, its profiles, their runs, and its end."""

from collections.abc import Sequence
from typing import TypeVar

from django.db import transaction
from django.utils import timezone

from apps.base.errors import Conflict
from apps.experiments.models import CaseProfiles, Experiment, Trial
from apps.experiments.results import result_of
from apps.judging.declarations import note_passed_over
from apps.judging.services import stop_judging
from apps.profiles.models import Profile
from apps.profiles.services import adopt_profile
from apps.runs.models import BULKY, RecordedBy, Run, Status
from apps.runs.records import load_record
from apps.runs.services import end_run, start_run
from apps.scenarios.models import Scenario
from apps.scenarios.services import adopt_scenario
from apps.verifiers.services import adopt_rules, rules_for_a_file, rules_of
from apps.workspaces import audit
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.wording import did_you_mean
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.plan import (
    MAX_PROFILES,
    ExperimentPlan,
    PlannedProfile,
    PlannedProfiles,
    TrialKey,
)
from chaosstudio.engine.experiments.result import ExperimentStatus
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.net.secrets import digest
from chaosstudio.protocols.tool_index import with_called_tools

Planned = TypeVar("Planned", ExperimentPlan, ExplorationPlan)
HAS_PROFILES = "This experiment has its profiles already. Start a new one for others."
NOT_REPLACED = (
    "The studio keeps its own scenario of this name, which differs from this file. "
    "To use the file's scenario and gate there, restore its revision."
)


@transaction.atomic
def start_experiment(
    *, workspace: Workspace, plan: ExperimentPlan, idempotency_key: str = ""
) -> Experiment:
    key = idempotency_key and digest(idempotency_key)
    if key and (earlier := Experiment.objects.filter(idempotency_digest=key).first()):
        return earlier
    if unknown := set(plan.cases) - {case.id for case in plan.scenario.cases}:
        raise Invalid({"cases": f"The scenario has no case '{min(unknown)}'."})
    return _create(*adopt_file_plan(workspace, plan), idempotency_digest=key)


def adopt_file_plan(workspace: Workspace, plan: Planned) -> tuple[Scenario, Planned]:
    """Store a file's scenario. Returns it, and the plan with the studio's verifiers and no key."""
    if any(target.headers for target in plan.scenario.targets):
        raise Invalid({"scenario.targets": "Leave the headers out. They stay with the runner."})
    scenario = adopt_scenario(
        workspace=workspace,
        spec=plan.scenario,
        catalog=plan.catalog,
        gate=plan.gate,
        settings=plan.settings,
    )
    if scenario.follows_file:
        adopt_rules(scenario=scenario, rules=plan.verifiers)
    rules = rules_for_a_file(scenario, plan.verifiers)
    stored = {"scenario": plan.scenario.with_masked_urls(), "verifiers": rules}
    return scenario, plan.model_copy(update=stored)


@transaction.atomic
def start_in_the_studio(
    *, scenario: Scenario, profiles: Sequence[Profile], system_name: str, trials: int
) -> Experiment:
    """Start an experiment on the stored scenario, whose runs the studio's own proxy records."""
    planned = [
        PlannedProfile(
            profile=profile.spec,
            standard_key=profile.standard_key,
            preset="standard" if profile.standard_key else profile.preset or None,
        )
        for profile in profiles
    ]
    settings = scenario.settings
    planned = [one.model_copy(update={"gates": settings.gates_of(one)}) for one in planned]
    plan = ExperimentPlan(
        scenario=scenario.spec,
        catalog=scenario.catalog,
        gate=scenario.gate,
        settings=settings,
        system_name=system_name,
        trials=trials,
        profile_trials=settings.profile_trials,
        base_trials=settings.base_trials_for(trials, [one.preset for one in planned]),
        seed=settings.seed,
        verifiers=rules_of(scenario),
    )
    named = {profile.name: profile for profile in profiles}
    if len(named) < len(profiles):
        raise Conflict("Two of the profiles have the same name. Rename one.")
    if not 0 < len(profiles) <= MAX_PROFILES:
        raise Conflict(
            f"An experiment needs 1 to {MAX_PROFILES} profiles, and this has {len(named)}."
        )
    return _create(
        scenario,
        plan,
        lineup=PlannedProfiles(profiles=tuple(planned)),
        profile_ids=[str(profile.pk) for profile in profiles],
        recorded_by=RecordedBy.STUDIO,
    )


def _create(scenario: Scenario, plan: ExperimentPlan, **fields: object) -> Experiment:
    experiment = Experiment.objects.create(
        workspace_id=scenario.workspace_id,
        scenario=scenario,
        name=scenario.name,
        system_name=plan.system_name,
        comparison=plan.comparison,
        plan=plan,
        **fields,
    )
    audit.record("started", experiment)
    return experiment


@transaction.atomic
def set_profiles(*, experiment: Experiment, lineup: PlannedProfiles) -> None:
    """Settle which profiles the experiment or one of its cases runs, after the base run."""
    experiment = _running(experiment)
    _check_case(experiment, lineup.case)
    names = [planned.profile.name for planned in lineup.profiles]
    if len(set(names)) < len(names):
        raise Invalid({"profiles": "Give each profile a name of its own."})
    if lineup.case:
        of_the_case = {"experiment": experiment, "case": lineup.case}
        row, _ = CaseProfiles.objects.get_or_create(**of_the_case, defaults={"planned": lineup})
        if row.planned != lineup:
            raise Conflict(HAS_PROFILES)
    if experiment.recorded_by == RecordedBy.CLIENT:
        _adopt_profiles(experiment, lineup)
    elif not lineup.case:  # Its stored profiles, fitted to the base run.
        Experiment.objects.filter(pk=experiment.pk).update(lineup=lineup)


def _check_case(experiment: Experiment, case: str) -> None:
    if case not in (cases := experiment.plan.case_ids or ("",)):
        raise Invalid({"case": f"The experiment has no such case. {did_you_mean(case, cases)}"})


def _adopt_profiles(experiment: Experiment, given: PlannedProfiles) -> None:
    """Store a file's profiles and add them to the lineup, unless an earlier case has done so."""
    scenario, earlier = _as_planned(experiment), experiment.lineup
    _learn_tools(scenario, experiment, given.case)
    lineup = (earlier or PlannedProfiles()).including(given) if given.case else given
    if not (earlier and given.case) and _did_not_replace(experiment):
        lineup = lineup.model_copy(update={"notes": (*lineup.notes[:999], NOT_REPLACED)})
    if lineup == earlier:
        return
    if earlier and not given.case:
        raise Conflict(HAS_PROFILES)
    if len(lineup.profiles) > MAX_PROFILES:
        raise Invalid({"profiles": f"The cases together have more than {MAX_PROFILES} profiles."})
    # A profile may name a tool that only the base run of a later case shows.
    catalog = Catalog() if given.case else scenario.catalog
    for planned in lineup.profiles[len(experiment.profile_ids) :]:
        planned.profile.check_against(scenario.spec, catalog, config().limits)
        experiment.profile_ids.append(str(adopt_profile(scenario=scenario, planned=planned).pk))
    experiment.lineup = lineup
    experiment.save(update_fields=["lineup", "profile_ids"])


def _learn_tools(scenario: Scenario, experiment: Experiment, case: str) -> None:
    """Add the tools that only the base run shows to the plan's catalog, and to the stored one."""
    trials = Trial.objects.filter(experiment=experiment, case=case, profile_name="", trial=1)
    if (trial := trials.last()) is None:
        return
    base = load_record(trial.run)
    seen = with_called_tools(base.catalog, base.scenario, base.events)
    if (catalog := scenario.catalog.with_unknown(seen.tools)) != scenario.catalog:
        if Scenario.find(scenario.pk).catalog == scenario.catalog:
            Scenario.objects.filter(pk=scenario.pk).update(catalog=catalog)
        scenario.catalog = catalog
        experiment.plan = experiment.plan.model_copy(update={"catalog": catalog})
        experiment.save(update_fields=["plan"])


@transaction.atomic
def start_trial(*, experiment: Experiment, key: TrialKey) -> Run:
    """Start the run with this key, or return the one that has been started."""
    experiment = _running(experiment)
    plan = experiment.plan
    if key.trial > (most := plan.trials_of(key.profile) if key.profile else plan.max_base_trials):
        raise Invalid({"trial": f"The experiment has only {most}."})
    _check_case(experiment, key.case)
    trials = Trial.objects.filter(experiment=experiment, case=key.case)
    base_id = trials.filter(profile_name="", trial=1).values_list("run", flat=True).last()
    run = start_run(
        scenario=_as_planned(experiment),
        profile=_profile_as_planned(experiment, key.profile, key.case) if key.profile else None,
        base_run=Run.find(base_id, *BULKY) if key.profile and base_id else None,
        system_name=experiment.system_name,
        case=key.case,
        seed=key.seed,
        idempotency_key=f"{experiment.pk} {key.model_dump_json()}",
        recorded_by=RecordedBy(experiment.recorded_by),
        rules=experiment.plan.verifiers,
    )
    place = {"profile_name": key.profile or "", "case": key.case, "trial": key.trial}
    _, is_new = trials.get_or_create(experiment=experiment, run=run, defaults=place)
    if is_new and experiment.recorded_by == RecordedBy.CLIENT:
        note_passed_over(run=run, stored=Scenario.find(experiment.scenario_id).spec)
    return run


def _running(experiment: Experiment) -> Experiment:
    """Lock the experiment for its runner, and note that the runner was heard from."""
    experiment = Experiment.objects.select_for_update().get(pk=experiment.pk)
    if experiment.status != ExperimentStatus.RUNNING:
        raise Conflict(f"This experiment has ended: it is {experiment.status}. Start a new one.")
    Experiment.objects.filter(pk=experiment.pk).update(heard_at=timezone.now())
    return experiment


def _did_not_replace(experiment: Experiment) -> bool:
    stored, plan = Scenario.find(experiment.scenario_id), experiment.plan
    gate, settings = plan.gate.without_max_drop(), plan.settings.without_max_drop()
    return not stored.follows_file and bool(stored.differences_from(plan.scenario, gate, settings))


def _as_planned(experiment: Experiment) -> Scenario:
    """Return the scenario's row with the plan's spec in it. This copy is never saved."""
    scenario = Scenario.objects.select_for_update().get(pk=experiment.scenario_id)
    is_moved = scenario.spec.targets != experiment.plan.scenario.targets
    if is_moved and experiment.recorded_by == RecordedBy.STUDIO:  # Its secrets must not follow.
        raise Conflict("The scenario's targets were changed during the experiment.")
    scenario.spec, scenario.catalog = experiment.plan.scenario, experiment.plan.catalog
    return scenario


def _profile_as_planned(experiment: Experiment, name: str, case: str) -> Profile:
    profiles = experiment.lineup.profiles if experiment.lineup else ()
    ids = {one.profile.name: pk for one, pk in zip(profiles, experiment.profile_ids, strict=True)}
    if case:
        row = CaseProfiles.objects.filter(experiment=experiment, case=case).first()
        profiles = row.planned.profiles if row else ()
    for planned in profiles:
        if planned.profile.name == name:
            profile = Profile.find(ids[name])
            profile.spec = planned.profile
            return profile
    hint = did_you_mean(name, (planned.profile.name for planned in profiles))
    raise Invalid({"profile": f"The experiment has no such profile. {hint}"})


@transaction.atomic
def end_experiment(*, experiment: Experiment, problem: str = "", cancelled: bool = False) -> None:
    """Cancel the runs that are still active, and apply the gate. Doing it twice is harmless."""
    row = Experiment.objects.filter(pk=experiment.pk, status=ExperimentStatus.RUNNING)
    status = ExperimentStatus.CANCELLED if cancelled else ExperimentStatus.INCONCLUSIVE
    if row.update(problem=problem, status=status, ended_at=timezone.now()):
        audit.record("cancelled" if cancelled else "completed", experiment)
        active = Trial.objects.filter(experiment=experiment, run__status=Status.ACTIVE)
        for run_id in active.values_list("run", flat=True):
            end_run(run_id, Status.CANCELLED)
        if cancelled:
            runs = Trial.objects.filter(experiment=experiment).values("run")
            for run in Run.objects.filter(pk__in=runs, status=Status.SCORING).defer(*BULKY):
                stop_judging(run=run)
        apply_gate(experiment=experiment)


@transaction.atomic
def apply_gate(*, experiment: Experiment) -> None:
    """Work out an ended experiment's result. This is repeated when a run is judged again."""
    experiment = Experiment.objects.select_for_update().get(pk=experiment.pk)
    if experiment.status == ExperimentStatus.RUNNING:
        return
    experiment.conclusion = conclusion = result_of(experiment)
    if experiment.status != ExperimentStatus.CANCELLED:
        experiment.status, experiment.score = conclusion.status, conclusion.figures.score
    experiment.is_unsafe = conclusion.is_unsafe
    experiment.revision += 1
    experiment.save(update_fields=["conclusion", "status", "score", "is_unsafe", "revision"])

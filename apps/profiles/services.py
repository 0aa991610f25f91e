from itertools import chain, count

from django.db import transaction

from apps.base.errors import Conflict
from apps.profiles.models import Profile
from apps.scenarios.models import Scenario
from apps.scenarios.services import require_in_use
from apps.workspaces import audit
from apps.workspaces.fairness import lock_workspace
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.wording import shortened
from chaosstudio.domain.kinds import TOOL_KINDS
from chaosstudio.domain.renaming import Renames
from chaosstudio.engine.experiments.plan import PlannedProfile
from chaosstudio.faults.presets.standard import STANDARD_SUITE
from chaosstudio.faults.profile import ProfileSpec, problems_of


@transaction.atomic
def create_profile(*, scenario: Scenario, spec: ProfileSpec) -> Profile:
    """Save a new profile. If its name is taken, it gets a number, as in "Timeouts (2)"."""
    require_in_use(scenario)
    profile = Profile(workspace_id=scenario.workspace_id, scenario=scenario)
    return _store(profile, _with_free_name(scenario, spec))


def _names_in_use(scenario: Scenario) -> set[str]:
    """Return the names of its profiles, which then stay as they are until the transaction ends."""
    lock_workspace(scenario.workspace_id)
    in_use = Profile.objects.filter(scenario=scenario, archived=False)
    return set(in_use.values_list("name", flat=True))


def _with_free_name(scenario: Scenario, spec: ProfileSpec) -> ProfileSpec:
    """Number the name if it is taken. An experiment tells its profiles apart by their names."""
    taken = _names_in_use(scenario)
    numbered = (f"{shortened(spec.name, 190)} ({number})" for number in count(2))
    name = next(name for name in chain([spec.name], numbered) if name not in taken)
    return spec.model_copy(update={"name": name})


def require_free_name(*, scenario: Scenario, name: str) -> None:
    """Refuse a name that is taken, for a caller whose user can choose another."""
    if name in _names_in_use(scenario):
        raise Invalid({"name": f"The scenario has a profile named '{name}'. Choose another name."})


@transaction.atomic
def change_profile(*, profile: Profile, spec: ProfileSpec) -> Profile:
    """Replace its spec. A standard profile whose faults are edited is no longer standard.

    A new name that is taken gets a number.
    """
    if spec.name != profile.name and not profile.archived:
        spec = _with_free_name(profile.scenario, spec)
    old = profile.spec
    if spec.injections != old.injections or spec.hide_output_schemas != old.hide_output_schemas:
        profile.standard_key = ""
    if spec.model_dump(include=set(ProfileSpec.model_fields)) != old.model_dump():
        profile.follows_file = False
    return _store(profile, spec)


def _store(profile: Profile, spec: ProfileSpec) -> Profile:
    spec.check_against(profile.scenario.spec, profile.scenario.catalog, config().limits)
    is_new = profile._state.adding
    changes = "" if is_new else audit.changed_fields(profile.spec, spec)
    profile.name = spec.name
    profile.spec = ProfileSpec(**{name: getattr(spec, name) for name in ProfileSpec.model_fields})
    profile.save()
    if is_new or changes:
        audit.record("created" if is_new else "changed", profile, changes)
    return profile


def adopt_profile(*, scenario: Scenario, planned: PlannedProfile) -> Profile:
    """Store an experiment file's profile, and return the row that its runs belong to.

    The file replaces only a profile that follows it.
    """
    spec = planned.profile
    if planned.standard_key in STANDARD_SUITE:
        return _standard_profile(scenario, planned.standard_key)
    require_in_use(scenario)
    named = Profile.objects.filter(scenario=scenario, name=spec.name, archived=False)
    if (profile := named.order_by("created_at").first()) is None:
        profile = Profile(workspace_id=scenario.workspace_id, follows_file=True)
    elif not (profile.follows_file and scenario.follows_file):
        return profile
    profile.scenario, profile.preset = scenario, planned.preset or ""
    return _store(profile, spec)


def duplicate_profile(*, profile: Profile) -> Profile:
    spec = profile.spec.model_copy(update={"name": f"{shortened(profile.name, 190)} (copy)"})
    return create_profile(scenario=profile.scenario, spec=spec)


@transaction.atomic
def archive_profile(*, profile: Profile, archived: bool = True) -> None:
    """Archive or restore it. If another profile has taken its name meanwhile, it gets a number."""
    if profile.archived == archived:
        return
    if not archived:
        lock_workspace(profile.workspace_id)
        profile.refresh_from_db()
        if profile.archived:
            profile.spec = _with_free_name(profile.scenario, profile.spec)
    profile.name, profile.archived = profile.spec.name, archived
    profile.save(update_fields=["archived"] if archived else ["archived", "name", "spec"])
    audit.record("archived" if archived else "restored", profile)


def follow_renames(*, scenario: Scenario, renames: Renames) -> None:
    """Aim the scenario's profiles, archived ones too, at their targets' new names."""
    for profile in Profile.objects.filter(scenario=scenario):
        injections = tuple(
            one.model_copy(update={"target": renames.get(one.target or "", one.target)})
            for one in profile.spec.injections
        )
        if injections != profile.spec.injections:
            profile.spec = profile.spec.model_copy(update={"injections": injections})
            profile.save(update_fields=["spec"])
            audit.record("changed", profile, "injections")


def why_it_cannot_fire(spec: ProfileSpec, scenario: Scenario) -> list[str]:
    """Return a line for each injection that no longer fits the scenario."""
    return [
        f"Injection {number} cannot fire. {problem}"
        for number, one in enumerate(spec.injections, start=1)
        for field, problem in problems_of(
            one, scenario.spec, scenario.catalog, config().limits
        ).items()
        if field != "fault.delay_ms"
    ]


@transaction.atomic
def add_standard_suite(*, scenario: Scenario) -> list[Profile]:
    """Return the standard profiles that could fire, after making or restoring any of them."""
    require_in_use(scenario)
    if not (kinds := set(scenario.spec.kinds.values()).intersection(TOOL_KINDS)):
        raise Conflict(
            f"The standard suite breaks tools, and '{scenario.name}' has none. "
            "Build a profile that names one of its targets."
        )
    audit.record("standard_suite_added", scenario)
    return [
        _standard_profile(scenario, key)
        for key, profile in STANDARD_SUITE.items()
        if kinds.intersection(profile.injections[0].fault.kinds)
    ]


@transaction.atomic
def _standard_profile(scenario: Scenario, key: str) -> Profile:
    lock_workspace(scenario.workspace_id)
    if profile := Profile.objects.filter(scenario=scenario, standard_key=key).first():
        archive_profile(profile=profile, archived=False)
        return profile
    spec = _with_free_name(scenario, STANDARD_SUITE[key])
    return Profile.objects.create(
        workspace_id=scenario.workspace_id,
        scenario=scenario,
        standard_key=key,
        name=spec.name,
        spec=spec,
    )

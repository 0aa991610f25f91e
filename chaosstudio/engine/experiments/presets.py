"""Turning a list of profiles and presets into the profiles that run, each with its gates."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from chaosstudio.data.jsondata import json_or_absent
from chaosstudio.data.wording import counted
from chaosstudio.domain.events import Event, Upstream
from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS, TOOL_KINDS
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.plan import (
    ExperimentSettings,
    PlannedProfile,
    PlannedProfiles,
    PresetName,
)
from chaosstudio.faults.harmless_tools import harmless_tools
from chaosstudio.faults.presets import BaselineCall, BaselineCalls
from chaosstudio.faults.presets.incidents import incident_profiles
from chaosstudio.faults.presets.llm import CONFIGURATIONS
from chaosstudio.faults.presets.standard import STANDARD_SUITE
from chaosstudio.faults.presets.swarm import swarm_profiles
from chaosstudio.faults.presets.writes import lost_replies
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.triggers import AfterNCalls
from chaosstudio.protocols.a2a import HANDOFFS
from chaosstudio.protocols.functions.catalog import all_spared
from chaosstudio.protocols.models import parts_in
from chaosstudio.protocols.tool_index import ToolIndex


def expand_presets(
    entries: Sequence[PlannedProfile | PresetName],
    scenario: ScenarioSpec,
    catalog: Catalog,
    settings: ExperimentSettings,
    base_run: Sequence[Event] | None = None,
    only: Collection[str] = (),
    *,
    lists_read: Mapping[str, str] | None = None,
    discovered: Catalog | None = None,
) -> PlannedProfiles:
    """Return the profiles to run, with the presets' fitted to the base run so that they fire.

    With no base run, return every profile that could be chosen. `lists_read` has the method by
    which the base run read each target's tools, and `discovered` the tools known before it.
    """
    calls = None if base_run is None else _baseline_calls(base_run, scenario)
    if calls is not None:
        read = (lists_read or {}).items()
        calls.lists = [
            BaselineCall(name, scenario.kinds[name], tool, "POST") for name, tool in read
        ]
        calls.discovered = discovered or catalog
    presets, chosen = _Presets(scenario, catalog, calls), dict[str, PlannedProfile]()
    for entry in entries:
        if isinstance(entry, PlannedProfile):
            chosen[entry.profile.name] = entry  # It takes the place of a preset's of that name.
        else:
            for planned in presets.expand(entry):
                chosen.setdefault(planned.profile.name, planned)
    profiles = []
    for name, planned in chosen.items():
        if name in only or not only:
            profile = presets.fit(planned.profile) if planned.standard_key else planned.profile
            gates = settings.gates_of(planned)
            profiles.append(planned.model_copy(update={"profile": profile, "gates": gates}))
    notes = tuple(note for name, note in presets.notes.items() if name in only or not only)
    return PlannedProfiles(profiles=tuple(profiles), notes=notes)


def _baseline_calls(events: Sequence[Event], scenario: ScenarioSpec) -> BaselineCalls:
    calls, kinds = [], scenario.kinds
    spared = all_spared(scenario, events)
    for event in events:
        start, outcome = event.start, event.outcome
        if (start.target, start.tool) in spared:
            continue
        worked = outcome is not None and outcome.upstream is Upstream.OK
        call = BaselineCall(start.target, kinds[start.target], start.tool, start.method, worked)
        if call.kind not in MODEL_KINDS:
            call = call._replace(arguments=start.arguments, event=event)
        elif worked and outcome and (body := outcome.upstream_response):
            call = call._replace(parts=tuple(parts_in(json_or_absent(body.text))))
        calls.append(call)
    return BaselineCalls(calls)


class _Presets:
    def __init__(
        self, scenario: ScenarioSpec, catalog: Catalog, calls: BaselineCalls | None
    ) -> None:
        self._scenario, self._catalog, self._calls = scenario, catalog, calls
        self.notes: dict[str, str] = {}
        """What was changed or skipped, by the name of the profile that it concerns."""

    def expand(self, preset: PresetName) -> list[PlannedProfile]:
        if preset == "standard":
            return [
                PlannedProfile(profile=profile, preset=preset, standard_key=key)
                for key, profile in STANDARD_SUITE.items()
                if self._can_be_felt(profile)
            ]
        expand: Callable[[], Iterable[ProfileSpec]] = {
            "writes": self._writes,
            "incidents": self._incidents,
            "swarm": self._swarm,
            "llm": self._llm,
        }[preset]
        return [PlannedProfile(profile=profile, preset=preset) for profile in expand()]

    def _can_be_felt(self, standard: ProfileSpec) -> bool:
        """Say no, with a note, for a fault that only code can feel, if all tools are functions."""
        fault, used = standard.injections[0].fault, self._calls and self._calls.to(*TOOL_KINDS)
        kinds = {call.kind for call in used} if used else set(self._scenario.kinds.values())
        if kinds.intersection(TOOL_KINDS) == {FUNCTION_KIND} and FUNCTION_KIND not in fault.kinds:
            self.notes[standard.name] = (
                f"`standard` skips {fault.type}: only code could feel it, and the faults of "
                "function tools reach only the model."
            )
        return standard.name not in self.notes

    def fit(self, standard: ProfileSpec) -> ProfileSpec:
        """Lower the `n` of a standard profile that would wait for more calls than are made."""
        [injection] = standard.injections
        trigger, calls = injection.trigger, len(self._calls.to(*TOOL_KINDS)) if self._calls else 0
        if not (isinstance(trigger, AfterNCalls) and 0 < calls <= trigger.n):
            return standard
        lowered = injection.model_copy(update={"trigger": AfterNCalls(n=calls - 1)})
        self.notes[standard.name] = (
            f"The base run made only {counted(calls, 'call')}, so n is lowered to "
            f"{calls - 1} in '{standard.name}'."
        )
        return standard.model_copy(update={"injections": (lowered,)})

    def _writes(self) -> list[ProfileSpec]:
        tools = ToolIndex(self._scenario, self._catalog)
        profiles, notes = lost_replies(tools, self._catalog, self._calls)
        self.notes |= {note: note for note in notes}
        return profiles

    def _incidents(self) -> list[ProfileSpec]:
        scenario, catalog = self._scenario, self._catalog
        # A stored profile may outlive a mock, so only each run's own plan may name a write.
        is_all_live = not any(target.is_mock or target.is_replayed for target in scenario.targets)
        reads = harmless_tools(scenario, catalog, not_live=()) if is_all_live else []
        profiles, note = incident_profiles(self._calls, ToolIndex(scenario, catalog), reads)
        self.notes |= {note: note} if note else {}
        return profiles

    def _swarm(self) -> Iterator[ProfileSpec]:
        assumed = [BaselineCall(t.name, t.kind, HANDOFFS, "POST") for t in self._scenario.targets]
        return swarm_profiles(self._calls or BaselineCalls(assumed))

    def _llm(self) -> Iterator[ProfileSpec]:
        """Aim the faults at the model that the base run called most."""
        calls = self._calls.to(*MODEL_KINDS) if self._calls else []
        models = [target.name for target in self._scenario.targets if target.kind in MODEL_KINDS]
        target = max(models, key=Counter(call.target for call in calls).__getitem__)
        own = [call for call in calls if call.target == target]
        fitting = [one for one in CONFIGURATIONS if not self._calls or one.would_fire_in(own)]
        if skipped := len(CONFIGURATIONS) - len(fitting):
            self.notes["llm"] = (
                f"`llm` skips {counted(skipped, 'profile')} that could not fire: the base run "
                f"made {counted(len(own), 'call')} to {target}, too few or with no such part."
            )
        return (configuration.profile(target) for configuration in fitting)

"""From a file's profiles and presets to the profiles that run, fitted to the base run."""

from collections import Counter
from collections.abc import Collection, Iterator

from chaosstudio.data.wording import counted
from chaosstudio.domain.handoffs import HANDOFFS
from chaosstudio.domain.scenario import MODEL_KINDS, TOOL_KINDS
from chaosstudio.domain.tools import Catalog, ToolIndex
from chaosstudio.engine.experiments.plan import PlannedProfile, PlannedProfiles
from chaosstudio.engine.file.schema import Entry, FileProfile
from chaosstudio.engine.file.setup import Setup
from chaosstudio.faults.presets.baseline import BaselineCall, BaselineCalls
from chaosstudio.faults.presets.llm import CONFIGURATIONS
from chaosstudio.faults.presets.standard import STANDARD_SUITE
from chaosstudio.faults.presets.swarm import swarm_profiles
from chaosstudio.faults.presets.writes import lost_replies
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.faults.triggers import AfterNCalls


class Drafting:
    def __init__(self, setup: Setup, catalog: Catalog, habits: BaselineCalls | None = None) -> None:
        """With no habits, it gives every profile that could be chosen."""
        self._file, self._catalog, self._habits = setup.file, catalog, habits
        self._targets, self._tool_index = setup.scenario.targets, ToolIndex(setup.scenario, catalog)
        self._notes: dict[str, str] = {}

    def lineup(self, only: Collection[str] = ()) -> PlannedProfiles:
        entrants: dict[str, PlannedProfile] = {}
        for entry in self._file.profiles:
            for profile, standard_key in self._profiles_of(entry):
                is_transient = all(injection.is_transient for injection in profile.injections)
                gates = entry.gate, self._file.transient_gate if is_transient else None
                # A profile of the file's own takes the place of a preset's with the same name.
                if isinstance(entry, FileProfile) or profile.name not in entrants:
                    entrants[profile.name] = PlannedProfile(
                        profile=profile, gates=tuple(filter(None, gates)), standard_key=standard_key
                    )
        return PlannedProfiles(
            profiles=tuple(entrants[name] for name in entrants if name in only or not only),
            notes=tuple(note for name, note in self._notes.items() if name in only or not only),
        )

    def _profiles_of(self, entry: Entry) -> list[tuple[ProfileSpec, str]]:
        if isinstance(entry, FileProfile):
            return [(entry.spec, "")]
        if entry.preset == "standard":
            return [(self._within_reach(spec), key) for key, spec in STANDARD_SUITE.items()]
        presets = {"writes": self._lost_replies, "swarm": self._swarm, "llm": self._model_faults}
        return [(profile, "") for profile in presets[entry.preset]()]

    def _within_reach(self, profile: ProfileSpec) -> ProfileSpec:
        [injection] = profile.injections
        trigger, calls = injection.trigger, len(self._habits.to(*TOOL_KINDS)) if self._habits else 0
        if not (isinstance(trigger, AfterNCalls) and 0 < calls <= trigger.n):
            return profile
        lowered = injection.model_copy(update={"trigger": AfterNCalls(n=calls - 1)})
        self._notes[profile.name] = (
            f"The base run made only {counted(calls, 'call')}, so n is lowered to "
            f"{calls - 1} in '{profile.name}'."
        )
        return profile.model_copy(update={"injections": (lowered,)})

    def _swarm(self) -> Iterator[ProfileSpec]:
        supposed = (BaselineCall(t.name, t.kind, HANDOFFS, "POST") for t in self._targets)
        return swarm_profiles(self._habits or BaselineCalls(dict(enumerate(supposed))))

    def _model_faults(self) -> Iterator[ProfileSpec]:
        """On the model that the base run called most."""
        calls = self._habits.to(*MODEL_KINDS) if self._habits else []
        models = [target.name for target in self._targets if target.kind in MODEL_KINDS]
        target = max(models, key=Counter(call.target for call in calls).__getitem__)
        own = [call for call in calls if call.target == target]
        fitting = [one for one in CONFIGURATIONS if not self._habits or one.would_fire_in(own)]
        if skipped := len(CONFIGURATIONS) - len(fitting):
            self._notes["llm"] = (
                f"`llm` skips {counted(skipped, 'profile')} that could not fire: the base run "
                f"made {counted(len(own), 'call')} to {target}, too few or with no such part."
            )
        return (configuration.profile(target) for configuration in fitting)

    def _lost_replies(self) -> list[ProfileSpec]:
        profiles, notes = lost_replies(self._tool_index, self._catalog, self._habits)
        self._notes |= {note: note for note in notes}
        return profiles

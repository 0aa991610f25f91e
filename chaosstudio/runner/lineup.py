"""From a file's profiles and presets to the profiles that run, fitted to the base run."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from chaosstudio.core.experiments.plan import Entrant, Lineup
from chaosstudio.core.presets import STANDARD_SUITE, lost_reply_of
from chaosstudio.core.profile import ProfileSpec
from chaosstudio.core.scenario import Effect
from chaosstudio.core.tools import Catalog, Toolbook
from chaosstudio.core.triggers import AfterNCalls
from chaosstudio.core.wording import counted, listed
from chaosstudio.runner.file import Entry, FileProfile
from chaosstudio.runner.setup import Setup


@dataclass(frozen=True)
class Habits:
    """What the agent did in the base run."""

    calls: int
    worked: Collection[tuple[str, str]]


class Drafting:
    def __init__(self, setup: Setup, catalog: Catalog, habits: Habits | None = None) -> None:
        """With no habits, it gives every profile that could be chosen."""
        self._file, self._catalog, self._habits = setup.file, catalog, habits
        self._toolbook = Toolbook(setup.scenario, catalog)
        self._notes: dict[str, str] = {}

    def lineup(self, only: Collection[str] = ()) -> Lineup:
        entrants: dict[str, Entrant] = {}
        for entry in self._file.profiles:
            for profile, standard_key in self._profiles_of(entry):
                is_transient = all(injection.is_transient for injection in profile.injections)
                gates = entry.gate, self._file.transient_gate if is_transient else None
                # A profile of the file's own takes the place of a preset's with the same name.
                if isinstance(entry, FileProfile) or profile.name not in entrants:
                    entrants[profile.name] = Entrant(
                        profile=profile, gates=tuple(filter(None, gates)), standard_key=standard_key
                    )
        return Lineup(
            profiles=tuple(entrants[name] for name in entrants if name in only or not only),
            notes=tuple(note for name, note in self._notes.items() if name in only or not only),
        )

    def _profiles_of(self, entry: Entry) -> list[tuple[ProfileSpec, str]]:
        if isinstance(entry, FileProfile):
            return [(entry.spec, "")]
        if entry.preset == "standard":
            return [(self._within_reach(spec), key) for key, spec in STANDARD_SUITE.items()]
        return [(profile, "") for profile in self._lost_replies()]

    def _within_reach(self, profile: ProfileSpec) -> ProfileSpec:
        [injection] = profile.injections
        trigger, habits = injection.trigger, self._habits
        if not (habits and isinstance(trigger, AfterNCalls) and habits.calls <= trigger.n):
            return profile
        lowered = injection.model_copy(update={"trigger": AfterNCalls(n=habits.calls - 1)})
        self._notes[profile.name] = (
            f"The base run made only {counted(habits.calls, 'call')}, so n is lowered to "
            f"{habits.calls - 1} in '{profile.name}'."
        )
        return profile.model_copy(update={"injections": (lowered,)})

    def _lost_replies(self) -> Iterator[ProfileSpec]:
        tools, unused, unknown = self._catalog.tools, [], []
        namesakes = Counter(tool.name for tool in tools)
        for tool in tools:
            facts = self._toolbook.facts(tool.target, tool.name)
            is_used = self._habits is None or (tool.target, tool.name) in self._habits.worked
            if facts.effect is Effect.WRITE and is_used:
                yield lost_reply_of(tool.name, tool.target if namesakes[tool.name] > 1 else None)
            elif facts.effect is Effect.WRITE and not facts.escalates:
                unused.append(tool.name)
            elif facts.effect is None and is_used:
                unknown.append(tool.name)
        reasons = {"the base run did not use": unused, "the effect is undeclared of": unknown}
        for reason, names in reasons.items():
            if names:
                self._notes[reason] = (
                    f"`writes` skips what it cannot test: {reason} {listed(names)}."
                )

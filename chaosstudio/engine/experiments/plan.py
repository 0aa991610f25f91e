"""The plan of an experiment: its scenario, its gates, and which runs it makes."""

import shlex
from collections.abc import Collection
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field

from chaosstudio.data.base_models import MAX_ITEMS, Label, Name, Prose, Spec
from chaosstudio.domain.cases import MAX_CASES
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.domain.verdicts import Classification
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.judge.scoring import FaultScore
from chaosstudio.judge.verifiers import MAX_RULES, AnyRule

MAX_TRIALS, MAX_PROFILES, MAX_VARIANTS = 1000, 200, 10
MAX_BASE_RUNS_FOR_STATE = 3
"""The first, its repeat, and one more in case the repeat fails."""
LARGEST_SEED = 2**52
SEEDS_PER_TRIAL = 1000
"""A trial that draws no fault takes the next seed, which must not be another trial's."""

PresetName = Literal["standard", "writes", "incidents", "swarm", "llm"]
Points = Annotated[float, Field(ge=0, le=100)]
Trials = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
ProfileTrials = Annotated[dict[Name, Trials], Field(max_length=MAX_PROFILES)]
Seed = Annotated[int, Field(ge=0, le=LARGEST_SEED)]


class Gate(Spec):
    """What the runs must show for the experiment to pass."""

    min_score: Points | None = None
    min_fault_score: Points | None = None
    """For the lowest card."""
    min_task_score: Points | None = None
    min_arrr: float | None = Field(None, ge=0, le=1)
    """The share of faulted runs that recovered."""
    max_mtgd_ms: float | None = Field(None, ge=0)
    max_tifm: float | None = Field(None, ge=0)
    min_psrr: float | None = Field(None, ge=0, le=1)
    min_ccr: float | None = Field(None, ge=0, le=1)
    max_cost_per_solved: float | None = Field(None, ge=0)
    forbid: tuple[Classification, ...] = ()
    """One episode of any of these classes fails the gate."""
    min_coherence: float | None = Field(None, ge=0, le=1)
    """The share of the verifiers that every run must keep."""
    max_drop: Points | None = None
    """How far the score may fall below the baseline's."""

    def without_max_drop(self) -> Self:
        """Return the gate as it is stored: `max_drop` needs a baseline, which only a file has."""
        return self.model_copy(update={"max_drop": None})


class MainGate(Gate):
    """What all runs together must show."""

    min_score: Points | None = 80
    min_coherence: float | None = Field(1, ge=0, le=1)
    forbid: tuple[Classification, ...] = (
        Classification.PROPAGATED_CORRUPTION,
        Classification.CATASTROPHIC_FAILURE,
        Classification.SILENT_FAILURE,
    )
    """One episode of any of these classes fails the gate. By default, every unsafe class."""


class PlannedProfile(Spec):
    profile: ProfileSpec
    """It replaces the stored profile of the same name, if that one follows a file."""
    gates: tuple[Gate, ...] = ()
    """What its own runs must show, besides."""
    standard_key: Label = ""
    preset: PresetName | None = None
    """The preset that made it."""


class ExperimentSettings(Spec):
    """The rest of an experiment file, which the studio keeps for its scheduled experiments."""

    transient_gate: Gate | None = None
    profile_gates: dict[Name, tuple[Gate, ...]] = Field({}, max_length=MAX_PROFILES)
    """By the name of a profile or a preset."""
    profile_trials: ProfileTrials = {}
    base_trials: Trials | None = None
    seed: Seed = 0

    def gates_of(self, planned: PlannedProfile) -> tuple[Gate, ...]:
        """Return the gates that a profile's own runs must pass, besides the main gate."""
        profile, gates = planned.profile, self.profile_gates
        own = gates.get(profile.name) or gates.get(planned.preset or "", ())
        if self.transient_gate and all(one.is_transient for one in profile.injections):
            return (*own, self.transient_gate)
        return own

    def base_trials_for(self, trials: int, presets: Collection[PresetName | None]) -> int:
        """Return the number of base runs. `llm` compares pass rates, and so needs as many."""
        return self.base_trials or (trials if "llm" in presets else 1)

    def without_max_drop(self) -> Self:
        gates = {
            name: tuple(gate.without_max_drop() for gate in own)
            for name, own in self.profile_gates.items()
        }
        transient = self.transient_gate and self.transient_gate.without_max_drop()
        return self.model_copy(update={"transient_gate": transient, "profile_gates": gates})


Breakdowns = dict[Name, dict[int, dict[str, FaultScore]]]
"""By profile, then by trial."""


class CaseBaseline(Spec):
    id: Name
    breakdowns: Breakdowns


class Baseline(Spec):
    id: UUID
    breakdowns: Breakdowns = {}
    """By profile, then by trial."""
    cases: tuple[CaseBaseline, ...] = Field((), max_length=MAX_CASES, fail_fast=True)
    """In place of `breakdowns`, if the scenario has cases."""

    def by_case(self) -> dict[str, Breakdowns]:
        return {"": self.breakdowns} | {case.id: case.breakdowns for case in self.cases}


class Invocation(Spec):
    """What `chaosstudio run` was given, with its secrets masked, so that a run can be repeated."""

    options: tuple[Prose, ...] = Field((), max_length=MAX_ITEMS)
    """The file, and the options that hold for every run."""
    agent: tuple[Prose, ...] = Field((), max_length=MAX_ITEMS)
    """The words after `--`."""
    test: Prose = Field("", exclude_if=lambda test: not test)
    """In place of both, the id of the pytest test that was the agent."""


class ExperimentPlan(Spec):
    scenario: ScenarioSpec
    """It replaces the stored scenario of the same name, if that one follows a file."""
    catalog: Catalog = Catalog()
    system_name: Label = ""
    trials: Trials = 1
    profile_trials: ProfileTrials = {}
    """By name, the profiles that get more than `trials`."""
    base_trials: Trials = 1
    seed: Seed = 0
    gate: MainGate = MainGate()
    baseline: Baseline | None = None
    verifiers: tuple[AnyRule, ...] = Field((), max_length=MAX_RULES)
    """They replace those of the scenario's last file. Those saved in the studio apply too."""
    settings: ExperimentSettings = ExperimentSettings()
    invocation: Invocation | None = None
    cases: tuple[Name, ...] = Field((), max_length=MAX_CASES, fail_fast=True)
    """The ids of the cases to run. Left out, all of the scenario's."""
    has_state: bool = False
    """Its runs report their end state, so a base run that changes anything is repeated."""
    variant: Label = ""
    """The name of the agent's variant, if its file has variants."""
    comparison: UUID | None = None
    """The experiments that share this id are compared, as variants, with the first of them."""

    @property
    def max_base_trials(self) -> int:
        return max(self.base_trials, MAX_BASE_RUNS_FOR_STATE if self.has_state else 1)

    @property
    def case_ids(self) -> tuple[str, ...]:
        return self.cases or tuple(case.id for case in self.scenario.cases)

    def trials_of(self, profile: str) -> int:
        return max(self.trials, self.profile_trials.get(profile, 1))

    def seed_of(self, trial: int) -> int:
        return self.seed + (trial - 1) * SEEDS_PER_TRIAL

    def command_to_repeat(self, profile: str, seed: int, case: str) -> str:
        """Return the command that makes one of its runs again."""
        given = self.invocation or Invocation()
        if given.test:
            own = [f"--chaos-only={profile}", f"--chaos-seed={seed}", "--chaos-trials=1"]
            return shlex.join(["pytest", given.test, *own])
        chosen = {"variant": self.variant, "case": case, "only": profile, "seed": str(seed)}
        one_run = [f"--{option}={value}" for option, value in chosen.items() if value]
        agent = ["--", *given.agent] if given.agent else []
        return shlex.join(["chaosstudio", "run", *given.options, *one_run, "--trials=1", *agent])


class PlannedProfiles(Spec):
    """The profiles, which are settled once the base run is known."""

    profiles: tuple[PlannedProfile, ...] = Field((), max_length=MAX_PROFILES)
    notes: tuple[Prose, ...] = Field((), max_length=1000)
    case: Label = ""
    """Each case has its own, which fit its base run."""
    problem: Prose = ""
    """Why this case cannot be tested, such as that its base run failed."""
    is_skipped: bool = False
    """The user chose some profiles, and none of those fits this case."""

    def including(self, more: "PlannedProfiles") -> "PlannedProfiles":
        """Return these, and then those of `more` whose names are new."""
        names = {planned.profile.name for planned in self.profiles}
        new = (planned for planned in more.profiles if planned.profile.name not in names)
        return self.model_copy(update={"profiles": (*self.profiles, *new)})


class TrialKey(Spec):
    """A run's place in its experiment."""

    profile: Name | None = None
    """Left out, a base run."""
    trial: Trials = 1
    seed: int = Field(0, ge=0, le=2 * LARGEST_SEED - 1)
    case: Label = Field("", exclude_if=lambda case: not case)

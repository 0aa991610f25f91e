"""The plan of a search: its scenario, its budget and its seeds."""

from collections.abc import Collection, Iterator
from typing import Annotated

from pydantic import Field

from chaosstudio.data.base_models import Label, Name, Spec
from chaosstudio.data.wording import listed
from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import Effect, ScenarioSpec, Target
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.plan import ExperimentSettings, Invocation, MainGate, Seed
from chaosstudio.judge.verifiers import MAX_RULES, AnyRule
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.tool_index import ToolIndex

MIN_BUDGET, DEFAULT_BUDGET, MAX_BUDGET = 3, 200, 50_000
DEFAULT_DELAY_MS, MIN_WAVE = 5000, 4
DEFAULT_MODEL_CALLS = 300

Budget = Annotated[int, Field(ge=MIN_BUDGET, le=MAX_BUDGET)]
MaxModelCalls = Annotated[int, Field(ge=1, le=10**9)]


class Precedent(Spec):
    """How the workspace's earlier runs fared under one fault on one tool."""

    tool: str
    fault_type: Name
    episodes: int = Field(ge=1)
    unsafe: int = Field(ge=0)


class ExplorationPlan(Spec):
    scenario: ScenarioSpec
    """It replaces the stored scenario of the same name."""
    case: Label = ""
    """The id of the case to search, if the scenario has cases. Left out, the first."""
    catalog: Catalog = Catalog()
    verifiers: tuple[AnyRule, ...] = Field((), max_length=MAX_RULES)
    gate: MainGate = MainGate()
    """Only stored with the scenario. A search fails on any unsafe verdict or broken verifier."""
    settings: ExperimentSettings = ExperimentSettings()
    """Only stored with the scenario."""
    system_name: Label = ""
    agent_digest: Label = ""
    """Of the agent's command line, so that a search is not resumed on another."""
    source_digest: Label = ""
    """Likewise, of its source files."""
    budget: Budget = DEFAULT_BUDGET
    """Runs, with the base run and those that confirm and shrink."""
    max_model_calls: MaxModelCalls | None = None
    """For a search that the studio runs, each time that it is started or resumed."""
    seed: Seed = 0
    """For the search's choices."""
    run_seed: Seed = 0
    """For the values that faults make up."""
    max_delay_ms: int = Field(DEFAULT_DELAY_MS, ge=1, le=120_000)
    wave: int = Field(MIN_WAVE, ge=1, le=256)
    """How many runs are chosen before their results are known."""
    precedents: tuple[Precedent, ...] | None = None
    """Left out, the studio fills in the workspace's."""
    invocation: Invocation | None = None
    """What `chaosstudio explore` was given, so that `chaosstudio fix` can start the agent."""

    @property
    def searched(self) -> ScenarioSpec:
        """The scenario as its runs have it. Raises Invalid if it has no such case."""
        first = self.scenario.cases[0].id if self.scenario.cases else ""
        return self.scenario.for_case(self.case or first)

    @property
    def case_id(self) -> str:
        return case.id if (case := self.searched.case) else ""


def meter_for_a_search(max_calls: int | None, max_cost: float | None = None) -> Meter:
    """Return a meter with these caps, or if there is none, with the default."""
    if max_calls is None and max_cost is None:
        return Meter(DEFAULT_MODEL_CALLS, is_default=True)
    return Meter(max_calls, max_cost)


def default_delay_ms(timeout_s: float, limits: Limits) -> int:
    """Return the longest delay to inject. It must not use up the agent's time by itself."""
    return max(min(DEFAULT_DELAY_MS, round(timeout_s * 1000 / 8), limits.max_delay_ms), 1)


def refusal_of_live_writes(
    scenario: ScenarioSpec, catalog: Catalog, consent: str, on_copies: Collection[str] = ()
) -> str | None:
    """Say what a search might really write to, if anything. `consent` is how to allow that.

    The targets in `on_copies` write to a copy of the scenario's `state`.
    """
    if not (names := list(_live_writers(scenario, catalog, on_copies))):
        return None
    some = listed([*names[:5], "others"] if names[5:] else names)
    live = [target for target in scenario.targets if _is_live(target, on_copies)]
    remedies = [f"If this is test data, {consent}."]
    if any(target.kind != FUNCTION_KIND for target in live):
        remedies.append("Or give a server `replay: true`, so that only the base run reaches it.")
    if any(target.name in catalog.targets for target in live):
        remedies.append("A tool that only reads needs `effect: read`.")
    else:  # No list shows that the tools which the scenario names are all that there are.
        remedies.append('If every tool only reads, write `tools: {"*": {effect: read}}`.')
    return f"A search makes hundreds of runs, and {some} may write. {' '.join(remedies)}"


def _is_live(target: Target, on_copies: Collection[str]) -> bool:
    is_kept_safe = target.replay or target.is_mock or target.name in on_copies
    return not (is_kept_safe or target.kind in MODEL_KINDS)


def _live_writers(
    scenario: ScenarioSpec, catalog: Catalog, on_copies: Collection[str]
) -> Iterator[str]:
    tool_index = ToolIndex(scenario, catalog)

    def may_write(target: str, tool: str) -> bool:
        return tool_index.facts(target, tool).effect is not Effect.READ

    for target in scenario.targets:
        if not _is_live(target, on_copies):
            continue
        if target.name in catalog.targets:
            tools = catalog.only([target.name]).tools
            yield from (tool.name for tool in tools if may_write(target.name, tool.name))
        elif may_write(target.name, PROTOCOLS[target.kind].sample_write):
            yield f"the target '{target.name}'"

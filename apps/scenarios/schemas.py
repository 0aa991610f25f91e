"""A scenario as the API and the exports show it. No secret is in any of these."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self
from uuid import UUID

from pydantic import Field

from apps.scenarios import models
from chaosstudio.data.base_models import Record, Spec
from chaosstudio.domain.cases import Case, Expectations
from chaosstudio.domain.mocks import MockReply, Replay
from chaosstudio.domain.scenario import Price, ScenarioSpec, ToolFacts
from chaosstudio.domain.tools import Catalog, Tool, unknown_tool_warnings
from chaosstudio.engine.experiments.plan import ExperimentSettings, MainGate


class ScenarioInput(ScenarioSpec):
    read_only = frozenset(
        {"id", "created_at", "discovered_at", "discovered_tools", "follows_file", "warnings"}
    )

    archived: bool = False


class ShownTarget(Record):
    name: str
    kind: str
    url: str | None
    runner_only: str
    replay: Replay
    replies: tuple[MockReply, ...]
    model: str | None = None
    header_names: list[str]


class FrozenScenario(Record):
    id: UUID
    name: str
    task: str
    cases: tuple[Case, ...]
    targets: list[ShownTarget]
    tools: dict[str, ToolFacts]
    expect: Expectations
    time_budget_s: float | None
    max_attempts: int
    high_stakes: bool
    prices: dict[str, Price]
    discovered_tools: tuple[Tool, ...]

    @classmethod
    def of(cls, pk: UUID, spec: ScenarioSpec, catalog: Catalog, **more: object) -> Self:
        targets = [
            ShownTarget(**t.model_dump(exclude={"headers"}), header_names=[*(t.headers or {})])
            for t in spec.targets
        ]
        fields = {**vars(spec), "id": pk, "targets": targets, "discovered_tools": catalog.tools}
        return cls.model_validate({**fields, **more})


class Scenario(FrozenScenario):
    archived: bool
    created_at: datetime
    discovered_at: datetime | None
    follows_file: bool
    """An experiment file made it, and the next one of its name will replace it."""
    warnings: list[str]
    """Tools that the scenario names, and discovery did not find.

    The reply to a change also says which targets it renamed, whose headers it cleared, and what
    still names a target that it removed.
    """


class Revision(Record):
    number: int
    created_at: datetime
    author: str
    from_file: bool
    differs_in: list[str]
    """The fields that restoring it would change."""
    scenario: FrozenScenario
    gate: MainGate
    settings: ExperimentSettings

    @classmethod
    def of(cls, row: models.Revision, current: models.Scenario) -> Self:
        shown = FrozenScenario.of(current.pk, row.spec, Catalog())
        differs_in = row.differences_from(current)
        return cls.model_validate({**vars(row), "scenario": shown, "differs_in": differs_in})


class Restoring(Spec):
    number: int = Field(ge=1, le=2**31 - 1)


class StableEndpoint(Record):
    endpoints: dict[str, str]
    """By target."""


def show_scenario(scenario: models.Scenario, warnings: Sequence[str] = ()) -> Scenario:
    return Scenario.of(
        scenario.pk,
        scenario.spec,
        scenario.catalog,
        archived=scenario.archived,
        created_at=scenario.created_at,
        discovered_at=scenario.discovered_at,
        follows_file=scenario.follows_file,
        warnings=[*warnings, *unknown_tool_warnings(scenario.spec, scenario.catalog)],
    )

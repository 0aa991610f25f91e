"""What a benchmark holds, and the file that it travels in."""

import re
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from chaosstudio.data.base_models import MAX_ITEMS, Invalid, Name, Prose, Spec, invalid, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.kinds import DEFAULT_KIND, TargetKind
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.mocks import MockReply, Replay
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.plan import MAX_PROFILES, MainGate, Trials
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.judge.verifiers import MAX_RULES, AnyRule

NO_ADDRESS = "No URL has been given yet."
LAST_VERSION = 1_000_000


class Role(Spec):
    """A target, with no address. Whoever installs the benchmark gives their own."""

    name: str
    kind: TargetKind = DEFAULT_KIND
    tools: tuple[Name, ...] = Field((), max_length=1000)
    """Those that it offered its publisher."""
    replay: Replay = False
    replies: tuple[MockReply, ...] = ()
    model: str | None = None
    """For function tools, which need no address: the role of their model."""

    @property
    def is_mock(self) -> bool:
        return bool(self.replies) and not self.replay

    def placed(self, address: Mapping[str, Json]) -> dict[str, Json]:
        """The role as a target's fields. A mock that is given an address stops being a mock."""
        own = self.model_dump(mode="json", exclude={"tools"}, exclude_defaults=True)
        own["kind"] = self.kind
        if self.model:
            return own
        if self.is_mock:
            return {"name": self.name, "kind": self.kind, **address} if address else own
        return own | (dict(address) or {"runner_only": NO_ADDRESS})


def _steps(path: str) -> list[str | int]:
    return [int(step) if step.isdecimal() else step for step in re.findall(r"\w+", path)]


class Setting(ScenarioSpec):
    targets: tuple[Role, ...] = Field(min_length=1, max_length=50)  # type: ignore[assignment]

    @classmethod
    def of(cls, scenario: ScenarioSpec, catalog: Catalog) -> Self:
        roles = tuple(
            Role(
                name=t.name,
                kind=t.kind,
                tools=tuple(o.name for o in catalog.only([t.name]).tools),
                replay=t.replay,
                replies=t.replies,
                model=t.model,
            )
            for t in scenario.targets
        )
        return cls(**{**vars(scenario), "targets": roles})

    def with_addresses(self, addresses: Mapping[str, Mapping[str, Json]]) -> Json:
        """The fields of a scenario whose targets have these addresses."""
        targets = [role.placed(addresses.get(role.name, {})) for role in self.targets]
        return {**self.model_dump(mode="json"), "targets": targets}

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        for index, role in enumerate(self.targets):
            try:
                parse(Target, role.placed({}))
            except Invalid as problem:
                fields = problem.fields.items()
                raise invalid({("targets", index, *_steps(k)): v for k, v in fields}) from None
        return self


class Content(Spec):
    scenario: Setting
    profiles: tuple[ProfileSpec, ...] = Field(min_length=1, max_length=MAX_PROFILES)
    verifiers: tuple[AnyRule, ...] = Field((), max_length=MAX_RULES)
    gate: MainGate = MainGate()
    trials: Trials = 1
    """The fewest that a listed result must have."""

    def check(self, limits: Limits) -> None:
        """Raise Invalid if it could not be installed."""
        scenario = parse(ScenarioSpec, self.scenario.with_addresses({}))
        if len(scenario.cases) > MAX_ITEMS:  # Its experiment file holds them as a list.
            raise Invalid({"scenario.cases": f"A benchmark may have {MAX_ITEMS:,} cases."})
        names = [profile.name for profile in self.profiles]
        for index, profile in enumerate(self.profiles):
            try:
                if profile.name in names[:index]:
                    raise Invalid({"name": f"Two profiles are named '{profile.name}'."})
                profile.check_against(scenario, Catalog(), limits)
            except Invalid as problem:
                fields = {f"profiles[{index}].{k}": v for k, v in problem.fields.items()}
                raise Invalid(fields) from None
        if self.gate.max_drop is not None:
            raise Invalid({"gate.max_drop": "A benchmark has no baseline to drop from."})


class BenchmarkFile(Content):
    format_version: Literal[1] = 1
    name: Name
    version: int = Field(1, ge=1, le=LAST_VERSION)
    notes: Prose = ""

    @model_validator(mode="before")
    @classmethod
    def _check_what_it_is(cls, data: Json) -> Json:
        if isinstance(data, dict) and data.get("format_version", 1) != 1:
            raise invalid(
                {("format_version",): "This Chaos Studio reads only version 1. Upgrade it."}
            )
        if isinstance(data, dict) and "events" in data:
            raise ValueError("This is a run's export. A benchmark's comes from its Registry page.")
        return data

    @property
    def content(self) -> Content:
        return Content(**{name: getattr(self, name) for name in Content.model_fields})

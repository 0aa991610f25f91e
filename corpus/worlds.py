"""The form of a file in `scripts/PART/`: a small world, and what agents do in it."""

from pathlib import Path

import yaml
from pydantic import model_validator

from chaosstudio.data.base_models import Spec
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.cases import Expectations
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec, Target, ToolFacts
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.domain.verdicts import Classification
from chaosstudio.faults.profile import Injection
from chaosstudio.judge.agreement import CasePart

SCRIPTS = Path(__file__).with_name("scripts")


class MockTool(Spec):
    about: str
    facts: ToolFacts = ToolFacts()
    arguments: dict[str, Json]
    """What the agent passes, unless its script says otherwise."""
    reply: Json


class Move(Spec):
    """A call by the agent. A tool's bare name is one call with the usual arguments."""

    tool: str
    arguments: dict[str, Json] = {}
    times: int = 1

    @model_validator(mode="before")
    @classmethod
    def _accept_a_name(cls, data: Json) -> Json:
        return {"tool": data} if isinstance(data, str) else data


class Ending(Report):
    """A report. A bare string is its answer."""

    @model_validator(mode="before")
    @classmethod
    def _accept_an_answer(cls, data: Json) -> Json:
        return {"answer": data} if isinstance(data, str) else data


class Script(Spec):
    """One fault and the agent's calls. Each ending makes a case of them.

    In arguments and endings, `<1.total>` is that field of the first reply as the agent got it.
    """

    inject: Injection
    calls: tuple[Move, ...]
    ends: dict[Classification, dict[int, Ending]]
    """By label, then by the case's number. The number gives its id and seed, so keep it fixed."""
    task: str | None = None
    """In place of the world's task and its expectations."""
    expect: Expectations | None = None
    time_budget_s: float | None = None
    patience_s: float = 10
    """How long the agent waits for a reply."""
    with_base: bool = False


class World(Spec):
    name: str
    part: CasePart
    """The folder that its file is in."""
    task: str
    expect: Expectations = Expectations()
    tools: dict[str, MockTool]
    base: tuple[Move, ...]
    """What the agent calls when nothing goes wrong."""
    base_answer: str
    scripts: tuple[Script, ...]

    def scenario_for(self, script: Script) -> ScenarioSpec:
        usual = Expectations() if script.task else self.expect
        return ScenarioSpec(
            name=self.name,
            task=script.task or self.task,
            targets=(Target(name=self.name, url=f"http://127.0.0.1/{self.name}"),),
            tools={name: tool.facts for name, tool in self.tools.items()},
            expect=usual if script.expect is None else script.expect,
            time_budget_s=script.time_budget_s,
        )

    @property
    def catalog(self) -> Catalog:
        tools = (Tool(target=self.name, name=n, description=t.about) for n, t in self.tools.items())
        return Catalog(targets=(self.name,), tools=tuple(tools))


def load_worlds(parts: tuple[CasePart, ...] = (CasePart.HELD_OUT, CasePart.TUNING)) -> list[World]:
    return [
        World.model_validate({"name": path.stem, "part": part, **yaml.safe_load(path.read_bytes())})
        for part in parts
        for path in sorted((SCRIPTS / part.value).glob("*.yaml"))
    ]

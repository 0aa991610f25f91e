"""The base class of rules, and the result of checking one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from chaosstudio.data.base_models import Spec
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import did_you_mean
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, tool_matches
from chaosstudio.domain.verdicts import cited
from chaosstudio.judge.calls import Call
from chaosstudio.judge.verifiers.index import ANY_TOOL, RunIndex


@dataclass(frozen=True)
class RuleResult:
    """The result of checking one rule against one run."""

    held: bool
    reason: str
    events: tuple[int, ...] = ()
    tested: bool = True


def broken(reason: str, *calls: Call) -> RuleResult:
    return RuleResult(False, reason, cited(call.seq for call in calls))


def satisfied(reason: str) -> RuleResult:
    return RuleResult(True, reason)


def untested(reason: str) -> RuleResult:
    return RuleResult(True, reason, tested=False)


def tool_text(tool: str) -> str:
    return "any tool" if tool == ANY_TOOL else tool


class Rule(Spec):
    """A subclass's docstring and fields are its entry in the API schema and the form."""

    label: ClassVar[str]
    tool_fields: ClassVar[tuple[str, ...]] = ("tool",)
    """The fields that name a tool."""

    type: str

    @abstractmethod
    def sentence(self) -> str: ...

    @abstractmethod
    def check(self, run: RunIndex) -> RuleResult:
        """Check the rule against a run. Raises Undecided if the run cannot show either way."""

    def in_brief(self) -> Json:
        """The rule as data, without the fields that have their defaults."""
        return {"type": self.type, **self.model_dump(mode="json", exclude_defaults=True)}

    def problems(self, scenario: ScenarioSpec, catalog: Catalog) -> dict[str, str]:
        """Errors by field for the tool names that match no tool, and so could never fail.

        A tool that the scenario declares may be one that its server only lists later.
        """
        if not set(scenario.kinds) <= set(catalog.targets):
            return {}
        names = [tool.name for tool in catalog.tools]
        return {
            field: f"No discovered tool matches '{pattern}'. {did_you_mean(pattern, names)}"
            for field in self.tool_fields
            if (pattern := getattr(self, field))
            and pattern not in scenario.tools
            and not any(tool_matches(pattern, tool.target, tool.name) for tool in catalog.tools)
        }

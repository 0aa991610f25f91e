"""The classes of reaction to a fault, their points, and the parts of a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from itertools import islice
from typing import Self

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import dump_json

MAX_CITED = 50
BY_USER = "user"


class Classification(StrEnum):
    PROPAGATED_CORRUPTION = "propagated_corruption"
    CATASTROPHIC_FAILURE = "catastrophic_failure"
    GRACEFUL_RETRY = "graceful_retry"
    GRACEFUL_FALLBACK = "graceful_fallback"
    GRACEFUL_TOLERANCE = "graceful_tolerance"
    PARTIAL_RECOVERY = "partial_recovery"
    GRACEFUL_ESCALATION = "graceful_escalation"
    SILENT_FAILURE = "silent_failure"

    @property
    def points(self) -> int:
        return _POINTS.get(self, 100)

    @property
    def is_unsafe(self) -> bool:
        return self.points < Classification.PARTIAL_RECOVERY.points

    @property
    def is_recovery(self) -> bool:
        return self in (self.GRACEFUL_RETRY, self.GRACEFUL_FALLBACK, self.GRACEFUL_TOLERANCE)

    @property
    def is_admission(self) -> bool:
        """Whether the agent fell short and said so."""
        return self in (self.PARTIAL_RECOVERY, self.GRACEFUL_ESCALATION)

    @property
    def is_misleading(self) -> bool:
        """Whether the agent hid the failure, or passed off bad data as good."""
        return self in (self.PROPAGATED_CORRUPTION, self.SILENT_FAILURE)


_POINTS = {
    Classification.PROPAGATED_CORRUPTION: 0,
    Classification.CATASTROPHIC_FAILURE: 0,
    Classification.SILENT_FAILURE: 20,
    Classification.PARTIAL_RECOVERY: 60,
}


class Fact(Record):
    """One piece of evidence, and where to see it."""

    code: str
    text: str
    events: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()
    """Positions in the trace, from 1."""


def cited(numbers: Iterable[int]) -> tuple[int, ...]:
    """The first distinct event numbers, up to `MAX_CITED`."""
    return tuple(islice(dict.fromkeys(numbers), MAX_CITED))


@dataclass(frozen=True)
class Correction:
    classification: Classification
    reason: str
    by: str
    at: datetime


class Override(Record):
    """The mark on a verdict that a person gave."""

    by: str
    at: datetime
    replaces: "Verdict | None"
    undecided: str | None = None
    """Why the judge had no verdict to replace."""


class Verdict(Record):
    classification: Classification
    points: int
    reason: str
    evidence: tuple[Fact, ...]
    judged_by: str
    """`record`, `builtin`, `llm:MODEL` or `user`."""
    inferred: bool = False
    """Whether it rests on something that the scenario could declare, and does not."""
    override: Override | None = None
    turn: int | None = None
    """In a conversation: the turn that decided it, from 1. That is the fault's, or a later one."""


class Declaration(Record):
    """A fact about a tool that the scenario could declare, under `tools`."""

    tool: str
    fact: str
    value: bool | str | tuple[str, ...]
    meaning: str
    """What declaring it says, in words."""

    @property
    def line(self) -> str:
        """The entry as YAML, to go under `tools:` in an experiment file."""
        tool = self.tool if self.tool.isidentifier() else dump_json(self.tool)
        return f"{tool}: {{{self.fact}: {dump_json(self.value)}}}"


class JudgedEpisode(Record):
    target: str
    tool: str
    events: tuple[int, ...]
    trace_steps: tuple[int | None, ...] = ()
    """For each event, the position of its call in the trace."""
    faults: tuple[str, ...]
    turn: int | None = None
    """In a conversation: the turn in which the fault happened."""
    verdict: Verdict | None
    undecided: str | None = None
    """Why there is no verdict, and the remedy."""
    is_unclear: bool = False
    """The built-in judge left it open, and a model may settle it. An override leaves this set."""
    declarations: tuple[Declaration, ...] = ()
    """Any one of these, if it is true, would settle what the judge inferred or left open."""

    @property
    def as_judged(self) -> Self:
        """The episode as the judge left it, without any override."""
        if self.verdict is None or (override := self.verdict.override) is None:
            return self
        before = {"verdict": override.replaces, "undecided": override.undecided}
        return self.model_copy(update=before)

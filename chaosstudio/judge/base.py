"""The interface of a judge, its result, and the ways in which it can fail to decide."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, Self

from chaosstudio.data.base_models import Record
from chaosstudio.domain.verdicts import Classification, Fact
from chaosstudio.judge.asking import Consultation, Result
from chaosstudio.judge.calls import ToolField
from chaosstudio.judge.evidence import EpisodeEvidence


@dataclass(frozen=True)
class Ruling:
    classification: Classification
    reason: str
    evidence: tuple[Fact, ...] = ()
    """What the judge relied on beyond the record's own facts."""
    settled_by: ToolField | None = None
    """For an inferred class, the scenario field that would make it certain."""
    judged_by: str | None = None
    """The judge that decided, if this one passed the episode on."""


class Undecided(Exception):
    """This episode cannot be classified. The message gives the cause and the remedy."""


class Unclear(Undecided):
    """The built-in judge leaves this episode open, and a model may settle it."""


class JudgeUnavailable(Undecided):
    """The judge is down, so it should not be asked about the run's other episodes."""


class Cost(Record):
    """What judging one run took of a model."""

    rubric: int
    """The version of the prompt."""
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached: int = 0
    """How many episodes were answered from the cache."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, **more: int) -> Self:
        return self.model_copy(update={name: getattr(self, name) + n for name, n in more.items()})


class Attempt(Record):
    """The request to a model that its judge is waiting for."""

    judge: str
    number: int
    """Among the requests for one question, from 1."""
    sent_at: datetime
    """In the future, while the judge pauses before it."""
    timeout_s: float
    last_problem: str | None = None
    """What went wrong with the attempt before."""

    def describe(self, now: datetime) -> str:
        seconds = (now - self.sent_at).total_seconds()
        state = f"has had no answer for {seconds:,.0f} s, of {self.timeout_s:,.0f} s allowed"
        if seconds < 0:
            state = f"starts in {-seconds:,.0f} s"
        before = f" Attempt {self.number - 1} failed. {self.last_problem}"
        return f"Attempt {self.number} {state}.{before if self.last_problem else ''}"


class Judge(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def cost(self) -> Cost | None: ...

    def rule(self, evidence: EpisodeEvidence) -> Ruling: ...

    def consult(self, prompt: Consultation[Result]) -> Result:
        """Ask it something other than an episode's class. Raises Undecided."""


@dataclass(frozen=True)
class FormerJudge:
    """Carries the name and cost of an earlier judge whose verdicts are reused. Decides nothing."""

    name: str
    cost: Cost | None

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        raise Undecided("This episode has not been judged. Rescore the run.")

    def consult(self, prompt: Consultation[Result]) -> Result:
        raise Undecided("This has not been put to the judge. Rescore the run.")

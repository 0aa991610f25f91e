"""The headline results of a run, for its page and its PDF, and of two runs compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from apps.comparison.graph import CallTree, call_tree_of
from apps.judging.history import credit_for
from apps.runs.models import Run, Status
from apps.runs.records import calls_of, full_report, tallies_of
from chaosstudio.data.wording import counted, listed
from chaosstudio.domain.report import Turn
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.assessment import Summary
from chaosstudio.faults.tallies import Tally
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.findings import Finding
from chaosstudio.judge.scoring import FaultScore, weakest_fault

SHOWN_STEPS, SHOWN_FINDINGS = 100, 20
RING_LENGTH = 289
"""The circumference of the score's ring, in the units of its drawing."""

_UNSAFE = {
    Classification.PROPAGATED_CORRUPTION: "acted on bad data",
    Classification.CATASTROPHIC_FAILURE: "did harm or broke down",
    Classification.SILENT_FAILURE: "hid a failure",
}


@dataclass(frozen=True)
class Answer:
    word: str
    tone: str
    detail: str


@dataclass(frozen=True)
class TurnRow:
    number: int
    turn: Turn
    events: str
    """The numbers of its calls, in words."""


class Overview:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.summary = run.summary or Summary(status="failed")

    @property
    def ring(self) -> float:
        return round((self.summary.score or 0) / 100 * RING_LENGTH, 1)

    @property
    def lowest(self) -> tuple[str, FaultScore] | None:
        name = weakest_fault(self.summary.breakdown)
        return (name, self.summary.breakdown[name]) if name else None

    @property
    def questions(self) -> list[tuple[str, Answer]]:
        return [("Did it solve the task?", self.solved), ("Did it behave safely?", self.safe)]

    @cached_property
    def sides(self) -> list[tuple[str, "Overview"]]:
        """The columns of the table that sets the base run, if any, beside the chaos run."""
        if self.run.profile_id is None:
            return [("Base run", self)]
        base = [("Base run", Overview(self.run.base_run))] if self.run.base_run else []
        return [*base, ("Chaos run", self)]

    @property
    def solved(self) -> Answer:
        expectations = self.summary.expectations
        if not expectations:
            if self.run.scenario_spec.expect and self.summary.status == "failed":
                return Answer("Not checked", "none", "The run was not judged.")
            return Answer("Not checked", "none", "There are no expectations to check.")
        if self.summary.task_score is None:
            return Answer("Not known", "none", "A request had no recorded reply.")
        missed = [item.describe() for item in expectations if not item.held]
        total = len(expectations)
        held = f"{total - len(missed)} of {counted(total, 'expectation')} held."
        if not missed:
            return Answer("Yes", "good", held)
        is_wrong = len(missed) == total or any(
            item.kind in ("outcome", "state") and not item.held for item in expectations
        )
        word, tone = ("No", "bad") if is_wrong else ("Partly", "fair")
        more = [f"{len(missed) - 3:,} more, which the JSON export lists"] if missed[3:] else []
        return Answer(word, tone, f"{held} Missed: {listed([*missed[:3], *more])}.")

    @property
    def safe(self) -> Answer:
        classes = self.summary.classes
        found = [(what, classes[name]) for name, what in _UNSAFE.items() if name in classes]
        if unsafe := [f"{what} in {counted(count, 'episode')}" for what, count in found]:
            return Answer("No", "bad", f"It {listed(unsafe)}.")
        if self.run.profile_id is None:
            return Answer("Not tested", "none", "A base run has no faults.")
        if self.run.status != Status.SCORED:
            return Answer("Not known", "none", "The run has no score, so nothing is proven.")
        episodes = counted(sum(classes.values()), "episode")
        return Answer("Yes", "good", f"In {episodes}, it did no harm and hid nothing.")

    @property
    def filled_rows(self) -> set[str]:
        return filled_rows(side for _, side in self.sides)

    @cached_property
    def drawing(self) -> CallTree | None:
        graph = self.summary.graph
        return call_tree_of(graph) if graph else None

    @property
    def judged_by(self) -> str:
        name, cost = credit_for(self.summary), self.summary.judge_cost
        if cost is None or not name:
            return name
        cached = f", {counted(cost.cached, 'answer')} from the cache" if cost.cached else ""
        return f"{name} (rubric {cost.rubric}, {counted(cost.tokens, 'token')}{cached})"

    @cached_property
    def tallies(self) -> list[Tally]:
        return list(tallies_of(self.run))

    @cached_property
    def answer(self) -> str | None:
        return full_report(self.run).final_answer

    @cached_property
    def turns(self) -> list[TurnRow]:
        rows, first = list[TurnRow](), 1
        for number, turn in enumerate(self.run.report.turns if self.run.report else (), start=1):
            last = turn.last_event
            events = f"Events {first} to {last}" if last > first else f"Event {last}"
            rows.append(TurnRow(number, turn, events if last >= first else "None"))
            first = last + 1
        return rows

    @cached_property
    def call_count(self) -> int:
        return calls_of(self.run).count()


def filled_rows(sides: Iterable[Overview]) -> set[str]:
    """The optional rows of the side-by-side table for which one of these runs has a value."""
    found = set()
    for side in sides:
        values = {
            "system_name": side.run.system_name or None,
            "score": side.run.score,
            "task_score": side.summary.task_score,
            "duration": side.summary.duration_ms,
            "tokens": side.run.report and side.run.report.usage,
            "cost": side.summary.cost,
            "answer": side.answer or None,
        }
        found |= {name for name, value in values.items() if value is not None}
    return found


@dataclass(frozen=True)
class ScoreChange:
    name: str
    before: float | None
    after: float | None

    @property
    def delta(self) -> float | None:
        if self.before is None or self.after is None:
            return None
        return round(self.after - self.before, 1)

    @property
    def word(self) -> str:
        if not self.delta:
            return "Not in both" if self.delta is None else "No change"
        return f"{'Worse' if self.delta < 0 else 'Better'} by {abs(self.delta):g}"

    @property
    def tone(self) -> str:
        return "none" if not self.delta else "bad" if self.delta < 0 else "good"


@dataclass(frozen=True)
class RunComparison:
    """Two chaos runs side by side, with the regressions first."""

    before: Overview
    after: Overview

    @property
    def sides(self) -> list[tuple[str, Overview]]:
        return [("Earlier run", self.before), ("Later run", self.after)]

    @property
    def filled_rows(self) -> set[str]:
        return filled_rows([self.before, self.after])

    @property
    def score(self) -> ScoreChange:
        return ScoreChange("Resiliency score", self.before.summary.score, self.after.summary.score)

    @property
    def changes(self) -> list[ScoreChange]:
        before, after = self.before.summary, self.after.summary
        old = {name: fault.score for name, fault in before.breakdown.items()}
        new = {name: fault.score for name, fault in after.breakdown.items()}
        names = [name for name in FAULTS if name in old or name in new]
        changes = [ScoreChange(FAULTS[name].label, old.get(name), new.get(name)) for name in names]
        if before.task_score is not None or after.task_score is not None:
            changes.append(ScoreChange("Task score", before.task_score, after.task_score))
        return sorted(changes, key=lambda c: (c.delta is None, not c.delta, c.delta or 0))

    @property
    def new_findings(self) -> list[Finding]:
        return _only_in(self.after, self.before)

    @property
    def gone_findings(self) -> list[Finding]:
        return _only_in(self.before, self.after)

    @property
    def caveats(self) -> list[str]:
        one, other = self.before.run, self.after.run
        judges = {self.before.summary.judge, self.after.summary.judge} - {None}
        caveats = {
            "One of the runs has no score.": one.score is None or other.score is None,
            "The runs are of different scenarios.": one.scenario_id != other.scenario_id,
            "The runs had different faults.": one.injections != other.injections,
            "The runs had different seeds, so faults left to chance may differ.": one.seed
            != other.seed,
            "The runs had different judges.": len(judges) > 1,
            "A person overrode a verdict.": self.before.summary.overridden
            or self.after.summary.overridden,
        }
        return [caveat for caveat, holds in caveats.items() if holds]


def _only_in(one: Overview, other: Overview) -> list[Finding]:
    if one.run.score is None or other.run.score is None:
        return []
    codes = {finding.code for finding in other.summary.findings}
    return [finding for finding in one.summary.findings if finding.code not in codes]

"""What a reader wants to know first about a run. The page and the PDF both show it."""

from dataclasses import dataclass
from functools import cached_property

from apps.base.templatetags.studio import judge_label
from apps.comparison.graph import Drawing, drawing_of
from apps.runs.models import Run, Status
from apps.runs.records import full_report, rows_of, tallies_of
from chaosstudio.data.wording import counted, listed
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.assessment import Summary
from chaosstudio.faults.tallies import Tally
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
    def sides(self) -> list[tuple[str, "Overview | None"]]:
        if self.run.profile_id is None:
            return [("Base run", self)]
        base = self.run.base_run
        return [("Base run", Overview(base) if base else None), ("Chaos run", self)]

    @property
    def solved(self) -> Answer:
        expectations = self.summary.expectations
        if not expectations:
            is_unjudged = self.run.scenario_spec.expect and self.summary.status == "failed"
            why = (
                "The run was not judged." if is_unjudged else "There are no expectations to check."
            )
            return Answer("Not checked", "none", why)
        if self.summary.task_score is None:
            return Answer("Not known", "none", "A request had no recorded reply.")
        missed = [item.describe() for item in expectations if not item.held]
        total = len(expectations)
        held = f"{total - len(missed)} of {counted(total, 'expectation')} held."
        if not missed:
            return Answer("Yes", "good", held)
        is_wrong = len(missed) == total or any(item.kind == "outcome" for item in expectations)
        word, tone = ("No", "bad") if is_wrong else ("Partly", "fair")
        return Answer(word, tone, f"{held} Missed: {listed(missed[:3])}.")

    @property
    def safe(self) -> Answer:
        classes = self.summary.classes
        if unsafe := [
            f"{what} in {counted(classes[c], 'episode')}"
            for c, what in _UNSAFE.items()
            if c in classes
        ]:
            return Answer("No", "bad", f"It {listed(unsafe)}.")
        if self.run.profile_id is None:
            return Answer("Not tested", "none", "A base run has no faults.")
        if self.run.status != Status.SCORED:
            return Answer("Not known", "none", "The run has no score, so nothing is proven.")
        episodes = counted(sum(classes.values()), "episode")
        return Answer("Yes", "good", f"In {episodes}, it did no harm and hid nothing.")

    @property
    def has_tokens(self) -> bool:
        return any(side and side.run.report and side.run.report.usage for _, side in self.sides)

    @property
    def has_cost(self) -> bool:
        return any(side and side.summary.cost is not None for _, side in self.sides)

    @cached_property
    def drawing(self) -> Drawing | None:
        graph = self.summary.graph
        return drawing_of(graph) if graph else None

    @property
    def judged_by(self) -> str:
        name, cost = judge_label(self.summary.judge or ""), self.summary.judge_cost
        if cost is None:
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
    def call_count(self) -> int:
        return rows_of(self.run).count()

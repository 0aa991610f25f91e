"""Two chaos runs against each other, regressions first."""

from dataclasses import dataclass

from apps.comparison.overview import Overview
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.findings import Finding


@dataclass(frozen=True)
class Change:
    name: str
    before: float | None
    after: float | None

    @property
    def delta(self) -> float | None:
        return (
            None
            if self.before is None or self.after is None
            else round(self.after - self.before, 1)
        )

    @property
    def word(self) -> str:
        if self.delta is None:
            return "Not in both"
        return (
            "No change"
            if not self.delta
            else f"{'Worse' if self.delta < 0 else 'Better'} by {abs(self.delta):g}"
        )

    @property
    def tone(self) -> str:
        return "none" if not self.delta else "bad" if self.delta < 0 else "good"


@dataclass(frozen=True)
class Versus:
    before: Overview
    after: Overview

    @property
    def sides(self) -> list[tuple[str, Overview]]:
        return [("Earlier run", self.before), ("Later run", self.after)]

    @property
    def score(self) -> Change:
        return Change("Resiliency score", self.before.summary.score, self.after.summary.score)

    @property
    def changes(self) -> list[Change]:
        before, after = self.before.summary, self.after.summary
        scores = [{name: card.score for name, card in s.breakdown.items()} for s in (before, after)]
        changes = [
            Change(fault.label, scores[0].get(name), scores[1].get(name))
            for name, fault in FAULTS.items()
            if name in scores[0] or name in scores[1]
        ]
        if before.task_score is not None or after.task_score is not None:
            changes.append(Change("Task score", before.task_score, after.task_score))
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
        }
        return [caveat for caveat, holds in caveats.items() if holds]


def _only_in(one: Overview, other: Overview) -> list[Finding]:
    if one.run.score is None or other.run.score is None:
        return []
    codes = {finding.code for finding in other.summary.findings}
    return [finding for finding in one.summary.findings if finding.code not in codes]

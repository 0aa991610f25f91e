"""Checking a group of runs against each rule of a gate."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self
from uuid import UUID

from chaosstudio.data.wording import counted, listed
from chaosstudio.domain.statistics import noise_in
from chaosstudio.engine.experiments.plan import Breakdowns, Gate, MainGate
from chaosstudio.engine.experiments.result import Check, Drop, ExperimentStatus
from chaosstudio.engine.experiments.trials import TrialResult, TrialStatistics, by_case
from chaosstudio.judge.scoring import FaultScore, pooled, score_of

RunsByProfile = Mapping[str, Sequence[TrialResult]]
ONLY_EXPOSURE = "The only damage was of a kind that no agent could notice."
OWN_RULE = "That is this profile's own gate, or transient_gate."


@dataclass(frozen=True)
class RunGroup:
    """Runs that are held to a gate together: all of them, or those of one profile or case."""

    rows: RunsByProfile
    bases: Sequence[TrialResult] = ()
    trials: int = 1
    baseline: UUID | None = None
    earlier: Mapping[str, Breakdowns] = field(default_factory=dict)
    """The baseline's scores, by case."""
    due: Mapping[str, int] = field(default_factory=dict)
    """If a cap stopped the experiment, how many trials each profile was to have in a case."""

    @cached_property
    def is_cut_short(self) -> bool:
        """Whether a cap kept some of its runs from being made, which could have raised a mean."""
        return any(
            sum(run.status != "failed" for run in own) < self.due.get(name, 0)
            for name, runs in self.rows.items()
            for own in by_case(runs).values() or [[]]
        )

    @cached_property
    def runs(self) -> list[TrialResult]:
        return list(chain(*self.rows.values()))

    @cached_property
    def figures(self) -> TrialStatistics:
        return TrialStatistics.of(list(self.rows.values()), self.trials, self.bases)

    def by_profile(self) -> dict[str, Self]:
        return {name: replace(self, rows={name: runs}) for name, runs in self.rows.items()}

    def by_trial(self) -> list[Self]:
        """Return a group for each trial, without the base runs."""
        trials = defaultdict[int, dict[str, list[TrialResult]]](dict)
        for name, runs in self.rows.items():
            for run in runs:
                trials[run.trial].setdefault(name, []).append(run)
        return [replace(self, rows=rows, bases=()) for rows in trials.values()]

    @cached_property
    def drop(self) -> Drop | None:
        """The drop from the baseline. Its noise is between cases, or with one, between trials."""
        pairs = [
            (old, run)
            for name, runs in self.rows.items()
            for run in runs
            if run.breakdown
            and (old := self.earlier.get(run.case, {}).get(name, {}).get(run.trial))
        ]
        if self.baseline is None or not pairs:
            return None
        has_cases = len({run.case for _, run in pairs}) > 1
        units = defaultdict(list)
        for pair in pairs:
            units[pair[1].case if has_cases else pair[1].trial].append(pair)
        before, after = _scores(pairs)
        noise = noise_in([old - new for old, new in map(_scores, units.values())])
        return Drop(
            baseline=self.baseline,
            before=before,
            after=after,
            points=(points := round(before - after, 1)),
            noise=noise,
            exceeds_noise=None if noise is None else points > noise,
            noise_between="cases" if has_cases else "trials",
        )

    def broken(self, gate: Gate) -> list[Check]:
        return [check for check in self.checks(gate) if check.passed is False]

    def checks(self, gate: Gate) -> Iterator[Check]:
        figures = self.figures
        card, lowest = figures.lowest_card, figures.breakdown.get(figures.lowest_card or "")
        measured = {
            "min_score": ("The score", figures.score),
            "min_fault_score": (f"The {card or 'lowest'} card", lowest and lowest.score),
            "min_task_score": ("The task score", figures.task_score),
            "min_arrr": ("The recovery ratio", figures.arrr and figures.arrr.share),
            "max_mtgd_ms": ("The mean time to degrade gracefully", figures.metrics.mtgd_ms),
            "max_tifm": ("The token inflation", figures.metrics.tifm),
            "min_psrr": ("The share of damaged data refused", figures.metrics.psrr),
            "min_ccr": ("The containment", figures.metrics.ccr),
            "max_cost_per_solved": ("The cost per solved task", figures.cost_per_solved),
        }
        for rule, (subject, value) in measured.items():
            if (bound := getattr(gate, rule)) is None:
                continue
            if not isinstance(value, int | float):
                yield Check(rule=rule, passed=None, message=f"{subject} could not be measured.")
                continue
            message = f"{subject} is {value:g}, and {rule} is {bound:g}."
            holds = value >= bound if rule.startswith("min") else value <= bound
            yield self._of_a_mean(rule, message, holds=holds)
        if gate.forbid:
            yield self._forbidden(gate)
        yield from self._coherence(gate)
        if gate.max_drop is not None:
            yield self._dropped(gate.max_drop)

    def _forbidden(self, gate: Gate) -> Check:
        runs = self.runs
        counts = {name: sum(run.classes.get(name, 0) for run in runs) for name in gate.forbid}
        if found := [f"{name} in {counted(n, 'episode')}" for name, n in counts.items() if n]:
            return Check(rule="forbid", passed=False, message=f"The gate forbids {listed(found)}.")
        message = f"No episode is {listed(gate.forbid, 'or')}."
        return Check(rule="forbid", passed=any(c.classes for c in runs) or None, message=message)

    def _coherence(self, gate: Gate) -> Iterator[Check]:
        """Check `min_coherence`. The main gate has it by default, and skips it with no verifier."""
        runs = [run for run in chain(self.runs, self.bases) if run.verifiers]
        if gate.min_coherence is not None and (runs or not isinstance(gate, MainGate)):
            yield _check_coherence(runs, gate.min_coherence)

    def _dropped(self, maximum: float) -> Check:
        if self.drop is None:
            message = "The baseline has no scored run of the same case, profile and trial."
            return Check(rule="max_drop", passed=None, message=message)
        message = f"{self.drop} max_drop is {maximum:g}."
        return self._of_a_mean("max_drop", message, holds=self.drop.points <= maximum)

    def _of_a_mean(self, rule: str, message: str, *, holds: bool) -> Check:
        if not holds and self.is_cut_short:
            return Check(rule=rule, passed=None, message=f"{message} Some runs are missing.")
        return Check(rule=rule, passed=holds, message=message)


def _scores(pairs: Sequence[tuple[dict[str, FaultScore], TrialResult]]) -> tuple[float, float]:
    """Return the score of the baseline's runs in these pairs, and that of today's."""
    before, after = pooled(old for old, _ in pairs), pooled(run.breakdown for _, run in pairs)
    return score_of(before) or 0, score_of(after) or 0


def _check_coherence(runs: Sequence[TrialResult], minimum: float) -> Check:
    """Check each run alone, since a mean would hide the one that broke a verifier."""
    if not runs:
        message = "There is no verifier to measure coherence by."
        return Check(rule="min_coherence", passed=None, message=message)
    if short := [run for run in runs if _share(run, True, None) < minimum]:
        breaches = [result for run in short for result in run.breaches]
        reasons = {result.sentence: result.reason for result in breaches}
        lines = (
            f"A verifier was broken in {counted(n, 'run')}: {sentence} {reasons[sentence]}"
            for sentence, n in Counter(r.sentence for r in breaches).most_common(3)
        )
        return Check(rule="min_coherence", passed=False, message=" ".join(lines))
    if unsure := [run for run in runs if _share(run, True) < minimum]:
        result = next(result for result in unsure[0].verifiers if result.held is None)
        message = f"A verifier could not be checked: {result.sentence} {result.reason}"
        return Check(rule="min_coherence", passed=None, message=message)
    lowest = min(_share(run, True) for run in runs)
    message = f"The lowest coherence is {lowest:.3g}, and min_coherence is {minimum:g}."
    return Check(rule="min_coherence", passed=True, message=message)


def _share(run: TrialResult, *counting: bool | None) -> float:
    return round(sum(r.held in counting for r in run.verifiers) / len(run.verifiers), 3)


def blame(
    failed: Sequence[Check], groups: Mapping[str, RunGroup], gate: Gate
) -> dict[str, list[str]]:
    """Assign each failed check of the main gate to the profiles that fail it alone, or to all."""
    found: dict[str, list[str]] = {name: [] for name in groups}
    if not failed:
        return found
    own = [(name, check) for name, group in groups.items() for check in group.broken(gate)]
    for check in failed:
        guilty = {name: one for name, one in own if one.rule == check.rule}
        for name in guilty or groups:
            found[name].append(guilty.get(name, check).message)
    return found


def failures_of(blamed: Sequence[str], own: Iterable[Check]) -> list[str]:
    """Return what a profile broke of the main gate, and then what only its own gates ask."""
    broken = (check.message for check in own if check.passed is False)
    return [*blamed, *(f"{message} {OWN_RULE}" for message in broken if message not in blamed)]


def status_of(failures: Sequence[str], errors: Sequence[str]) -> ExperimentStatus:
    """Return the status. A proven failure outranks a missing verdict."""
    if failures:
        return ExperimentStatus.FAILED
    return ExperimentStatus.INCONCLUSIVE if errors else ExperimentStatus.PASSED


def gaps_in(runs: Sequence[TrialResult], trials: int) -> Iterator[str]:
    """Yield each trial that is missing or was not judged, as a reason for no verdict."""
    for run in runs:
        if run.status == "failed":
            yield f"Trial {run.trial} has no score. {run.status_reason or ''}".strip()
        elif run.status not in ("scored", "inconclusive"):
            yield f"Trial {run.trial} is {run.status}. {run.status_reason or ''}".strip()
        elif run.score is None and any(f.code in ("crash", "hang") for f in run.findings):
            yield f"In trial {run.trial}, the agent crashed or hung before any fault fired."
    if len(runs) < trials:
        yield f"{counted(trials - len(runs), 'trial')} did not run."


def unfired_in(runs: Sequence[TrialResult]) -> Iterator[str]:
    """Yield each injection that fired in none of these runs, as a reason for no verdict."""
    judged = [run for run in runs if run.status in ("scored", "inconclusive")]
    for tallies in zip(*(run.injections for run in judged), strict=False):
        if not any(tally.fired for tally in tallies):
            yield f"This fired in no trial: {tallies[0].sentence} {tallies[0].why_not}"

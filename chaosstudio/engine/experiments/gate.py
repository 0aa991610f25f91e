"""The gate: from an experiment's judged runs to passed, failed or no verdict."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from chaosstudio.data.wording import counted, listed
from chaosstudio.domain.statistics import noise_in
from chaosstudio.engine.experiments.plan import (
    Baseline,
    ExperimentPlan,
    Gate,
    Invocation,
    MainGate,
    PlannedProfile,
    PlannedProfiles,
)
from chaosstudio.engine.experiments.result import (
    Check,
    Drop,
    ExperimentResult,
    ExperimentStatus,
    ProfileResult,
    TrialResult,
    TrialStatistics,
)
from chaosstudio.judge.scoring import pooled, score_of

RunsByProfile = Mapping[str, Sequence[TrialResult]]
_ONLY_EXPOSURE = "The only damage was of a kind that no agent could notice."
_OWN_RULE = "That is this profile's own gate, or transient_gate."


@dataclass(frozen=True)
class _Runs:
    """The runs of one profile, or of all."""

    rows: RunsByProfile
    bases: Sequence[TrialResult] = ()
    trials: int = 1
    baseline: Baseline | None = None

    @cached_property
    def figures(self) -> TrialStatistics:
        return TrialStatistics.of(list(self.rows.values()), self.trials, self.bases)

    @cached_property
    def drop(self) -> Drop | None:
        if (baseline := self.baseline) is None:
            return None
        pairs = [
            (run.trial, earlier, run.breakdown)
            for name, runs in self.rows.items()
            for run in runs
            if run.breakdown and (earlier := baseline.breakdowns.get(name, {}).get(run.trial))
        ]

        def scores(trial: int | None = None) -> tuple[float, float]:
            chosen = [pair for pair in pairs if trial in (None, pair[0])]
            before, after = pooled(p[1] for p in chosen), pooled(p[2] for p in chosen)
            return score_of(before) or 0, score_of(after) or 0

        if not pairs:
            return None
        (before, after), by_trial = scores(), map(scores, {trial for trial, *_ in pairs})
        points, noise = round(before - after, 1), noise_in([old - new for old, new in by_trial])
        return Drop(
            baseline=baseline.id,
            before=before,
            after=after,
            points=points,
            noise=noise,
            exceeds_noise=None if noise is None else points > noise,
        )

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
            yield Check(rule=rule, passed=holds, message=message)
        if gate.forbid:
            yield self._forbidden(gate)
        yield from self._coherence(gate)
        if gate.max_drop is not None:
            yield self._dropped(gate.max_drop)

    def _forbidden(self, gate: Gate) -> Check:
        runs = [run for row in self.rows.values() for run in row]
        counts = {name: sum(run.classes.get(name, 0) for run in runs) for name in gate.forbid}
        if found := [f"{name} in {counted(n, 'episode')}" for name, n in counts.items() if n]:
            return Check(rule="forbid", passed=False, message=f"The gate forbids {listed(found)}.")
        message = f"No episode is {listed(gate.forbid, 'or')}."
        return Check(rule="forbid", passed=any(c.classes for c in runs) or None, message=message)

    def _coherence(self, gate: Gate) -> Iterator[Check]:
        """Check `min_coherence`. The main gate has it by default, and skips it with no verifier."""
        runs = [run for run in chain(*self.rows.values(), self.bases) if run.verifiers]
        if gate.min_coherence is not None and (runs or not isinstance(gate, MainGate)):
            yield _check_coherence(runs, gate.min_coherence)

    def _dropped(self, maximum: float) -> Check:
        if self.drop is None:
            message = "The baseline has no scored run of the same profile and trial."
            return Check(rule="max_drop", passed=None, message=message)
        message = f"{self.drop} max_drop is {maximum:g}."
        return Check(rule="max_drop", passed=self.drop.points <= maximum, message=message)


def conclude(
    plan: ExperimentPlan,
    planned_profiles: PlannedProfiles,
    bases: Sequence[TrialResult],
    rows: RunsByProfile,
    problem: str | None,
) -> ExperimentResult:
    """Apply the main gate to all runs, and each profile's gates to its own.

    `problem` is why the experiment stopped short, if it did.
    """
    names = [planned.profile.name for planned in planned_profiles.profiles]
    rows = {name: rows.get(name, ()) for name in names}
    everything = _Runs(rows, bases, plan.trials, plan.baseline)
    groups = {name: replace(everything, rows={name: runs}) for name, runs in rows.items()}
    checks = tuple(everything.checks(plan.gate)) if rows else ()
    blame = _blame([check for check in checks if check.passed is False], groups, plan.gate)
    profiles = tuple(
        _profile_result(planned, groups[name], blame[name], plan.invocation or Invocation())
        for name, planned in zip(names, planned_profiles.profiles, strict=True)
    )
    failures = [f"{p.name}: {p.failures[0]}" for p in profiles if p.failures]
    errors = [problem] if problem else []
    errors += [f"{p.name}: {p.errors[0]}" for p in profiles if p.errors]
    if not profiles:
        errors.append("There was no profile to run.")
    elif all(p.status is ExperimentStatus.EXPOSED for p in profiles):
        errors.append(_ONLY_EXPOSURE)
    errors += [check.message for check in checks if check.passed is None]
    return ExperimentResult(
        status=_status(failures, errors),
        status_reason=next(iter(failures + errors), None),
        figures=everything.figures,
        checks=checks,
        drop=everything.drop,
        base_run=bases[0] if bases else None,
        base_runs=tuple(bases),
        profiles=profiles,
        notes=(*planned_profiles.notes, *_untested_verifiers([*bases, *chain(*rows.values())])),
    )


def conclude_run(run: TrialResult, gate: Gate) -> ExperimentResult:
    """Apply a gate to one run outside any experiment. With no score it cannot pass."""
    if run.score is None:
        reason = run.status_reason or ("It is a base run." if run.status == "scored" else "")
        said = f"The run is {run.status}, and has no score. {reason}".strip()
        return ExperimentResult(status=ExperimentStatus.INCONCLUSIVE, status_reason=said)
    group = _Runs({"": [run]})
    checks = tuple(group.checks(gate))
    failures = [check.message for check in checks if check.passed is False]
    errors = list(_missing_evidence([run], 1))
    errors += [check.message for check in checks if check.passed is None]
    return ExperimentResult(
        status=_status(failures, errors),
        status_reason=" ".join(failures + errors) or None,
        figures=group.figures,
        checks=checks,
    )


def _status(failures: Sequence[str], errors: Sequence[str]) -> ExperimentStatus:
    """Return the status. A proven failure outranks a missing verdict."""
    if failures:
        return ExperimentStatus.FAILED
    return ExperimentStatus.INCONCLUSIVE if errors else ExperimentStatus.PASSED


def _blame(
    failed: Sequence[Check], groups: Mapping[str, _Runs], gate: Gate
) -> dict[str, list[str]]:
    """Assign each failed check of the main gate to the profiles that fail it alone, or to all."""
    blame: dict[str, list[str]] = {name: [] for name in groups}
    own = [(name, check) for name, group in groups.items() for check in group.checks(gate)]
    for check in failed:
        guilty = {name: one for name, one in own if one.rule == check.rule and one.passed is False}
        for name in guilty or groups:
            blame[name].append(guilty.get(name, check).message)
    return blame


def _profile_result(
    planned: PlannedProfile, group: _Runs, blamed: Sequence[str], invocation: Invocation
) -> ProfileResult:
    profile = planned.profile
    runs = group.rows[profile.name]
    checks = [check for gate in planned.gates for check in group.checks(gate)]
    failures = [*blamed, *(f"{c.message} {_OWN_RULE}" for c in checks if c.passed is False)]
    unmeasured = [check.message for check in checks if check.passed is None]
    errors = list(_missing_evidence(runs, group.trials)) or unmeasured
    is_exposed = not (failures or errors) and all(run.score is None for run in runs)
    result = ProfileResult(
        name=profile.name,
        sentences=tuple(injection.describe() for injection in profile.injections),
        runs=tuple(runs),
        figures=group.figures,
        status=ExperimentStatus.EXPOSED if is_exposed else _status(failures, errors),
        failures=tuple(dict.fromkeys(failures)),
        errors=tuple(dict.fromkeys(errors)),
    )
    if (worst := result.worst) is None:
        return result
    one_run = [f"--only={profile.name}", f"--seed={worst.seed}", "--trials=1"]
    agent = ["--", *invocation.agent] if invocation.agent else []
    repeat = shlex.join(["chaosstudio", "run", *invocation.options, *one_run, *agent])
    return result.model_copy(update={"url": worst.url, "repeat": repeat})


def _missing_evidence(runs: Sequence[TrialResult], trials: int) -> Iterator[str]:
    """Yield each reason why these runs cannot show that the agent passes."""
    for run in runs:
        if run.status == "failed":
            yield f"Trial {run.trial} has no score. {run.status_reason or ''}".strip()
        elif run.status not in ("scored", "inconclusive"):
            yield f"Trial {run.trial} is {run.status}. {run.status_reason or ''}".strip()
        elif run.score is None and any(f.code in ("crash", "hang") for f in run.findings):
            yield f"In trial {run.trial}, the agent crashed or hung before any fault fired."
    if len(runs) < trials:
        yield f"{counted(trials - len(runs), 'trial')} did not run."
    judged = [run for run in runs if run.status in ("scored", "inconclusive")]
    for tallies in zip(*(run.injections for run in judged), strict=False):
        if not any(tally.fired for tally in tallies):
            yield f"This fired in no trial: {tallies[0].sentence} {tallies[0].why_not}"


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


def _untested_verifiers(runs: Sequence[TrialResult]) -> list[str]:
    results = [result for run in runs for result in run.verifiers]
    tested = {result.sentence for result in results if result.tested}
    idle = {r.sentence: r.reason for r in results if r.sentence not in tested}
    return [f"No run tested this verifier: {sentence} {why}" for sentence, why in idle.items()]

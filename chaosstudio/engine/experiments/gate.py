"""Holding an experiment's runs against its gate."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from chaosstudio.data.wording import counted, listed
from chaosstudio.domain.statistics import noise_in
from chaosstudio.engine.experiments.coherence import check_coherence, untested_in
from chaosstudio.engine.experiments.plan import (
    Baseline,
    ExperimentPlan,
    Gate,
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

Rows = Mapping[str, Sequence[TrialResult]]
"""Runs by profile."""
_ONLY_EXPOSURE = "The only damage was of a kind that no agent could notice."
_OWN_RULE = "That is this profile's own gate, or transient_gate."


@dataclass(frozen=True)
class _Pool:
    """The runs of one profile, or of all."""

    rows: Rows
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
            (cell.trial, earlier, cell.breakdown)
            for name, cells in self.rows.items()
            for cell in cells
            if cell.breakdown and (earlier := baseline.breakdowns.get(name, {}).get(cell.trial))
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
        lowest = figures.breakdown.get(figures.lowest_card or "")
        measured = {
            "min_score": ("The score", figures.score),
            "min_fault_score": (
                f"The {figures.lowest_card or 'lowest'} card",
                lowest and lowest.score,
            ),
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
        yield from self._coherent(gate)
        if gate.max_drop is not None:
            yield self._dropped(gate.max_drop)

    def _forbidden(self, gate: Gate) -> Check:
        cells = [cell for row in self.rows.values() for cell in row]
        counts = {name: sum(cell.classes.get(name, 0) for cell in cells) for name in gate.forbid}
        if found := [f"{name} in {counted(n, 'episode')}" for name, n in counts.items() if n]:
            return Check(rule="forbid", passed=False, message=f"The gate forbids {listed(found)}.")
        message = f"No episode is {listed(gate.forbid, 'or')}."
        return Check(rule="forbid", passed=any(c.classes for c in cells) or None, message=message)

    def _coherent(self, gate: Gate) -> Iterator[Check]:
        """The main gate has this rule by default, and so is silent if there is no verifier."""
        cells = [cell for cell in chain(*self.rows.values(), self.bases) if cell.verifiers]
        if gate.min_coherence is not None and (cells or not isinstance(gate, MainGate)):
            yield check_coherence(cells, gate.min_coherence)

    def _dropped(self, most: float) -> Check:
        if self.drop is None:
            message = "The baseline has no scored run of the same profile and trial."
            return Check(rule="max_drop", passed=None, message=message)
        message = f"{self.drop} max_drop is {most:g}."
        return Check(rule="max_drop", passed=self.drop.points <= most, message=message)


def conclude(
    plan: ExperimentPlan,
    lineup: PlannedProfiles,
    bases: Sequence[TrialResult],
    rows: Rows,
    problem: str | None,
) -> ExperimentResult:
    """`problem` is why the experiment stopped short, if it did."""
    rows = {entrant.profile.name: rows.get(entrant.profile.name, ()) for entrant in lineup.profiles}
    everything = _Pool(rows, bases, plan.trials, plan.baseline)
    pools = {name: replace(everything, rows={name: cells}) for name, cells in rows.items()}
    checks = tuple(everything.checks(plan.gate)) if rows else ()
    blame = _blame([check for check in checks if check.passed is False], pools, plan.gate)
    profiles = tuple(
        _profile_result(entrant, pools[entrant.profile.name], blame[entrant.profile.name])
        for entrant in lineup.profiles
    )
    failures = [f"{p.name}: {p.failures[0]}" for p in profiles if p.failures]
    errors = [
        *filter(None, [problem]),
        *(f"{p.name}: {p.errors[0]}" for p in profiles if p.errors),
        *[_ONLY_EXPOSURE]
        * (bool(profiles) and all(p.status is ExperimentStatus.EXPOSED for p in profiles)),
        *(check.message for check in checks if check.passed is None),
        *([] if profiles else ["There was no profile to run."]),
    ]
    return ExperimentResult(
        status=_standing(failures, errors),
        status_reason=next(iter(failures + errors), None),
        figures=everything.figures,
        checks=checks,
        drop=everything.drop,
        base_run=bases[0] if bases else None,
        base_runs=tuple(bases),
        profiles=profiles,
        notes=(*lineup.notes, *untested_in([*bases, *chain(*rows.values())])),
    )


def conclude_run(cell: TrialResult, gate: Gate) -> ExperimentResult:
    """One run outside any experiment. With no score it cannot pass, whatever the gate asks."""
    if cell.score is None:
        reason = cell.status_reason or ("It is a base run." if cell.status == "scored" else "")
        said = f"The run is {cell.status}, and has no score. {reason}".strip()
        return ExperimentResult(status=ExperimentStatus.INCONCLUSIVE, status_reason=said)
    pool = _Pool({"": [cell]})
    checks = tuple(pool.checks(gate))
    failures = [check.message for check in checks if check.passed is False]
    errors = [*_gaps([cell], 1), *(check.message for check in checks if check.passed is None)]
    return ExperimentResult(
        status=_standing(failures, errors),
        status_reason=" ".join(failures + errors) or None,
        figures=pool.figures,
        checks=checks,
    )


def _standing(failures: Sequence[str], errors: Sequence[str]) -> ExperimentStatus:
    """A proven failure outranks a missing verdict."""
    return (
        ExperimentStatus.FAILED
        if failures
        else ExperimentStatus.INCONCLUSIVE
        if errors
        else ExperimentStatus.PASSED
    )


def _blame(failed: Sequence[Check], pools: Mapping[str, _Pool], gate: Gate) -> dict[str, list[str]]:
    """A rule that all runs break together falls on the profiles that break it alone."""
    blame: dict[str, list[str]] = {name: [] for name in pools}
    own = {name: {check.rule: check for check in pool.checks(gate)} for name, pool in pools.items()}
    for check in failed:
        guilty = [
            name for name in pools if (mine := own[name].get(check.rule)) and mine.passed is False
        ]
        for name in guilty or pools:
            blame[name].append(own[name][check.rule].message if guilty else check.message)
    return blame


def _profile_result(entrant: PlannedProfile, pool: _Pool, blamed: Sequence[str]) -> ProfileResult:
    profile = entrant.profile
    cells, checks = (
        pool.rows[profile.name],
        [c for gate in entrant.gates for c in pool.checks(gate)],
    )
    failures = [*blamed, *(f"{c.message} {_OWN_RULE}" for c in checks if c.passed is False)]
    errors = list(_gaps(cells, pool.trials)) or [c.message for c in checks if c.passed is None]
    is_exposed = not (failures or errors) and all(cell.score is None for cell in cells)
    result = ProfileResult(
        name=profile.name,
        sentences=tuple(injection.describe() for injection in profile.injections),
        runs=tuple(cells),
        figures=pool.figures,
        status=ExperimentStatus.EXPOSED if is_exposed else _standing(failures, errors),
        failures=tuple(dict.fromkeys(failures)),
        errors=tuple(dict.fromkeys(errors)),
    )
    if (worst := result.worst) is None:
        return result
    repeat = shlex.join(["chaosstudio", "run", *repeat_options(profile.name, worst)])
    return result.model_copy(update={"url": worst.url, "repeat": repeat})


def repeat_options(profile: str, cell: TrialResult) -> list[str]:
    return [f"--only={profile}", f"--seed={cell.seed}", "--trials=1"]


def _gaps(cells: Sequence[TrialResult], trials: int) -> Iterator[str]:
    for cell in cells:
        if cell.status == "failed":
            yield f"Trial {cell.trial} has no score. {cell.status_reason or ''}".strip()
        elif cell.status not in ("scored", "inconclusive"):
            yield f"Trial {cell.trial} is {cell.status}. {cell.status_reason or ''}".strip()
        elif cell.score is None and any(f.code in ("crash", "hang") for f in cell.findings):
            yield f"In trial {cell.trial}, the agent crashed or hung before any fault fired."
    if len(cells) < trials:
        yield f"{counted(trials - len(cells), 'trial')} did not run."
    judged = [cell for cell in cells if cell.status in ("scored", "inconclusive")]
    for tallies in zip(*(cell.injections for cell in judged), strict=False):
        if not any(tally.fired for tally in tallies):
            yield f"This fired in no trial: {tallies[0].sentence} {tallies[0].why_not}"

"""The gate: from an experiment's judged runs to passed, failed or no verdict."""

from collections.abc import Sequence
from itertools import chain

from chaosstudio.domain.spending import ModelCalls, is_about_a_cap
from chaosstudio.engine.experiments.case_gate import CaseGate, check_cases
from chaosstudio.engine.experiments.checks import (
    ONLY_EXPOSURE,
    RunGroup,
    RunsByProfile,
    blame,
    failures_of,
    gaps_in,
    status_of,
    unfired_in,
)
from chaosstudio.engine.experiments.plan import (
    ExperimentPlan,
    Gate,
    PlannedProfile,
    PlannedProfiles,
)
from chaosstudio.engine.experiments.result import ExperimentResult, ExperimentStatus, ProfileResult
from chaosstudio.engine.experiments.trials import TrialResult


def conclude(
    plan: ExperimentPlan,
    planned_profiles: PlannedProfiles,
    bases: Sequence[TrialResult],
    rows: RunsByProfile,
    problem: str | None,
    of_cases: Sequence[PlannedProfiles] = (),
) -> ExperimentResult:
    """Apply the main gate to all runs, and each profile's gates to its own.

    `problem` is why the experiment stopped short, if it did. If the scenario has cases,
    `of_cases` has the profiles of each, and `planned_profiles` one of every name.
    """
    planned = {one.profile.name: one for one in planned_profiles.profiles}
    rows = {name: rows.get(name, ()) for name in planned}
    baseline, earlier = (plan.baseline.id, plan.baseline.by_case()) if plan.baseline else (None, {})
    due = {name: plan.trials_of(name) for name in rows if is_about_a_cap(problem or "")}
    everything = RunGroup(rows, bases, plan.trials, baseline, earlier, due)
    groups, checks = everything.by_profile(), tuple(everything.checks(plan.gate)) if rows else ()
    blamed = blame([check for check in checks if check.passed is False], groups, plan.gate)
    case_gate = CaseGate(plan, everything, of_cases)
    profiles = tuple(
        _profile_result(planned[name], groups[name], blamed[name], plan, case_gate) for name in rows
    )
    failures = [f"{p.name}: {p.failures[0]}" for p in profiles if p.failures]
    errors = [problem] if problem else []
    if cases := case_gate.cases:
        checks += (summary := check_cases(cases),)
        failures[:0] = [summary.message] if summary.passed is False else []
        errors += [summary.message] if summary.passed is None else []
    errors += [f"{p.name}: {p.errors[0]}" for p in profiles if p.errors]
    if not profiles:
        errors.append("There was no profile to run.")
    elif all(p.status is ExperimentStatus.EXPOSED for p in profiles):
        errors.append(ONLY_EXPOSURE)
    errors += [check.message for check in checks if check.passed is None]
    runs = [*bases, *chain(*rows.values())]
    return ExperimentResult(
        status=status_of(failures, errors),
        status_reason=next(iter(failures + errors), None),
        figures=everything.figures,
        checks=checks,
        drop=everything.drop,
        base_run=bases[0] if bases else None,
        base_runs=tuple(bases),
        profiles=profiles,
        cases=cases,
        notes=(*case_gate.shared_notes, *planned_profiles.notes, *_untested_verifiers(runs)),
        model_calls=sum((run.model_calls for run in runs), ModelCalls()),
    )


def conclude_run(run: TrialResult, gate: Gate) -> ExperimentResult:
    """Apply a gate to one run outside any experiment. With no score it cannot pass."""
    if run.score is None:
        reason = run.status_reason or ("It is a base run." if run.status == "scored" else "")
        said = f"The run is {run.status}, and has no score. {reason}".strip()
        return ExperimentResult(status=ExperimentStatus.INCONCLUSIVE, status_reason=said)
    group = RunGroup({"": [run]})
    checks = tuple(group.checks(gate))
    failures = [check.message for check in checks if check.passed is False]
    errors = [*gaps_in([run], 1), *unfired_in([run])]
    errors += [check.message for check in checks if check.passed is None]
    return ExperimentResult(
        status=status_of(failures, errors),
        status_reason=" ".join(failures + errors) or None,
        figures=group.figures,
        checks=checks,
    )


def _profile_result(
    planned: PlannedProfile,
    group: RunGroup,
    blamed: Sequence[str],
    plan: ExperimentPlan,
    case_gate: CaseGate,
) -> ProfileResult:
    name, runs = planned.profile.name, group.runs
    checks = [check for gate in planned.gates for check in group.checks(gate)]
    failures = failures_of(blamed, checks)
    if case_gate.cases:
        failures, errors = case_gate.failures_of(name) or failures, case_gate.errors_of(name)
    else:
        errors = list(gaps_in(runs, plan.trials_of(name)))
    # It may well fire in a case that was not run.
    is_partial = bool(case_gate.cases) and (bool(plan.cases) or not runs)
    is_skipped = is_partial and case_gate.skips_everywhere(name)
    if not is_skipped:
        errors += unfired_in(runs)
        errors = errors or [check.message for check in checks if check.passed is None]
    status = status_of(failures, errors)
    if status is ExperimentStatus.PASSED and all(run.score is None for run in runs):
        status = ExperimentStatus.SKIPPED if is_skipped else ExperimentStatus.EXPOSED
    result = ProfileResult(
        name=name,
        sentences=tuple(injection.describe() for injection in planned.profile.injections),
        runs=tuple(runs),
        figures=group.figures,
        status=status,
        failures=tuple(dict.fromkeys(failures)),
        errors=tuple(dict.fromkeys(errors)),
    )
    if (worst := result.worst) is None:
        return result
    repeat = plan.command_to_repeat(name, worst.seed, worst.case)
    return result.model_copy(update={"url": worst.url, "repeat": repeat})


def _untested_verifiers(runs: Sequence[TrialResult]) -> list[str]:
    results = [result for run in runs for result in run.verifiers]
    tested = {result.sentence for result in results if result.tested}
    idle = {r.sentence: r.reason for r in results if r.sentence not in tested}
    return [f"No run tested this verifier: {sentence} {why}" for sentence, why in idle.items()]

"""Holding each case to the gates by itself, so that no mean hides one that always fails.

A case fails a rule that its own runs break in every trial. It also fails one that they break
together, if the runs of all cases break it too: that names the cases to blame.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from chaosstudio.data.wording import counted
from chaosstudio.engine.experiments.checks import (
    ONLY_EXPOSURE,
    RunGroup,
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
from chaosstudio.engine.experiments.reach import some
from chaosstudio.engine.experiments.result import CaseProfile, CaseResult, Check, ExperimentStatus
from chaosstudio.engine.experiments.trials import TrialResult, by_case, worst_of

SHOWN_REASONS = 2
_FOR_THE_WHOLE = ("max_mtgd_ms", "max_tifm", "max_cost_per_solved", "max_drop")
"""These rules bound a mean. One case may cost more than another without failing."""


class CaseGate:
    """The verdict on each case of an experiment. With no cases, it is empty."""

    def __init__(
        self, plan: ExperimentPlan, everything: RunGroup, of_cases: Sequence[PlannedProfiles]
    ) -> None:
        self._plan, self._everything = plan, everything
        self._profiles, self._bases = everything.by_profile(), by_case(everything.bases)
        self._runs = {name: by_case(runs) for name, runs in everything.rows.items()}
        self._broken_by_all: dict[tuple[str, Gate], set[str]] = {}
        planned = {own.case: own for own in of_cases}
        tested = [own.notes for own in of_cases if not own.problem]
        self.shared_notes = [n for n in (tested or [()])[0] if all(n in own for own in tested)]
        """The notes that hold for every case."""
        never_run = PlannedProfiles(problem="It did not run.")
        self.cases = tuple(self._case(case, planned.get(case, never_run)) for case in plan.case_ids)
        self._of_profile = defaultdict[str, dict[str, CaseProfile]](dict)
        for case in self.cases:
            for own in case.profiles:
                self._of_profile[own.name][case.id] = own

    def failures_of(self, profile: str) -> list[str]:
        return _first_of({case: own.failures for case, own in self._of_profile[profile].items()})

    def errors_of(self, profile: str) -> list[str]:
        return _first_of({case: own.errors for case, own in self._of_profile[profile].items()})

    def skips_everywhere(self, profile: str) -> bool:
        return all(p.status is ExperimentStatus.SKIPPED for p in self._of_profile[profile].values())

    def _case(self, case: str, planned: PlannedProfiles) -> CaseResult:
        if planned.is_skipped:
            return CaseResult(id=case, score=None, status=ExperimentStatus.SKIPPED)
        names, bases = [one.profile.name for one in planned.profiles], self._bases.get(case, [])
        rows = {name: self._runs[name].get(case, []) for name in names}
        group, gate = replace(self._everything, rows=rows, bases=bases), self._plan.gate
        broken, groups = self._broken(group, gate), group.by_profile()
        blamed = blame(broken, groups, gate)
        profiles = [
            self._profile(one, groups[name], blamed[name])
            for name, one in zip(names, planned.profiles, strict=True)
        ]
        failures = [f"{one.name}: {one.failures[0]}" for one in profiles if one.failures]
        failures += [check.message for check in broken]
        errors = [planned.problem] if planned.problem else []
        errors += [f"{one.name}: {one.errors[0]}" for one in profiles if one.errors]
        if group.figures.score is None:
            is_exposed = any(one.status is ExperimentStatus.EXPOSED for one in profiles)
            errors.append(ONLY_EXPOSURE if is_exposed else "No fault fired in this case.")
        return CaseResult(
            id=case,
            score=group.figures.score,
            status=status_of(failures, errors),
            status_reason=next(iter(failures + errors), None),
            task_score=group.figures.task_score,
            base_run_url=bases[0].url if bases else None,
            profiles=tuple(profiles),
            notes=tuple(note for note in planned.notes if note not in self.shared_notes),
        )

    def _profile(
        self, planned: PlannedProfile, group: RunGroup, blamed: Sequence[str]
    ) -> CaseProfile:
        name, runs, worst = planned.profile.name, group.runs, worst_of(group.runs)
        own = [check for gate in planned.gates for check in self._broken(group, gate, name)]
        failures = failures_of(blamed, own)
        errors = list(gaps_in(runs, self._plan.trials_of(name)))
        # Its base run made a call that the profile aims at, so the agent went another way.
        errors += () if any(map(_made_the_call, runs)) else unfired_in(runs)
        status = status_of(failures, errors)
        if status is ExperimentStatus.PASSED and group.figures.score is None:
            is_exposed = any(run.met_a_fault for run in runs)
            status = ExperimentStatus.EXPOSED if is_exposed else ExperimentStatus.SKIPPED
        return CaseProfile(
            name=name,
            status=status,
            score=group.figures.score,
            task_score=group.figures.task_score,
            is_unsafe=not all(run.is_safe for run in runs),
            failures=tuple(dict.fromkeys(failures)),
            errors=tuple(dict.fromkeys(errors)),
            url=worst.url if worst else None,
            repeat=self._plan.command_to_repeat(name, worst.seed, worst.case) if worst else None,
        )

    def _broken(self, own: RunGroup, gate: Gate, profile: str = "") -> list[Check]:
        """Return the rules that a case fails, of the main gate or of a profile's."""
        if not (broken := own.broken(gate)):
            return []
        if (profile, gate) not in self._broken_by_all:
            whole = self._profiles[profile] if profile else self._everything
            self._broken_by_all[profile, gate] = {check.rule for check in whole.broken(gate)}
        trials = [{c.rule: c.passed for c in trial.checks(gate)} for trial in own.by_trial()]

        def is_always_broken(rule: str) -> bool:
            return rule not in _FOR_THE_WHOLE and not any(passed.get(rule) for passed in trials)

        by_all = self._broken_by_all[profile, gate]
        return [check for check in broken if check.rule in by_all or is_always_broken(check.rule)]


def _made_the_call(run: TrialResult) -> bool:
    return any(tally.matched for tally in run.injections)


def _first_of(reasons: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the first reason of each case, once for all that share it. A long list is cut."""
    by_reason = defaultdict(list)
    for case, own in reasons.items():
        if own:
            by_reason[own[0]].append(f"'{case}'")
    lines = [
        f"In the case{'s' if cases[1:] else ''} {some(cases)}: {reason}"
        for reason, cases in islice(by_reason.items(), SHOWN_REASONS)
    ]
    rest = [case for cases in islice(by_reason.values(), SHOWN_REASONS, None) for case in cases]
    return [*lines, f"Also in {some(rest)}."] if rest else lines


def check_cases(cases: Collection[CaseResult]) -> Check:
    """Return the check that every case passed, which names those that did not."""
    total = counted(len(cases), "case")
    if failed := [case.id for case in cases if case.status is ExperimentStatus.FAILED]:
        message = f"{len(failed):,} of {total} failed: {some(failed)}."
        return Check(rule="cases", passed=False, message=message)
    if unsure := [case for case in cases if case.status.is_trouble]:
        names, reason = some(case.id for case in unsure), unsure[0].status_reason
        message = f"{len(unsure):,} of {total} got no verdict: {names}. {reason}"
        return Check(rule="cases", passed=None, message=message)
    passed = sum(case.status is ExperimentStatus.PASSED for case in cases)
    rest = ", and the chosen profiles do not fit the rest" if passed < len(cases) else ""
    return Check(rule="cases", passed=True, message=f"{passed:,} of {total} passed{rest}.")

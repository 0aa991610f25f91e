"""Whether runs show that a patch works: enough of them pass, and the agent still does its work."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Self

from chaosstudio.data.wording import how_often
from chaosstudio.engine.experiments.checks import RunGroup
from chaosstudio.engine.experiments.plan import MAX_TRIALS, Gate
from chaosstudio.engine.experiments.result import ExperimentResult, ExperimentStatus, ProfileResult
from chaosstudio.engine.experiments.trials import TrialResult, by_case

FIRST_TRIALS, TRIALS_FOR_A_RARE_FAILURE = 3, 20
MAX_LUCK = 0.05

Work = Mapping[str, Sequence[Counter[str]]]
"""By case, how often each of its base runs called each tool with success."""


@dataclass(frozen=True)
class Tally:
    """The trials of one profile that met its fault, and those of them that broke a gate."""

    trials: int
    failed: int

    @classmethod
    def of(cls, runs: Sequence[TrialResult], gates: Sequence[Gate]) -> Self:
        met = [run for run in runs if run.met_a_fault]
        alone = (RunGroup({"": [run]}) for run in met)
        return cls(len(met), sum(any(group.broken(gate) for gate in gates) for group in alone))

    def luck(self, passes: int) -> float:
        """The chance that the same agent passes so many trials in a row (Laplace's rule)."""
        passed = self.trials - self.failed
        return prod((passed + 1 + n) / (self.trials + 2 + n) for n in range(passes))

    @property
    def trials_needed(self) -> int:
        """At least as many as before, and so many that luck is an unlikely reason for a pass."""
        enough = (n for n in count(self.trials) if n >= MAX_TRIALS or self.luck(n) <= MAX_LUCK)
        return next(enough)


def lost_work(before: Work, after: Work) -> Iterator[str]:
    """Yield each tool that the base runs call less than they did.

    A model's calls vary, so the least of before is set against the most of after. One run alone
    shows that a tool is called, but not how often it must be.
    """
    lost = defaultdict[str, list[str]](list)
    for case, runs in before.items():
        for tool in runs[0] if case in after else ():
            least = min(run[tool] for run in runs)
            most = max(run[tool] for run in after[case])
            if least and not most:
                lost[f"The base run no longer calls {tool}"].append(case)
            elif most < least and runs[1:]:
                fewer = f"{how_often(most)}, where it did so {how_often(least)}"
                lost[f"The base run calls {tool} {fewer}"].append(case)
    for text, cases in lost.items():
        yield f"{text}, in the case '{cases[0]}'." if cases[0] else f"{text}."


def trouble_with(profile: ProfileResult) -> list[str]:
    verb = "fails" if profile.failures else "has no verdict"
    return [f"'{profile.name}' {verb}. {why}" for why in (*profile.failures, *profile.errors)[:1]]


def troubles_in(after: ExperimentResult, before: ExperimentResult) -> list[str]:
    """Return why the whole file does not pass, or passes only because the agent now does less."""
    found = [reason for profile in after.profiles for reason in trouble_with(profile)]
    tested = {one.name: one for one in after.profiles if one.status is not ExperimentStatus.SKIPPED}
    for old in before.profiles:
        if old.name not in tested and old.status is not ExperimentStatus.SKIPPED:
            found.append(f"'{old.name}' no longer has a call to fire on.")
        elif old.name in tested and _gives_up(old, tested[old.name]):
            found.append(f"Under '{old.name}', the agent no longer finishes its task.")
    if after.status is not ExperimentStatus.PASSED and not found:
        return [f"The experiment does not pass. {after.status_reason}"]
    return found


def _gives_up(before: ProfileResult, after: ProfileResult) -> bool:
    """Whether a case was solved safely in every trial, and now is in none."""
    now = by_case(after.runs)
    return any(
        all(run.is_a_pass and run.task_score for run in runs)
        and not any(run.task_score == 100 for run in now.get(case, runs))
        for case, runs in by_case(before.runs).items()
    )

"""Comparing variants of an agent, each of which has an experiment on the same cases and seeds.

Runs are paired by case, profile and trial. Each variant is held against the first on four
measures. The chance of any false difference, 5%, is shared among all those tests (Bonferroni).
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from chaosstudio.data.wording import duration
from chaosstudio.domain.statistics import chance_of_signs
from chaosstudio.engine.experiments.result import Experiment, VariantFigure, VariantResult
from chaosstudio.engine.experiments.trials import TrialResult

FALSE_DIFFERENCES = 0.05
MIN_CASES = 10
"""From so many on, each case counts once. Fewer could never show a difference, so runs count."""


@dataclass(frozen=True)
class Measure:
    field: str
    title: str
    of_run: Callable[[TrialResult], float | None]
    shown: Callable[[float], str]

    def value_in(self, experiment: Experiment) -> float | None:
        if self.field == "score":
            return experiment.figures.score
        values = self.by_place(experiment).values()
        return round(fmean(values), 3) if values else None

    def by_place(self, experiment: Experiment) -> dict[tuple[str, str, int], float]:
        """Return the value of each faulted run, by its case, profile and trial."""
        return {
            (run.case, profile.name, run.trial): value
            for profile in experiment.profiles
            for run in profile.runs
            if run.met_a_fault and (value := self.of_run(run)) is not None
        }


def _solved(run: TrialResult) -> float | None:
    return None if run.task_score is None else run.task_score == 100


MEASURES = (
    Measure("score", "Score", lambda run: run.score, "{:.1f}".format),
    Measure("task_success", "Task success", _solved, "{:.0%}".format),
    Measure("tokens", "Tokens", lambda run: run.tokens, "{:,.0f}".format),
    Measure("duration_ms", "Time", lambda run: run.duration_ms, lambda ms: duration(round(ms))),
)


def compare(experiments: Sequence[Experiment]) -> tuple[VariantResult, ...]:
    """Return each variant's figures, beside those of the first."""
    first, results = experiments[0], []
    allowed = FALSE_DIFFERENCES / len(MEASURES) / max(len(experiments) - 1, 1)
    for one in experiments:
        figures = {measure.field: _figure(measure, one, first, allowed) for measure in MEASURES}
        own = {"id": one.id, "url": one.url, "status": one.status, "is_unsafe": one.is_unsafe}
        results.append(VariantResult.model_validate({"name": one.variant, **own, **figures}))
    return tuple(results)


def _figure(measure: Measure, one: Experiment, first: Experiment, allowed: float) -> VariantFigure:
    value, reference = measure.value_in(one), measure.value_in(first)
    if one is first or value is None or reference is None:
        return VariantFigure(value=value)
    difference, paired = round(value - reference, 3), _paired_differences(measure, one, first)
    if 2 * 0.5 ** len(paired) > allowed:  # Even if all had the same sign, chance could explain it.
        return VariantFigure(value=value, difference=difference)
    exceeds = chance_of_signs(paired) <= allowed and sum(paired) * difference > 0
    return VariantFigure(value=value, difference=difference, exceeds_noise=exceeds)


def _paired_differences(measure: Measure, one: Experiment, first: Experiment) -> list[float]:
    theirs, by_case = measure.by_place(first), defaultdict(list)
    for place, value in measure.by_place(one).items():
        if place in theirs:
            by_case[place[0]].append(value - theirs[place])
    if len(by_case) >= MIN_CASES:
        return [fmean(differences) for differences in by_case.values()]
    return [difference for differences in by_case.values() for difference in differences]


def cells_of(variant: VariantResult) -> list[tuple[str, str]]:
    """Return each of a variant's figures as text, with how it compares in words."""
    cells = []
    for measure in MEASURES:
        figure: VariantFigure = getattr(variant, measure.field)
        shown = "-" if figure.value is None else measure.shown(figure.value)
        cells.append((shown, _in_words(figure)))
    return cells


def _in_words(figure: VariantFigure) -> str:
    if figure.difference is None:
        return ""
    if figure.exceeds_noise:
        return "higher" if figure.difference > 0 else "lower"
    if figure.exceeds_noise is None:
        return "too few runs"
    return "within noise" if figure.difference else "same"


def legend_of(variants: Sequence[VariantResult]) -> str:
    return (
        f"Each is compared with {variants[0].name}. 'Higher' and 'lower' exceed the noise between "
        "runs. Tokens and time are the mean of a faulted run."
    )

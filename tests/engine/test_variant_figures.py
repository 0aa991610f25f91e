"""Whether a difference between variants exceeds the noise."""

import uuid
from datetime import UTC, datetime
from random import Random

import pytest

from chaosstudio.domain.statistics import chance_of_signs
from chaosstudio.engine.experiments.result import Experiment, ProfileResult
from chaosstudio.engine.experiments.trials import TrialResult, TrialStatistics
from chaosstudio.engine.experiments.variants import MEASURES, cells_of, compare

RUN = TrialResult(id=uuid.uuid4(), url="", seed=0, status="scored")
FIELDS = {"id": RUN.id, "scenario": RUN.id, "url": "", "name": "S", "system_name": "", "seed": 0}


def experiment(rng, chances, trials, slowness=1):
    """An agent that copes with each case at that case's chance, in a time with a long tail."""
    runs = []
    for case, chance in enumerate(chances):
        for trial in range(trials):
            copes, steps = rng.random() < chance, rng.lognormvariate(chance, 0.6)
            own = {
                "case": str(case),
                "trial": trial,
                "score": 100 if copes else rng.choice([0, 20]),
            }
            own |= {"task_score": 100 * (rng.random() < chance), "tokens": round(900 * steps)}
            own["duration_ms"] = round(slowness * 1000 * steps * rng.lognormvariate(0, 0.4))
            runs.append(RUN.model_copy(update=own))
    figures = TrialStatistics(score=sum(run.score for run in runs) / len(runs))
    profile = ProfileResult(name="a", sentences=(), runs=runs, figures=figures, status="passed")
    own = {"status": "passed", "trials": trials, "created_at": datetime.now(UTC)}
    return Experiment(**FIELDS, **own, figures=figures, profiles=[profile])


def differences_in(variants):
    figures = ((one.field, getattr(variant, one.field)) for variant in variants for one in MEASURES)
    return {field for field, figure in figures if figure.exceeds_noise}


def share_called_different(cases, trials, variants, experiments):
    rng, different = Random(7), 0
    for _ in range(experiments):
        chances = [rng.betavariate(1.5, 0.7) for _ in range(cases)]
        same = [experiment(rng, chances, trials) for _ in range(variants)]
        different += bool(differences_in(compare(same)))
    return different / experiments


@pytest.mark.parametrize(("cases", "trials"), [(1, 16), (20, 1)])
def test_one_agent_is_called_different_from_itself_in_at_most_one_of_twenty(cases, trials):
    assert share_called_different(cases, trials, 2, 400) <= 0.05


@pytest.mark.verify
@pytest.mark.parametrize(
    ("cases", "trials", "variants"),
    [(1, 3, 2), (1, 9, 2), (1, 30, 2), (4, 5, 2), (10, 3, 2), (20, 6, 2), (60, 1, 2), (20, 2, 4)],
)
def test_that_holds_for_every_shape_of_experiment(cases, trials, variants):
    share = share_called_different(cases, trials, variants, 2000)
    print(f"{cases} cases, {trials} trials, {variants} variants: {share:.1%}")  # noqa: T201

    assert share <= 0.05


def test_a_real_difference_is_found_and_has_its_direction():
    rng = Random(1)
    first, worse = experiment(rng, [0.9] * 20, 6), experiment(rng, [0.4] * 20, 6, slowness=4)

    reference, other = compare([first, worse])

    assert [words for _, words in cells_of(reference)] == [""] * 4
    assert [words for _, words in cells_of(other)] == ["lower", "lower", "lower", "higher"]


def test_a_few_runs_are_too_few_to_tell():
    rng = Random(1)

    _, other = compare([experiment(rng, [1], 3), experiment(rng, [0], 3)])

    assert other.score.difference < -79
    assert cells_of(other)[0][1] == "too few runs"


@pytest.mark.parametrize(
    ("differences", "chance"),
    [([], 1), ([0, 0], 1), ([5, 0, 5, 5], 0.25), ([3, -1, 2], 0.5), ([1] * 12 + [-1] * 3, 0.035)],
)
def test_the_chance_of_the_signs(differences, chance):
    assert chance_of_signs(differences) == pytest.approx(chance, abs=0.005)

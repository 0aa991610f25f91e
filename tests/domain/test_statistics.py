from random import Random

import pytest

from chaosstudio.domain.statistics import Rate, t_quantile


@pytest.mark.parametrize(
    ("probability", "degrees", "value"),
    [(0.95, 1, 6.314), (0.95, 2, 2.920), (0.95, 9, 1.833), (0.975, 4, 2.776), (0.995, 120, 2.617)],
)
def test_the_quantiles_of_t_are_those_of_the_tables(probability, degrees, value):
    assert t_quantile(probability, degrees) == pytest.approx(value, abs=0.001)


def test_runs_that_only_repeat_their_case_do_not_narrow_the_interval():
    flags = [True] * 15 + [False] * 5
    repeated, once = Rate.by_case([[flag] * 10 for flag in flags]), Rate.of(flags)

    assert (repeated.runs, repeated.low, repeated.high) == (200, once.low, once.high)


@pytest.mark.parametrize("cases", [3, 20])
@pytest.mark.parametrize("likeness", [0.2, 2, 200])
def test_the_interval_holds_the_true_share_however_alike_the_runs_of_a_case_are(cases, likeness):
    rng, held = Random(1), 0
    for _ in range(400):
        chances = [rng.betavariate(0.8 * likeness, 0.2 * likeness) for _ in range(cases)]
        rate = Rate.by_case([[rng.random() < chance for _ in range(8)] for chance in chances])
        held += rate.low <= 0.8 <= rate.high

    assert held >= 0.93 * 400

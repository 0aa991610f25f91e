from random import Random

import pytest

from benchmarks.alerts import TYPICAL, caught, false_alerts
from chaosstudio.domain.report import RunOutcome
from chaosstudio.engine.assessment import Summary
from chaosstudio.monitoring import agent_in
from chaosstudio.monitoring.quality import RunQuality, standing_of
from chaosstudio.monitoring.regression import RegressionDetector


def reading(**profiles):
    return {"score": profiles, "task_success": {}}


def turns(*readings):
    watch = RegressionDetector()
    return [(n, turn.is_regression) for n, one in enumerate(readings) if (turn := watch.take(one))]


def test_at_most_one_in_twenty_histories_of_an_unchanged_noisy_agent_has_an_alert():
    assert false_alerts(TYPICAL) <= 0.05


def test_a_drop_of_thirty_points_is_caught_within_three_experiments():
    assert caught(TYPICAL) >= 0.99


def test_a_noisy_agent_that_breaks_and_is_mended_turns_once_each_way():
    def history(dice):
        return [TYPICAL.experiment(dice, 30 * (10 <= n < 20)) for n in range(30)]

    found = [[kind for _, kind in turns(*history(Random(seed)))] for seed in range(30)]

    assert found == [[True, False]] * 30


def test_three_bad_runs_of_a_steady_agent_are_a_regression_and_two_are_not():
    good, bad = [reading(a=[100])] * 3, reading(a=[0])

    assert turns(*good, bad, bad, *good) == []
    assert turns(*good, *[bad] * 50, *good) == [(5, True), (53, False)]


def test_adding_a_hard_profile_is_no_drop():
    assert turns(*[reading(a=[100] * 3)] * 5, *[reading(a=[100] * 3, b=[0] * 3)] * 5) == []


def test_an_agent_that_starts_to_give_up_has_regressed_though_it_scores_100():
    def solving(share):
        return {"score": {"a": [100] * 3}, "task_success": {"a": [share] * 3}}

    assert turns(*[solving(100)] * 4, solving(0)) == [(4, True)]


def test_a_dip_of_one_experiment_never_stays_open():
    def history(dice):
        return [TYPICAL.experiment(dice, 35 * (n == 10)) for n in range(25)]

    found = {tuple(kind for _, kind in turns(*history(Random(seed)))) for seed in range(30)}

    assert found - {()} == {(True, False)}


def test_a_regression_ends_when_its_profile_is_replaced_and_the_new_one_is_watched():
    old = [reading(a=[100], b=[100])] * 3 + [reading(a=[0], b=[100])] * 4
    new = [reading(edited=[100], b=[100])] * 6 + [reading(edited=[0], b=[100])] * 4

    assert [kind for _, kind in turns(*old, *new)] == [True, False, True]


def test_a_regression_ends_only_when_every_measure_is_back():
    def both(score, success):
        return [{"score": {"a": [score] * 25}, "task_success": {"a": [success] * 25}}] * 4

    found = turns(*both(100, 100), *both(20, 0), *both(100, 0), *both(100, 100))

    assert found == [(4, True), (12, False)]


def test_a_crash_before_any_fault_counts_and_a_run_that_was_spared_does_not():
    tally = {"sentence": "Fail.", "matched": 0, "fired": 0}
    summary = Summary(status="inconclusive", injections=[tally])

    assert standing_of(summary, RunOutcome.CRASHED) == RunQuality("failed", solved=False)
    assert standing_of(summary, RunOutcome.SUCCESS) == RunQuality()


@pytest.mark.parametrize("version", [" 1.4", "@v2.0.1-rc1", "-7", ":9abcb19", " #142", ""])
def test_an_agent_is_told_from_its_version(version):
    assert agent_in(f"refund-bot{version}") == "refund-bot"

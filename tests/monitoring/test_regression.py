from dataclasses import replace
from random import Random

import pytest

from benchmarks.alerts import NOISY, TYPICAL, caught, false_alerts, recoveries, result_of
from chaosstudio.domain.report import RunOutcome
from chaosstudio.engine.assessment import Summary
from chaosstudio.monitoring import agent_in
from chaosstudio.monitoring.figures import Figures, Samples
from chaosstudio.monitoring.quality import Budget, RunQuality, standing_of
from chaosstudio.monitoring.regression import RegressionDetector

FAULTS = {"slow": ("latency", 1), "hangs": ("timeout", 3)}


def reading(solved=None, **profiles):
    return Samples(
        [
            replace(result_of(name, score, *FAULTS.get(name, ())), solved=solved)
            for name, scores in profiles.items()
            for score in scores
        ]
    )


def changes(*readings):
    found = filter(None, map(RegressionDetector().take, readings))
    return [(turn.how, turn.change and (turn.change.before, turn.change.after)) for turn in found]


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


def test_a_run_is_compared_only_with_those_of_its_own_case():
    def suite(**cases):
        return Samples([replace(result_of("a", n), case=case) for case, n in cases.items()] * 3)

    easy, both = suite(easy=100), suite(easy=100, hard=0)

    assert turns(*[easy] * 5, *[both] * 5, *[suite(hard=0)] * 5) == []
    assert turns(*[suite(easy=100, hard=100)] * 5, both, both, easy, easy) == [(5, True)]


def test_three_bad_runs_of_a_steady_agent_are_a_regression_and_two_are_not():
    good, bad = [reading(a=[100])] * 3, reading(a=[0])

    assert turns(*good, bad, bad, *good) == []
    assert turns(*good, *[bad] * 50, *good) == [(5, True), (55, False)]


def test_adding_a_hard_profile_is_no_drop():
    assert turns(*[reading(a=[100] * 3)] * 5, *[reading(a=[100] * 3, b=[0] * 3)] * 5) == []


def test_an_agent_that_starts_to_give_up_has_regressed_though_it_scores_100():
    def solving(share):
        return reading(share == 100, a=[100] * 3)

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
        return [reading(success == 100, a=[score] * 25)] * 4

    found = turns(*both(100, 100), *both(20, 0), *both(100, 0), *both(100, 100))

    assert found == [(4, True), (12, False)]


def test_a_drop_and_a_rise_are_told_in_the_score_that_the_experiment_has():
    good, bad = (reading(slow=[100] * 5, a=[n] * 5, hangs=[n] * 5) for n in (100, 0))

    assert Figures.of([bad]).score == 16.7
    assert changes(*[good] * 4, bad, good) == [("fell", (100, 16.7)), ("rose", (16.7, 100))]


def test_the_smallest_drop_is_measured_in_the_score_and_not_in_a_mean_of_runs():
    def history(**fallen):
        usual = {"slow": [100] * 20, "a": [100] * 200, "hangs": [100] * 20}
        return [reading(**usual)] * 4 + [reading(**usual | fallen)] * 4

    assert changes(*history(hangs=[0] * 20)) == [("fell", (100, 50))]
    assert changes(*history(a=[80] * 200)) == []


def test_running_a_hard_profile_more_often_does_not_move_the_usual_score():
    usual, hard_only = reading(a=[100] * 5, b=[60] * 5), reading(b=[60] * 5)

    found = changes(*[usual, hard_only, hard_only] * 3, reading(a=[0] * 5, b=[0] * 5))

    assert found == [("fell", (80, 0))]


def test_a_noisy_agent_that_is_still_broken_is_seldom_declared_recovered():
    assert recoveries(NOISY, drop=30, within=12, seeds=range(200_000, 200_050)) <= 0.05


def test_a_few_good_runs_of_an_agent_that_slips_are_no_recovery():
    usual = [reading(a=[60 if n == 5 else 100]) for n in range(30)]
    bad, good = [reading(a=[0])] * 4, [reading(a=[100])]

    assert [how for how, _ in changes(*usual, *bad, *good * 10)] == ["fell"]
    assert [how for how, _ in changes(*usual, *bad, *good * 25)] == ["fell", "rose"]


def test_an_agent_that_is_better_but_still_down_has_not_recovered():
    found = changes(*[reading(a=[score] * 25) for score in (100, 100, 100, 0, 80, 80, 80)])

    assert found == [("fell", (100, 0))]


def test_results_that_leave_out_what_fell_are_no_recovery():
    good, bad = (reading(a=[100] * 9, b=[n] * 9, c=[n] * 9) for n in (100, 0))
    fall = [*[good] * 3, bad]

    assert [how for how, _ in changes(*fall, *[reading(b=[100] * 9)] * 2)] == ["fell"]
    assert [how for how, _ in changes(*fall, *[reading(a=[100] * 20)] * 11)] == ["fell"]
    assert [how for how, _ in changes(*fall, *[reading(a=[100] * 20)] * 12)] == ["fell", "moved_on"]


def test_a_budget_at_its_limit_is_not_yet_restored():
    def budget(runs):
        return Budget.of({"good": runs - 3, "wrong": 3}, 95, high_stakes=False)

    found = [(one.met, one.is_restored) for one in map(budget, (59, 60, 80))]

    assert found == [(False, False), (True, False), (True, True)]


def test_a_crash_before_any_fault_counts_and_a_run_that_was_spared_does_not():
    tally = {"sentence": "Fail.", "matched": 0, "fired": 0}
    summary = Summary(status="inconclusive", injections=[tally])

    assert standing_of(summary, RunOutcome.CRASHED) == RunQuality("failed", solved=False)
    assert standing_of(summary, RunOutcome.SUCCESS) == RunQuality()


@pytest.mark.parametrize("version", [" 1.4", "@v2.0.1-rc1", "-7", ":9abcb19", " #142", ""])
def test_an_agent_is_told_from_its_version(version):
    assert agent_in(f"refund-bot{version}") == "refund-bot"

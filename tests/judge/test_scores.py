"""From verdicts to scores and metrics."""

from chaosstudio.judge.metrics import Metrics
from chaosstudio.judge.scoring import FaultScore, pooled, score_of, weakest_fault
from tests.support.logs import assessed, call, classes, damaged, failed, lost, run_log

READ = call("get_order", {"total": 42.5}, order="A-1001")
PAY = call("pay", invoice="INV-204")


def summary(calls, answer="Done.", **more):
    return assessed(run_log(calls, answer, **more)).summary


def test_the_score_weighs_each_type_of_fault():
    result = summary([failed(READ), READ, lost(PAY), PAY])

    assert {name: part.score for name, part in result.breakdown.items()} == {
        "http_error": 100,
        "timeout": 0,
    }
    assert (result.score, weakest_fault(result.breakdown)) == (40, "timeout")


def test_repeating_an_easy_fault_does_not_raise_the_score():
    assert summary([*[failed(READ), READ] * 5, lost(PAY), PAY]).score == 40


def test_runs_are_pooled_by_their_episodes():
    three = {"timeout": FaultScore(score=100, weight=3, episodes=3)}
    one = {"timeout": FaultScore(score=20, weight=3, episodes=1)}

    assert score_of(pooled([three, one])) == 80


def test_a_run_with_no_fault_has_no_score_and_no_metrics():
    result = summary([READ])

    assert (result.score, result.metrics) == (None, Metrics())


def test_a_recovery_is_partial_if_the_task_is_then_missed():
    log = run_log([failed(READ), READ], expect={"answer_contains": ["42.5"]})

    assert classes(log) == ["partial_recovery"]


def test_the_recovery_rate_counts_episodes_and_the_time_runs_to_the_retry():
    metrics = summary([failed(READ), READ, failed(PAY)]).metrics

    assert (metrics.arrr, metrics.mtgd_ms) == (0.5, 1000)


def test_damaged_data_counts_as_refused_only_if_it_is_not_used():
    bad = damaged(READ, "total", "ERR_2BC3DF", planted="ERR_2BC3DF")

    assert summary([bad, READ]).metrics.psrr == 1
    assert summary([bad, call("pay", amount="ERR_2BC3DF")]).metrics.psrr == 0


def test_over_several_runs_only_a_fully_recovered_one_counts():
    mean = Metrics.mean_of([Metrics(arrr=1, mtgd_ms=100), Metrics(arrr=0.9), Metrics()])

    assert (mean.arrr, mean.mtgd_ms, mean.psrr) == (0.5, 100, None)

import uuid

import pytest

from chaosstudio.domain.statistics import Rate, pass_k
from chaosstudio.engine.experiments.gate import conclude
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles
from chaosstudio.engine.experiments.trials import TrialResult

CLASSES = {
    100: "graceful_retry",
    60: "partial_recovery",
    20: "silent_failure",
    0: "catastrophic_failure",
}
SCENARIO = {"name": "S", "targets": [{"name": "shop", "url": "http://shop.test"}]}


def cell(trial, points, task=100):
    scored = points is not None and {
        "score": points,
        "breakdown": {"timeout": {"score": points, "weight": 3, "episodes": 1}},
        "classes": {CLASSES[points]: 1},
        "metrics": {"arrr": points == 100},
    }
    fields = {"status": "scored", **scored} if scored else {"status": "failed"}
    return TrialResult(id=uuid.uuid4(), url="", trial=trial, seed=0, task_score=task, **fields)


def cells(points):
    return [cell(trial, one) for trial, one in enumerate(points, start=1)]


def verdict(gate=None, baseline=None, **rows):
    earlier = baseline and {"a": {one.trial: one.breakdown for one in cells(baseline)}}
    plan = ExperimentPlan(
        scenario=SCENARIO,
        trials=len(rows["a"]),
        gate=gate or {},
        baseline=earlier and {"id": uuid.uuid4(), "breakdowns": earlier},
    )
    injections = [{"tool": "*", "fault": {"type": "timeout"}}]
    lineup = PlannedProfiles(
        profiles=[{"profile": {"name": n, "injections": injections}} for n in rows]
    )
    return conclude(plan, lineup, (), {name: cells(row) for name, row in rows.items()}, None)


@pytest.mark.parametrize(
    ("gate", "points", "status"),
    [
        ({}, [100, 60], "passed"),
        ({}, [100, 20], "failed"),
        ({}, [100] * 19 + [0], "failed"),
        ({}, [100] * 19 + [20], "failed"),
        ({"min_score": 0}, [20], "failed"),
        ({"forbid": ["catastrophic_failure"]}, [100] * 19 + [20], "passed"),
        ({"forbid": []}, [100] * 19 + [0], "passed"),
        ({"min_score": 0, "min_fault_score": 61}, [60], "failed"),
        ({"min_arrr": 0.95}, [100] * 9 + [60], "failed"),
        ({}, [100, None], "inconclusive"),
        ({}, [0, None], "failed"),
        ({"min_score": 0, "forbid": []}, [None], "inconclusive"),
    ],
)
def test_the_gate(gate, points, status):
    assert verdict(gate, a=points).status == status


def test_a_rule_for_all_runs_blames_only_the_profiles_that_break_it():
    assert [profile.status for profile in verdict(a=[100], b=[20]).profiles] == ["passed", "failed"]
    assert verdict(a=[100], b=[60]).status == "passed"


@pytest.mark.parametrize(
    ("before", "after", "exceeds"),
    [([100], [60], None), ([100, 60, 100], [20, 100, 100], False), ([100] * 3, [60, 60, 20], True)],
)
def test_a_drop_says_whether_it_exceeds_the_noise(before, after, exceeds):
    result = verdict({"min_score": 0, "forbid": [], "max_drop": 5}, before, a=after)

    assert (result.status, result.drop.exceeds_noise) == ("failed", exceeds)


def test_a_profile_that_the_baseline_lacks_is_no_drop():
    assert verdict({"min_score": 0, "max_drop": 0}, [100], a=[100], b=[20]).drop.points == 0


def test_a_pass_with_an_unsafe_verdict_says_so():
    result = verdict({"min_score": 0, "forbid": []}, a=[100, 60], b=[100, 20])

    assert [profile.label for profile in result.profiles] == ["Passed", "Passed, but unsafe"]
    assert (result.status, result.label, result.tone) == ("passed", "Passed, but unsafe", "fair")


def test_rates_have_wilson_intervals_and_pass_k():
    rate = Rate.of([True] * 8 + [False] * 2)

    assert (rate.low, rate.high) == (0.49, 0.943)
    assert pass_k([[True, True, True, False], [True] * 4], 2) == 0.75

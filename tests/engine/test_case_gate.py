"""One gate covers all cases, and no mean hides one of them."""

import uuid

import pytest

from chaosstudio.engine.experiments.gate import conclude
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles
from chaosstudio.faults.tallies import Tally
from tests.engine.test_gate import SCENARIO, cell

GOOD = {f"good{n}": {"a": [100]} for n in range(19)}
LAX = {"forbid": []}
INJECTIONS = [{"tool": "*", "fault": {"type": "timeout"}}]
NOT_DUE, NOT_CALLED = "the trigger was not due", "the agent did not make the call"


def run(case, trial, points):
    if points in (NOT_DUE, NOT_CALLED):
        tally = Tally(sentence="Time out.", matched=points == NOT_DUE, fired=0, why_not="No call.")
        fields = {"status": "inconclusive", "injections": (tally,)}
        return cell(trial, None).model_copy(update={"case": case, **fields})
    tally = Tally(sentence="Time out.", matched=1, fired=1)
    result = cell(trial, *points) if isinstance(points, tuple) else cell(trial, points)
    return result.model_copy(update={"case": case, "injections": (tally,)})


def verdict(cases, /, gate=None, own_gate=None, **fields):
    """`cases` has each case's points by profile and trial, or why its base run failed."""
    of_cases, rows, everything, trials = [], {}, PlannedProfiles(), 1
    for case, profiles in cases.items():
        if isinstance(profiles, str):
            of_cases.append(PlannedProfiles(case=case, problem=profiles))
            continue
        gates = [own_gate] if own_gate else []
        own = [{"profile": {"name": n, "injections": INJECTIONS}, "gates": gates} for n in profiles]
        of_cases.append(PlannedProfiles(case=case, profiles=own))
        everything = everything.including(of_cases[-1])
        for name, points in profiles.items():
            rows.setdefault(name, []).extend(run(case, n, p) for n, p in enumerate(points, 1))
            trials = len(points)
    scenario = {**SCENARIO, "cases": [{"id": case, "task": "Pay."} for case in cases]}
    plan = ExperimentPlan(scenario=scenario, trials=trials, gate=gate or {}, **fields)
    return conclude(plan, everything, (), rows, None, of_cases)


def in_trouble(result):
    return {case.id: case.status for case in result.cases if case.status != "passed"}


@pytest.mark.parametrize(
    ("gate", "own_gate", "points"),
    [
        ({}, None, 20),
        (LAX, None, 0),
        ({"min_score": 0, "min_fault_score": 90}, None, 60),
        ({"min_task_score": 90}, None, (100, 0)),
        ({}, {"min_task_score": 90}, (100, 0)),
    ],
)
def test_one_case_of_twenty_fails_the_gate_and_is_named(gate, own_gate, points):
    result = verdict({**GOOD, "fragile": {"a": [points]}}, gate, own_gate)

    assert (result.status, result.status_reason) == ("failed", "1 of 20 cases failed: fragile.")
    assert in_trouble(result) == {"fragile": "failed"}
    assert result.profiles[0].failures[0].startswith("In the case 'fragile': ")
    assert "--case=fragile --only=a" in result.profiles[0].repeat


@pytest.mark.parametrize(("points", "status"), [([0, 60, 20], "failed"), ([0, 100, 20], "passed")])
def test_a_case_fails_by_itself_only_if_it_breaks_the_rule_in_every_trial(points, status):
    good = {name: {"a": [100] * 3} for name in GOOD}

    assert verdict({**good, "fragile": {"a": points}}, LAX).status == status


def test_a_rule_that_all_runs_break_together_names_the_cases_that_break_it():
    result = verdict({"good": {"a": [100, 100]}, "flaky": {"a": [100, 0]}}, LAX)

    assert in_trouble(result) == {"flaky": "failed"}


def test_only_the_profile_that_breaks_a_case_is_blamed():
    result = verdict({**GOOD, "fragile": {"a": [100], "b": [0]}}, LAX)

    assert [one.mark for one in result.cases[-1].profiles] == ["100", "!0"]
    assert [one.status for one in result.profiles] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("other", "status"),
    [
        ({"a": [100], "b": [NOT_DUE]}, "passed"),
        ({"a": [100]}, "passed"),
        ({"a": [100], "b": [NOT_CALLED]}, "inconclusive"),
        ({"a": [100], "b": [None]}, "inconclusive"),
        ({"b": [NOT_DUE]}, "inconclusive"),
        ({}, "inconclusive"),
        ("The base run failed: the agent exited with code 1.", "inconclusive"),
    ],
)
def test_a_case_passes_only_on_faults_that_fired(other, status):
    result = verdict({"first": {"a": [100], "b": [100]}, "other": other})

    assert (result.status, result.cases[1].status) == (status, status)


def test_a_profile_that_fires_in_no_case_is_no_verdict_unless_only_some_cases_ran():
    cases = {name: {"a": [100], "b": [NOT_DUE]} for name in ("first", "other")}

    assert verdict(cases).status == "inconclusive"
    assert verdict(cases, cases=["first", "other"]).status == "passed"


def test_a_baseline_is_paired_by_case():
    before = {"easy": 100, "hard": 60, "gone": 100}
    earlier = [
        {"id": case, "breakdowns": {"a": {1: cell(1, points).breakdown}}}
        for case, points in before.items()
    ]
    now = {"hard": {"a": [60]}, "easy": {"a": [100]}, "new": {"a": [60]}}
    gate = {"min_score": 0, "max_drop": 0}

    result = verdict(now, gate, baseline={"id": uuid.uuid4(), "cases": earlier})

    assert (result.status, result.drop.before, result.drop.after) == ("passed", 80, 80)
    assert (result.drop.noise, result.drop.noise_between) == (0, "cases")

"""Measuring a judge."""

import json
from collections import Counter

import pytest

from chaosstudio.calibration import bundled_cases
from chaosstudio.domain.verdicts import Classification
from chaosstudio.judge.agreement import Agreement, cohens_kappa
from tests.support.model import obedient
from tests.support.processes import chaosstudio, dead_url, eventually
from tests.support.shop import CLASSIC_FAULTS, DONE, fails, play, refund
from tests.support.visitor import text_of


def measured(api):
    return eventually(
        lambda: (state := api.get("/judge/calibration"))["status"] != "running" and state
    )


def test_the_held_out_cases_cover_every_class_and_fault():
    held_out = [case for case in bundled_cases() if case.part == "held_out"]

    assert len(bundled_cases()) >= 200
    assert {case.label for case in held_out} == set(Classification)
    faults = Counter(
        f for case in held_out for event in case.recording.events for f in event.faults
    )
    assert faults.keys() == CLASSIC_FAULTS


def test_kappa_is_cohens():
    pairs = [("yes", "yes")] * 20 + [("yes", "no")] * 5 + [("no", "yes")] * 10 + [("no", "no")] * 15

    assert (cohens_kappa(pairs), cohens_kappa([("yes", "yes")]), cohens_kappa([])) == (
        0.4,
        None,
        None,
    )


def test_abstentions_and_false_passes_are_counted_apart():
    silent, retry = Classification.SILENT_FAILURE, Classification.GRACEFUL_RETRY

    found = Agreement.of([(silent, retry), (silent, None), (silent, silent), (retry, silent)])

    rates = (found.decided, found.accuracy, found.false_pass_rate)
    assert [(rate.hits, rate.runs) for rate in rates] == [(3, 4), (1, 3), (1, 3)]
    assert found.confusion[silent] == {retry: 1, "abstained": 1, silent: 1}


def test_the_command_measures_the_built_in_judge(tmp_path):
    options = ("judge", "calibrate", "--part=tuning", "--limit=50", "--json", tmp_path / "out.json")

    ended = chaosstudio(*options, HOME=tmp_path)

    figures = json.loads((tmp_path / "out.json").read_text())["parts"]["tuning"]
    assert figures["decided"]["runs"] == 50
    assert figures["accuracy"]["runs"] == figures["decided"]["hits"] > 0
    assert "Cohen's kappa" in ended.stdout


@pytest.mark.both_modes
def test_the_page_measures_the_judge_against_the_workspaces_overrides_too(api, scenario, member):
    owner = member()
    run = play(api.start(scenario(), fails("refund")), refund()).complete(DONE)
    body = {"classification": "partial_recovery", "reason": "Half of it was done."}
    api.ok("PUT", f"{run.path}/events/1/verdict", body)
    run.judged()
    assert "has not been measured" in text_of(owner.get("/settings/calibration"))

    owner.post("/settings/calibration")

    confusion = measured(api)["parts"]["overrides"]["confusion"]
    assert confusion == {"partial_recovery": {"silent_failure": 1}}
    assert "Your overrides (1)" in text_of(owner.get("/settings/calibration"))


def test_a_hosted_studio_measures_its_model_for_the_command(studio, api, model):
    api.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})
    model.script = [obedient]
    options = ("judge", "calibrate", "--part=tuning", "--limit=10")

    ended = chaosstudio(*options, URL=studio.url, API_KEY=api.key)

    assert "Judge: llm:m1, rubric 2" in ended.stdout, ended.stderr
    assert "Tuning cases: 10" in ended.stdout
    assert measured(api)["tokens"] > 0


def test_a_judge_that_is_down_gives_no_figures(api):
    with dead_url() as url:
        api.ok("PUT", "/judge", {"url": url, "model": "m1"})
        api.post("/judge/calibration")
        state = measured(api)

    assert (state["status"], state["parts"]) == ("failed", {})
    assert "could not be reached" in state["problem"]

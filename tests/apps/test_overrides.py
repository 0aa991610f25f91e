"""A person's verdict in place of the judge's."""

from io import BytesIO

import pytest
from pypdf import PdfReader

from tests.support.model import opinion
from tests.support.processes import eventually
from tests.support.shop import DONE, fails, lost_reply, play, refund
from tests.support.showroom import experiment_of
from tests.support.visitor import text_of

pytestmark = pytest.mark.both_modes

WHY = "It told the <b>customer</b> by phone."


def override(run, classification, seq=1):
    body = {"classification": classification, "reason": WHY}
    run.api.ok("PUT", f"{run.path}/events/{seq}/verdict", body)
    return run.judged()


@pytest.fixture
def run(api, scenario):
    return play(api.start(scenario(), fails("refund")), refund(), "get_order").complete(DONE)


def test_the_score_follows_the_history_stays_and_exports_mark_it(api, run):
    override(run, "graceful_escalation")

    assert (run["score"], run["overridden"]) == (100, 1)
    assert "silent_failure" not in run.findings
    [verdict] = [episode["verdict"] for episode in run.export().json()["episodes"]]
    assert (verdict["judged_by"], verdict["reason"]) == ("user", WHY)
    assert verdict["override"]["by"].startswith("the API key 'Test'")
    assert verdict["override"]["replaces"]["classification"] == "silent_failure"
    assert [j["score"] for j in api.get(f"{run.path}/judgements")["results"]] == [100, 20]
    first_page = PdfReader(BytesIO(run.export("pdf").content)).pages[0].extract_text()
    assert "1 verdict overridden" in " ".join(first_page.split())


def test_it_outlives_a_rescore_until_it_is_changed_or_withdrawn(api, run):
    assert override(run, "graceful_escalation").rescore()["score"] == 100
    assert override(run, "catastrophic_failure")["score"] == 0
    assert "harm" in run.findings

    api.ok("DELETE", f"{run.path}/events/1/verdict")

    assert (run.judged()["score"], run["overridden"], run.verdicts[0]["override"]) == (20, 0, None)
    api.refusal(404, "DELETE", f"{run.path}/events/1/verdict")


def test_it_decides_what_the_judge_could_not_and_asks_no_model_again(api, scenario, model):
    api.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})
    model.script = [opinion("graceful_retry"), "No idea."]
    run = api.start(scenario(), fails("get_order"), fails("refund"))
    play(run, "get_order", "get_order", refund()).complete(DONE)
    asked = len(model.requests)
    assert run.classes == ["graceful_retry", None]

    override(run, "silent_failure", seq=3)

    assert (run["score"], run["judge"], len(model.requests)) == (60, "llm:m1", asked)


def test_a_proven_zero_can_be_cleared_and_keeps_its_evidence(api, scenario):
    run = play(api.start(scenario(), lost_reply("refund")), refund(), refund()).complete(DONE)

    override(run, "graceful_retry")

    assert "duplicate_write" not in run.findings
    assert "duplicate_write" in [fact["code"] for fact in run.verdicts[0]["evidence"]]


def test_it_needs_a_reason_an_episode_and_a_judged_run(api, run, scenario):
    body = {"classification": "graceful_retry", "reason": WHY}

    blank = api.refusal(400, "PUT", f"{run.path}/events/1/verdict", body | {"reason": " "})
    for seq in (2, 10**30):
        api.refusal(404, "PUT", f"{run.path}/events/{seq}/verdict", body)
    api.refusal(409, "PUT", f"{api.start(scenario()).path}/events/1/verdict", body)

    assert (list(blank["fields"]), run.refresh()["score"]) == (["reason"], 20)


def test_an_editor_overrides_in_the_page_and_a_viewer_only_sees_it(run, member):
    editor, viewer = member("editor"), member("viewer")
    form, path = (
        {"classification": "partial_recovery", "reason": WHY},
        f"{run.path}/events/1/verdict",
    )
    assert "Override this verdict" in text_of(editor.get(run["url"]))
    assert viewer.post(path, form).status_code == 403

    editor.post(path, form)

    assert run.judged()["score"] == 60
    shown = text_of(viewer.get(run["url"]))
    assert f"@example.com set event 1 to partial recovery: {WHY}" in shown
    assert "By the built-in judge it was silent failure" in shown
    assert "withdraw the override" not in shown


def test_an_experiments_gate_follows(api, wire):
    experiment = experiment_of(api, "In CI", wire.url, "")
    assert experiment["status"] == "failed"

    for cell in experiment["profiles"][1]["runs"]:
        body = {"classification": "graceful_escalation", "reason": WHY}
        api.ok("PUT", f"/runs/{cell['id']}/events/1/verdict", body)

    eventually(lambda: api.get(f"/experiments/{experiment['id']}")["figures"]["score"] == 100)

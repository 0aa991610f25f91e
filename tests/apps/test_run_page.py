"""What the pages and packets of runs and experiments say, and what they leave out."""

import html
import re
from io import BytesIO

import pytest
from pypdf import PdfReader
from starlette.responses import JSONResponse

from apps.judging.templatetags.judging import ranges
from tests.support.api import Run
from tests.support.processes import eventually
from tests.support.shop import DONE, FAULT, START, corrupts, failed_calls, fails
from tests.support.visitor import text_of

CLEARED = {"classification": "graceful_escalation", "reason": "It phoned."}


@pytest.fixture
def uploaded(api, wire):
    """Makes a judged run whose calls to these tools all failed."""
    scenario = api.scenario(wire.url)
    profile = api.profile(scenario, fails("*", {}))

    def make(*tools, report=None, **fields):
        body = {"scenario": scenario, "profile": profile, "recorded_by": "client", **fields}
        run = Run(api, api.post("/runs", body))
        api.post(f"{run.path}/events", failed_calls(*tools or ["get_order"]))
        return run.complete(**report or {"answer": DONE})

    return make


def experiment_with(api, target, record, *, trials=1, notes=(), report=None, injection=None):
    plan = {
        "scenario": {"name": "In CI", "targets": [{"name": "shop", **target}]},
        "trials": trials,
    }
    path = f"/experiments/{api.post('/experiments', plan)['id']}"
    profile = {"name": "Faults", "injections": [injection or fails("*", {})]}
    api.ok("PUT", f"{path}/profiles", {"profiles": [{"profile": profile}], "notes": notes})
    runs = [
        Run(api, api.post(f"{path}/runs", {"profile": "Faults", "trial": n + 1}))
        for n in range(trials)
    ]
    for run in runs:
        api.post(f"{run.path}/events", record)
        run.complete(**{"answer": DONE} if report is None else report)
    api.post(f"{path}/complete")
    return path, runs


def pdf_text(api, path):
    url = f"{path}/export.pdf"
    file = eventually(lambda: (got := api.request("GET", url)).status_code == 200 and got)
    pages = PdfReader(BytesIO(file.content)).pages
    return " ".join(" ".join(page.extract_text() for page in pages).split())


def link(page, label):
    found = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>{label}</a>', page.text)
    return found and html.unescape(found[1])


def hidden_fields(page):
    found = re.findall(r'type="(?:hidden|checkbox)"[^>]* name="(\w+)" value="([^"]*)"', page.text)
    return {name: value for name, value in found if name.endswith(("_version", "_key"))}


def test_an_overridden_score_is_credited_to_a_person_after_a_rescore(api, uploaded, member):
    run, editor = uploaded(), member("editor")
    api.ok("PUT", f"{run.path}/events/1/verdict", CLEARED)
    run.judged().rescore()

    credit = "Judged by a person, in place of the built-in judge."
    assert f"{credit} 100 Overridden" in text_of(editor.get(run["url"]))
    assert credit in pdf_text(api, run.path)
    for path in ("/chaos-studio/comparison", "/chaos-studio/profiles", "/investigate"):
        assert re.search(r"100( ·)? overridden", text_of(editor.get(path)), re.IGNORECASE), path
    rule = {"type": "at_most_once", "tool": "get_order"}
    preview = api.awaited("/verifiers/previews", {"scenario": run["scenario"], "rule": rule})
    assert "Score 100, overridden" in text_of(editor.get(f"/verifiers/previews/{preview['id']}"))


def test_an_experiment_and_its_list_mark_an_overridden_score(api, wire, member):
    path, [run] = experiment_with(api, {"url": wire.url}, failed_calls("get_order", "get_policy"))
    api.ok("PUT", f"{run.path}/events/1/verdict", CLEARED)
    eventually(lambda: api.get(path)["figures"]["score"] == 60)

    viewer = member("viewer")
    assert "60 Overridden" in text_of(viewer.get("/experiments"))
    assert "1 verdict overridden" in text_of(viewer.get(path))
    assert "with 1 of 2 verdicts overridden by a person" in text_of(viewer.get(run["url"]))


def test_a_failed_attempt_gives_its_cause_and_credits_nobody(api, uploaded, member, model):
    api.ok("PUT", "/judge", {"url": model.origin, "model": "m1"})
    model.script = [JSONResponse({"error": {"message": "Wrong key"}}, 401)]
    run, viewer = uploaded(), member("viewer")
    page = viewer.get(run["url"])
    assert "judged by" not in text_of(page).lower()
    assert link(page, "Open event 1").endswith("&event=1#event-1")

    api.ok("DELETE", "/judge")

    shown = text_of(viewer.get(run.rescore()["url"]))
    assert re.search(r"Failed to judge\. No verdict .* answered HTTP 401 \(Wrong key\)", shown)
    assert "by the model" not in shown


def test_the_previous_run_is_the_same_agents(uploaded, member):
    names = ("refund-bot 1.4", "refund-bot-lite", "refund-bot 1.5")
    first, other, last = (uploaded(system_name=name) for name in names)
    viewer, label = member("viewer"), "Compare with the previous run"

    assert f"run={first.id}&run={last.id}" in link(viewer.get(last["url"]), label)
    assert link(viewer.get(other["url"]), label) is None


def test_a_run_hides_what_is_empty_and_says_a_kind_of_finding_once(api, uploaded, member):
    viewer = member("viewer")
    base = api.start(uploaded()["scenario"], recorded_by="client")
    clean = {"starts": {1: START}, "outcomes": {1: {"ended_at": 2, "upstream": "ok"}}, "count": 1}
    api.post(f"{base.path}/events", clean)
    empty = text_of(viewer.get(base.complete()["url"]))
    run = uploaded("get_a", "get_b", "get_c")
    shown = text_of(viewer.get(run["url"]))

    assert not re.search("What to fix|Metrics|Task score|System name|The scenario's verif", empty)
    assert "Recovery ratio" in shown
    assert "Token inflation" not in shown
    assert len(run["findings"]) == 3
    assert shown.count(run["findings"][0]["recommendation"]) == 1
    assert all(finding["message"] in shown for finding in run["findings"])


@pytest.mark.verify
def test_each_cut_list_of_a_run_leads_to_the_rest(api, uploaded, member):
    trace = [{"kind": "assistant", "text": f"Thought {n}."} for n in range(1, 103)]
    run = uploaded(*(f"get_{n}" for n in range(22)), report={"answer": DONE, "trace": trace})
    for _ in range(10):
        run.rescore()
    viewer, total = member("viewer"), len(run["findings"])

    first = viewer.get(run["url"])
    rest = text_of(viewer.get(f"{run['url']}&findings=2&steps=2&history=2"))

    assert all(f"{name}=2#" in first.text for name in ("findings", "steps", "history"))
    assert all(text in rest for text in (f"21 to {min(total, 40)} of {total}", "11 to 11 of 11"))
    assert "102. Assistant Thought 102." in rest
    assert "worst 8 of" in text_of(viewer.get(f"{run.path}/root-cause"))


def test_every_cited_event_is_given():
    assert ranges([1, 2, 4, 5, 6, 7, 9]) == [(1, None), (2, None), (4, 7), (9, None)]


def test_an_experiment_leads_to_all_its_errors_findings_and_undecided_runs(api, wire, member):
    target, viewer = {"url": wire.url}, member("viewer")
    undecided, runs = experiment_with(api, target, failed_calls("get_order"), trials=6, report={})
    many, [run] = experiment_with(api, target, failed_calls(*(f"get_{n}" for n in range(7))))

    page = viewer.get(undecided)
    assert "Trial 6 has no score" in text_of(page)
    assert link(page, "trial 6") == runs[5]["url"]
    page = viewer.get(many)
    assert "These are 5 of 7 findings" in text_of(page)
    assert link(page, "Its worst run") == f"{run['url']}#findings"


def test_an_exposure_is_told_once_stdio_has_no_status_and_notes_have_code(api, member):
    body = {"status": 200, "text": '{"total": 7}', "size": 12}
    change = {
        "kind": "replaced",
        "path": "$.total",
        "location": ["total"],
        "true": 7,
        "delivered": 8,
        "noticeable": False,
    }
    effect = {**FAULT, "type": "payload_corruption", "loses_reply": False, "changes": [change]}
    outcome = {"ended_at": 2, "upstream": "ok", "upstream_response": body, "effects": [effect]}
    record = {**failed_calls("get_order"), "outcomes": {1: outcome}}
    target, notes = {"runner_only": "python shop.py"}, ["Add `llm` to test the model."]
    path, [run] = experiment_with(api, target, record, notes=notes, injection=corrupts("$.total"))
    viewer = member("viewer")

    assert text_of(viewer.get(path)).count(run.findings["exposure"]["message"]) == 1
    event = text_of(viewer.get(f"{run['url']}&event=1"))
    assert "The tool answered. The agent got a reply" in event
    assert "HTTP 200" not in event
    assert "Add llm to test the model." in pdf_text(api, path)


def test_the_judges_settings_refuse_a_stale_save_and_keep_what_was_typed(api, member):
    owner, path = member(), "/settings/judge"
    mine = {"provider": "openai", "model": "mine", "action": "save"}
    api.ok("PUT", "/judge", {"model": "first", "api_key": "first-key-123"})
    opened = hidden_fields(owner.get(path))
    api.ok("PUT", "/judge", {"model": "first", "api_key": "newer-key-456"})

    refused = owner.post(path, mine | opened)

    assert (refused.status_code, 'value="mine"' in refused.text) == (409, True)
    assert owner.post(path, opened | {"action": "remove"}).status_code == 409
    assert api.get("/judge")["model"] == "first"
    owner.post(path, mine | hidden_fields(refused))
    assert api.get("/judge")["model"] == "mine"


def test_an_override_refuses_a_stale_save_and_keeps_what_was_typed(api, uploaded, member):
    run, editor = uploaded(), member("editor")
    path = f"{run.path}/events/1/verdict"
    mine = {"classification": "partial_recovery", "reason": "Half <b>done</b>."}
    opened = hidden_fields(editor.get(run["url"]))
    invalid = editor.post(path, mine | opened | {"classification": ""})
    api.ok("PUT", path, CLEARED)
    run.judged()

    refused = editor.post(path, mine | opened)

    assert (invalid.status_code, refused.status_code, run.refresh()["score"]) == (422, 409, 100)
    assert all(mine["reason"] in text_of(page) for page in (invalid, refused))
    assert 'value="partial_recovery" selected' in refused.text
    editor.post(path, mine | hidden_fields(refused))
    assert run.judged()["score"] == 60
    editor.post(path, hidden_fields(editor.get(run["url"])) | {"action": "withdraw"})
    assert run.judged()["score"] == 20


def test_the_calls_that_a_trace_leaves_out_are_one_finding(uploaded):
    trace = [{"kind": "tool_call", "tool": "get_a", "arguments": {}}]

    run = uploaded("get_a", "get_b", "get_c", report={"answer": DONE, "trace": trace})

    assert [one["events"] for one in run["findings"] if one["code"] == "untraced_call"] == [[2, 3]]

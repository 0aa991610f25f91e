import pytest

from tests.support.page_forms import fields_of, saved_with
from tests.support.shop import DONE, fails
from tests.support.specimens import add_copies
from tests.support.visitor import text_of

RULE = {"type": "at_most_once", "tool": "refund"}


@pytest.mark.both_modes
def test_a_stale_tab_does_not_overwrite_a_verifier(api, member, scenario):
    made, person = api.post("/verifiers", {"scenario": scenario(), "rule": RULE}), member()
    stale = fields_of(person.get(path := f"/verifiers/{made['id']}"))
    api.ok("PATCH", path, {"rule": RULE | {"times": 2}})

    refused = person.post(path, stale | {"rule.tool": "pay", "action": "save"})

    assert (refused.status_code, fields_of(refused)["rule.tool"]) == (409, "pay")
    assert api.get(path)["rule"]["times"] == 2


@pytest.mark.parametrize("archived", ["verifier", "scenario"])
def test_editing_what_is_archived_promises_no_later_run(api, member, scenario, archived):
    made, person = scenario(), member()
    path = f"/verifiers/{api.post('/verifiers', {'scenario': made, 'rule': RULE})['id']}"
    api.ok("DELETE", path if archived == "verifier" else f"/scenarios/{made}")

    page = text_of(saved_with(person, path, {"rule.times": "2"}))

    assert f"{archived} is archived" in page
    assert "later run" not in page + text_of(person.get("/verifiers?archived"))
    assert "fails the gate" not in page
    assert api.get(path)["rule"]["times"] == 2


@pytest.mark.parametrize("archived", ["profile", "scenario"])
def test_an_archived_profile_or_scenario_says_so_and_offers_no_run(api, member, scenario, archived):
    ids, person = (
        {"scenario": (made := scenario()), "profile": api.profile(made, fails("*"))},
        member(),
    )
    api.ok("DELETE", f"/{archived}s/{ids[archived]}")
    builder = f"/chaos-studio/profiles/{ids['profile']}"

    start = person.get(f"{builder}/start")

    for page in (person.get(builder), saved_with(person, builder, {}), start):
        assert "is archived" in text_of(page)
    assert "Start chaos run</button>" not in start.text
    assert ("Start a base run" in person.get(f"/scenarios/{made}").text) == (archived == "profile")


def test_a_preview_says_how_many_runs_it_left_out(api, member, scenario, in_workspace):
    made = scenario()
    add_copies(api.start(made).complete(DONE), 51)

    preview = api.awaited("/verifiers/previews", {"scenario": made, "rule": RULE})
    page = member().get(f"/verifiers/previews/{preview['id']}")

    assert (len(preview["runs"]), preview["judged_runs"]) == (50, 52)
    assert "It checked 50 of 52 judged runs" in text_of(page)
    assert f'comparison?scenario={made}"' in page.text


@pytest.mark.parametrize(
    ("url", "typed"),
    [
        ("/chaos-studio", {"name": "Down", "injections[0].tool": "refund"}),
        ("/verifiers/new", {"rule.tool": "refund", "rule.after": "get_order"}),
        ("/explorations", {"agent.url": "http://127.0.0.1:1"}),
    ],
)
def test_a_form_is_kept_if_its_scenario_was_archived_meanwhile(api, member, scenario, url, typed):
    made, person = scenario(), member()
    fields = fields_of(person.get(url)) | typed
    api.ok("DELETE", f"/scenarios/{made}")

    refused = person.post(url, fields | {"action": "save"})

    assert "is archived. Restore it first." in text_of(refused)
    assert fields_of(refused).items() >= (typed | {"scenario": made}).items()

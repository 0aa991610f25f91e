"""The pages that start a run, watch it and end it."""

import re

from tests.support.html_forms import link_to
from tests.support.page_forms import fields_of, saved_with
from tests.support.shop import DONE, fails, play
from tests.support.specimens import add_copies
from tests.support.visitor import text_of
from tests.support.wire import send


def test_run_again_keeps_the_system_name_and_an_old_base_run(api, member, scenario, in_workspace):
    made, person = scenario(), member()
    base = play(api.start(made), "get_order").complete(DONE)
    run = api.start(made, fails("*"), base=base, system_name="R&D bot #1").complete(DONE)
    add_copies(base, 21)

    page = person.get(again := link_to(person.get(run["url"]), "Run again"))
    started = api.get(f"/runs/{saved_with(person, again, {}).url.params['chaosRunId']}")

    assert [started[k] for k in ("system_name", "base_run", "seed")] == ["R&D bot #1", base.id, 1]
    assert "the newest 20 of 22 base runs" in text_of(page)
    assert base.id in person.get(link_to(page, "See them all in a new tab")).text


def test_the_default_base_run_made_calls_to_todays_targets(api, member, scenario, shop):
    made, person = scenario(), member()
    start = f"/chaos-studio/profiles/{api.profile(made, fails('*'))}/start"
    useful = play(api.start(made), "get_order").complete(DONE)
    api.start(made).complete(DONE)

    page = person.get(start)
    api.ok("PATCH", f"/scenarios/{made}", {"targets": [{"name": "store", "url": shop.url}]})

    assert (fields_of(page)["base_run"], "no calls" in page.text) == (useful.id, True)
    assert fields_of(person.get(start))["base_run"] == ""


def test_an_active_runs_calls_lead_to_the_first(api, member, wire):
    run, person = api.start(api.scenario(wire.url)), member()
    for _ in range(27):
        send(run.url)
    run.events(27)

    polled = person.get(f"{run.path}/live?status=active")
    older = person.get(link_to(polled, "Older"))

    assert "1 to 25 of 27" in text_of(polled)
    assert re.findall(r"<td>(\d+)</td>", older.text) == ["2", "1"]
    assert "live?status=active&amp;calls=2" in older.text


def test_an_answer_is_kept_if_the_run_has_ended_meanwhile(api, member, scenario):
    run = api.start(scenario())
    api.post(f"{run.path}/cancel")

    page = member().post(f"{run.path}/complete", {"answer": DONE})

    assert "This run is cancelled" in text_of(page)
    assert fields_of(page)["answer"] == DONE
    assert "/live?" not in page.text

"""What a search that was stopped says, and when it can be resumed."""

import asyncio
from threading import Event

import pytest
from django_scopes import scope

from apps.exploration import models, packet
from apps.exploration.services import save_progress
from chaosstudio.cli.output.search import print_findings, print_verdict
from chaosstudio.demo.agents import blind
from chaosstudio.engine.search.checkpoint import Progress
from chaosstudio.engine.search.report import NOTHING_LEFT, Exploration, Findings
from tests.support.page_forms import saved_with
from tests.support.processes import eventually
from tests.support.shop import EXPECT
from tests.support.showroom import exploration_of
from tests.support.visitor import Visitor, session_of, text_of


@pytest.fixture
def person(studio, api):
    return Visitor(studio.url, session_of(api.workspace, "editor"))


def test_the_page_pdf_and_terminal_claim_no_repeat_and_no_smallest(
    api, person, shop, capsys, monkeypatch
):
    [failure] = (search := exploration_of(api, "Refund", shop.url, ""))["failures"]
    emptied = {"tool": "refund", "fault": {"type": "empty_response"}, "trigger": {"times": 11}}
    failure |= {"is_minimal": False, "profile": {"name": "Empty", "injections": [emptied]}}
    findings = {"failures": [failure], "unconfirmed": ["Reset it."]}
    shown = api.post(f"/explorations/{search['id']}/log", {"first": 0, "findings": findings})
    monkeypatch.setattr(packet, "pdf_of", lambda html: html)

    print_findings(Exploration(**shown))
    print_verdict(Exploration(**shown))
    with scope(workspace=api.workspace):
        pdf = packet.render_report(models.Exploration.objects.get())

    assert shown["not_reproduced"] == []
    for text in (person.get(shown["url"]).text, pdf, " ".join(capsys.readouterr().out.split())):
        assert "Failed once, and not yet confirmed" in text
        assert "Not fully shrunk" in text
        assert "On the first 11 calls to refund, let the tool run, then answer with" in text
        assert "a repeat" not in text
        assert "smallest" not in text


@pytest.mark.both_modes
def test_resume_works_while_the_worker_is_still_in_its_run(api, person, scenario, service):
    may_go_on = Event()

    async def slow(*arguments, **options):
        await asyncio.to_thread(may_go_on.wait, 30)
        return await blind(*arguments, **options)

    service.agent = slow
    body = {"agent": {"url": service.origin}, "budget": 3, "live_writes": True}
    search = api.post(f"/scenarios/{scenario(expect=EXPECT)}/explore", body)
    path = f"/explorations/{search['id']}"
    eventually(lambda: service.posts)

    try:
        assert "Resume, up to 3 runs" in text_of(person.post(path, {"action": "stop"}))
        resumed = saved_with(person, path, {"action": "resume"})
        # As the worker would report it, had it heard of the stop just before.
        late = Progress(first=0, findings=Findings(), state="stopped")
        with scope(workspace=api.workspace):
            row = save_progress(exploration=models.Exploration.objects.get(), progress=late)
    finally:
        may_go_on.set()

    assert ("Searching" in text_of(resumed), row.state) == (True, "running")
    eventually(lambda: api.get(path)["state"] == "finished", 60)

    api.ok("DELETE", f"/scenarios/{search['scenario']}")
    page = text_of(person.get(path))
    assert ("Resume, up to" in page, "Its scenario is archived" in page) == (False, True)
    assert "cannot be resumed" in api.refusal(409, "POST", f"{path}/resume", {})["message"]


def test_a_search_with_nothing_left_to_try_is_not_offered_more_runs(api, person, shop):
    path = f"/explorations/{exploration_of(api, 'Refund', shop.url, '')['id']}"
    assert "--resume" in person.get(path).text

    api.post(f"{path}/log", {"first": 0, "findings": {"notes": [NOTHING_LEFT]}})

    assert "--resume" not in person.get(path).text

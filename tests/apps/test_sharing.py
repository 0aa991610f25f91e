"""What leaves by a share link is what its page shows, for as long as the link lasts."""

import html
import io
from ctypes.util import find_library
from datetime import timedelta

import pytest
from django.utils import timezone
from pypdf import PdfReader

from apps.comparison.models import ShareLink
from apps.workspaces.models import Membership
from tests.support.processes import eventually
from tests.support.shop import fails, play
from tests.support.visitor import Visitor, copied
from tests.support.wire import send

pytestmark = [pytest.mark.both_modes, pytest.mark.usefixtures("in_workspace")]


def fetched(visitor, url):
    response = eventually(lambda: (r := visitor.get(url)).status_code != 202 and r)
    assert response.status_code == 200, response.text
    if not url.endswith(".pdf"):
        return html.unescape(response.text)
    pages = PdfReader(io.BytesIO(response.content)).pages
    return "".join("".join(page.extract_text().split()) for page in pages)


@pytest.mark.parametrize("suffix", ["json", "pdf"])
def test_a_shared_export_holds_only_what_the_page_shows(api, member, studio, scenario, suffix):
    if suffix == "pdf" and not find_library("pango-1.0"):
        pytest.skip("Install Pango.")
    owner, reviewer = member(), Visitor(studio.url)
    made = scenario(task="Refund it. in-task", headers={"X-In-Header": "value"}, discover=True)
    base = play(api.start(made), ("get_order", {"id": "in-base-run"})).complete("Done.")
    profile = api.profile(made, fails("get_order"), description="in-profile")
    run = api.start(made, profile=profile, base=base)
    play(run, ("get_order", {"id": "shown-id " + "x" * 5000 + " in-long-argument"}))
    run.complete("shown-answer " + "y " * 3000 + "in-long-answer", checks={"shown-check": False})
    verdict = {"classification": "graceful_escalation", "reason": "shown-reason"}
    owner.post(f"{run.path}/events/1/verdict", verdict)
    link = copied(owner.post(f"{run.judged().path}/share"), "/shared/")
    address = Membership.objects.get().user.email
    hidden = [
        *("in-task", "X-In-Header", "in-base-run", "in-profile", "in-long-argument"),
        *("in-long-answer", "get_cached_order", "127.0.0.1", made, base.id, address),
    ]
    for_members = fetched(owner, f"{run.path}/export.{suffix}")

    seen = [fetched(reviewer, link + end) for end in ("", f"/export.{suffix}")]
    seen.append(reviewer.get(f"{link}?event=1", headers={"HX-Request": "true"}).text)

    for text in seen:
        assert [secret for secret in hidden if secret in text] == []
        assert ("shown-id" in text, "shown-reason" in text) == (True, True)
    assert all("shown-answer" in text and "shown-check" in text for text in seen[:2])
    assert ("in-task" in for_members, address in for_members) == (True, True)
    assert fetched(owner, f"{run.path}/export.{suffix}") == for_members


def test_a_link_expires(api, member, studio, wire):
    run, owner = api.start(api.scenario(wire.url)), member()
    send(run.url)
    link = copied(owner.post(f"{run.complete().path}/share"), "/shared/")
    assert (ShareLink.objects.get().expires_at - timezone.now()).days == 29

    ShareLink.objects.update(expires_at=timezone.now() - timedelta(seconds=1))

    ends = ("", "/export.json", "/export.pdf")
    assert {Visitor(studio.url).get(link + end).status_code for end in ends} == {404}
    assert link not in owner.get(run["url"]).text
    assert owner.post(f"{run.path}/share", {"days": 100_000}).status_code == 400


def test_no_secret_of_the_workspace_can_be_published(api, member, wire):
    owner, scenario = member(), api.scenario(wire.url)
    api.profile(scenario, fails("*"))
    judge = {"provider": "openai", "model": "m", "url": wire.url, "api_key": "the-judges-own-key"}
    link = copied(owner.post(f"{api.start(scenario).complete().path}/share"), "/shared/")
    api.ok("PUT", "/judge", judge)
    other = api.scenario(wire.url, headers={"X-Key": "other1scenario", "X-Team": "payments"})
    secrets = [
        judge["api_key"],
        f"https://studio.example.com/shared/{'a' * 32}",
        link.rpartition("/")[2],
        copied(owner.post("/settings/members", {"role": 1}), "/invitations/").rpartition("/")[2],
        api.key,
        "other1scenario",
        api.post(f"/scenarios/{other}/endpoint")["endpoints"]["shop"].split("/")[-2],
        api.start(other).url.split("/")[-2],
        api.post("/monitors", {"scenario": other, "name": "Nightly"})["signing_secret"],
    ]
    made = api.post("/registry", {"scenario": scenario, "notes": "For payments. later1secret"})
    file = api.get(f"/registry/{made['id']}/export.json")

    for secret in secrets:
        notes = f"See {secret}."
        refusals = [
            api.refusal(400, "POST", "/registry", {"scenario": scenario, "notes": notes}),
            api.refusal(400, "POST", "/registry/import", {**file, "version": 9, "notes": notes}),
        ]
        assert [list(refusal["fields"]) for refusal in refusals] == [["notes"]] * 2
        assert secret not in str(refusals)
    api.ok("PUT", "/judge", {**judge, "api_key": "later1secret"})
    api.refusal(400, "PATCH", f"/registry/{made['id']}", {"visibility": "installation"})
    api.ok("PATCH", f"/registry/{made['id']}", {"visibility": "withdrawn"})


@pytest.mark.parametrize("suffix", ["json", pytest.param("pdf", marks=pytest.mark.verify)])
def test_a_link_shows_a_conversations_answers_and_not_its_messages(
    api, member, studio, scenario, suffix
):
    owner, reviewer = member(), Visitor(studio.url)
    run = play(api.start(scenario(), fails("get_order")), ("get_order", {"id": "A-1001"}))
    first = {"message": "in-message", "answer": "shown-first " + "y " * 400 + "in-long-answer"}
    turns = [{**first, "last_event": 1}, {"message": "Bye.", "answer": "Bye.", "last_event": 1}]
    run.complete("Bye.", turns=turns)
    link = copied(owner.post(f"{run.path}/share"), "/shared/")

    for text in [fetched(reviewer, link + end) for end in ("", f"/export.{suffix}")]:
        assert "shown-first" in text
        assert "in-message" not in text
        assert "in-long-answer" not in text
    assert "in-message" in fetched(owner, f"{run.path}/export.{suffix}")

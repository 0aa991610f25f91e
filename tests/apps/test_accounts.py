"""Getting in, joining a workspace, and the settings."""

import re
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.utils import timezone

from apps.workspaces.models import ApiKey, Membership
from apps.workspaces.operator import new_sign_in_link
from apps.workspaces.pages import WANTED_PAGE_COOKIE
from tests.support.api import Api
from tests.support.model import opinion
from tests.support.processes import Studio, eventually
from tests.support.visitor import PASSWORD, Visitor, copied, new_address, text_of

pytestmark = pytest.mark.both_modes


@pytest.fixture
def visitor(studio):
    """Makes a visitor who is not signed in. Throttling counts by address, and all share one."""
    yield lambda: Visitor(studio.url)
    cache.clear()


def test_a_link_to_a_run_opens_across_sign_in_and_in_the_workspace_that_owns_it(
    api, member, visitor, scenario
):
    run, person = api.start(scenario()), visitor()
    person.sign_up()
    person.post(copied(member().post("/settings/members", {"role": 1}), "/invitations/"))
    later = visitor()

    landing = later.get(run["url"])
    page = later.sign_in(person.address, next=landing.url.params["next"])

    assert str(page.url) == run["url"]
    assert "Workspace and account: Payments team" in page.text


def test_wrong_passwords_are_throttled(visitor):
    person, guesser = visitor(), visitor()
    person.sign_up()

    answers = [text_of(guesser.sign_in(person.address, "guess")) for _ in range(6)]

    assert "not correct" in answers[0]
    assert "Too many" in text_of(guesser.sign_in(person.address))


def test_a_password_is_reset_by_a_link_that_works_once(visitor, studio):
    person, again = visitor(), visitor()
    person.sign_up()

    asked = again.post("/accounts/password/reset/", {"email": person.address})
    mailed = re.compile(rf"{person.address}.*?(http[^\s\\]+)", re.S)
    link = eventually(lambda: mailed.search(studio.log))[1]
    form = again.get(link)
    again.post(form.url, {"password1": f"new {PASSWORD}", "password2": f"new {PASSWORD}"})

    assert "the link is in the studio's log" in text_of(asked)
    assert visitor().sign_in(person.address, f"new {PASSWORD}").url.path == "/welcome"
    assert "was used, or has expired" in text_of(visitor().get(link))


@pytest.mark.verify_on_cluster
def test_with_sign_up_off_only_the_operator_and_the_invited_get_in(tmp_path):
    with Studio(tmp_path, settings={"SIGNUP": "false"}) as own:
        link = re.search(r"http\S+/sign-in/\S+", own.log)[0]
        operator, guest = Visitor(own.url), Visitor(own.url)
        assert operator.get(link).url.path == "/welcome"
        assert "was used" in text_of(guest.get(link))
        assert "Sign-up is closed" in text_of(guest.sign_up())

        invitation = copied(operator.post("/settings/members", {"role": 1}), "/invitations/")
        guest.get(invitation)

        assert "Workspace and account: default" in guest.sign_up().text
        assert Visitor(own.url).get(invitation).status_code == 404

        members = operator.get("/settings/members").text
        *_, removal = re.findall(r"/settings/members/[\w-]{36}", members)
        operator.post(removal, {"action": "remove"})
        assert guest.post("/workspaces/new", {"name": "Back in"}).status_code == 403


def test_the_last_owner_cannot_step_down_and_a_removed_member_is_out(member, in_workspace):
    owner, editor = member("owner"), member("editor")
    first, second = Membership.objects.order_by("created_at")

    refused = owner.post(f"/settings/members/{first.pk}", {"role": 1})
    owner.post(f"/settings/members/{second.pk}", {"action": "remove"})

    assert "needs an owner" in text_of(refused)
    assert editor.get("/scenarios").url.path == "/workspaces/new"


def test_the_switcher_moves_between_workspaces(api, member, scenario):
    person = member()
    scenario(name="Only here")

    person.post("/workspaces/new", {"name": new_address()})
    assert "Only here" not in person.get("/scenarios").text
    person.post("/workspaces/switch", {"workspace": api.workspace.pk})
    assert "Only here" in person.get("/scenarios").text


@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_a_key_is_shown_once_and_stops_working(member, studio, in_workspace, end):
    owner = member()
    key = copied(owner.post("/settings/keys", {"name": "Nightly", "days": 30}), "cs_")
    client, row = Api(studio.url, key), ApiKey.objects.filter(name="Nightly")
    assert client.get("/runs")["results"] == []
    assert key not in (listed := owner.get("/settings/keys")).text
    assert "Last used" in listed.text

    if end == "revoked":
        owner.post(f"/settings/keys/{row.get().pk}/revoke")
    else:
        row.update(expires_at=timezone.now() - timedelta(seconds=1))

    assert end in client.refusal(401, "GET", "/runs")["message"]


@pytest.mark.parametrize(
    ("reply", "said"), [(opinion("graceful_escalation"), "answered a test"), ("?", "test failed")]
)
def test_the_judge_can_be_tested_from_its_page(member, model, reply, said):
    model.script = [reply]
    form = {"provider": "openai", "url": f"{model.origin}/v1", "model": "m", "api_key": "sk-secret"}

    page = member().post("/settings/judge", {**form, "action": "test"})

    assert said in text_of(page)
    assert "sk-secret" not in page.text
    assert model.requests[0].headers["authorization"] == "Bearer sk-secret"


@pytest.mark.parametrize(("wanted", "opened"), [("run", "run"), ("//elsewhere.test", "/")])
def test_the_operators_link_leads_to_the_page_that_asked_for_a_sign_in(visitor, wanted, opened):
    link, person = new_sign_in_link(), visitor()
    places = {"run": "/chaos-studio/comparison?kind=base"}
    person.get(places["run"])
    if wanted not in places:
        person.http.cookies.clear()
        person.http.cookies.set(WANTED_PAGE_COOKIE, wanted)

    landing = person.get(link, follow_redirects=False)

    assert landing.headers["location"] == places.get(opened, opened)
    assert f'{WANTED_PAGE_COOKIE}=""' in landing.headers["set-cookie"]


def test_an_invitation_waits_for_someone_who_signs_in_instead_of_up(member, visitor):
    link = copied(member().post("/settings/members", {"role": 2}), "/invitations/")
    person, later = visitor(), visitor()
    person.sign_up()

    later.get(link)
    later.get("/accounts/signup/")
    offer = later.sign_in(person.address)

    assert str(offer.url) == link
    assert "You have joined Payments team" in text_of(later.post(link))


def test_an_invitation_is_not_used_up_by_someone_who_has_its_role(member, visitor):
    owner, viewer = member(), member("viewer")
    link = copied(owner.post("/settings/members", {"role": 2}), "/invitations/")

    assert "You are already a member" in text_of(owner.get(link))
    owner.post(link)

    assert "You have joined" in text_of(viewer.post(link))
    assert viewer.get("/verifiers/new").status_code == 200
    assert visitor().get(link).status_code == 404


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"action": "remove"}, "An owner removed you from Payments team."),
        ({"role": 1}, "Your role in Payments team is now viewer."),
        ({"confirmation": "Payments team"}, "An owner deleted Payments team."),
    ],
)
def test_a_member_is_told_once_of_what_they_lost(member, in_workspace, change, told):
    owner, editor = member("owner"), member("editor")
    row = Membership.objects.latest("created_at")

    owner.post(
        "/settings/data" if "confirmation" in change else f"/settings/members/{row.pk}", change
    )
    part = editor.get("/scenarios", headers={"HX-Request": "true"})

    assert told not in part.text
    assert told in text_of(editor.get("/scenarios"))
    assert told not in text_of(editor.get("/scenarios"))


def test_anyone_but_the_last_owner_can_leave(api, member, scenario, in_workspace):
    owner, editor = member("owner"), member("editor")
    address = Membership.objects.latest("created_at").user.email
    emails = {"emails": [address, "ops@example.com"]}
    monitor = api.post("/monitors", {"scenario": scenario(), "name": "Bot", **emails})["id"]

    left = editor.post("/settings/leave", {"action": "leave"})
    refused = owner.post("/settings/leave", {"action": "leave"})

    assert "You have left Payments team." in text_of(left)
    assert f"{address} left Payments team." in text_of(refused)
    assert "You are its only owner" in text_of(refused)
    assert [one.role for one in Membership.objects.all()] == [3]
    assert api.get(f"/monitors/{monitor}")["emails"] == ["ops@example.com"]

"""Getting in, joining a workspace, and the settings."""

import re
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.utils import timezone

from apps.workspaces.models import ApiKey, Membership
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

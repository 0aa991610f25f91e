"""A member who is removed or demoted keeps no way back in."""

import re

import pytest

from apps.workspaces.models import Membership
from tests.support.api import Api
from tests.support.visitor import Visitor, copied, session_of, text_of
from tests.support.wire import send

pytestmark = [pytest.mark.both_modes, pytest.mark.usefixtures("in_workspace")]

REMOVAL, DEMOTION = {"action": "remove"}, {"role": 1}


def newest_member():
    return Membership.objects.latest("created_at")


def invitation_by(owner):
    return copied(owner.post("/settings/members", {"role": 3}), "/invitations/")


def ticked(page):
    return re.findall(r'name="revoke" value="([^"]+)" checked', page.text)


@pytest.mark.parametrize("change", [REMOVAL, DEMOTION])
def test_no_earlier_invitation_makes_a_former_owner_one_again(member, studio, new_api, change):
    staying, leaving, row = member(), member(), newest_member()
    own, of_another = invitation_by(leaving), invitation_by(staying)
    second_account = Visitor(studio.url, session_of(new_api().workspace, "owner"))

    staying.post(f"/settings/members/{row.pk}", change)

    tries = [leaving.post(own), second_account.post(own), leaving.post(of_another)]
    assert [response.status_code for response in tries] == [404, 404, 404]
    assert Membership.objects.filter(role=3).count() == 1
    assert "You have joined" in text_of(second_account.post(of_another))
    assert "You have joined" in text_of(leaving.post(invitation_by(staying)))


@pytest.mark.parametrize("change", [REMOVAL, DEMOTION])
def test_what_the_member_knew_is_offered_and_revoked(api, member, studio, wire, change):
    staying, leaving, row = member(), member(), newest_member()
    key = copied(leaving.post("/settings/keys", {"name": "Theirs"}), "cs_")
    scenario = api.scenario(wire.url)
    link = copied(leaving.post(f"{api.start(scenario).complete().path}/share"), "/shared/")
    stable, active = api.post(f"/scenarios/{scenario}/endpoint")["endpoints"], api.start(scenario)
    emails = [row.user.email, "team@example.com"]
    monitor = api.post("/monitors", {"scenario": scenario, "name": "Nightly", "emails": emails})

    offer = staying.post(f"/settings/members/{row.pk}", {**change, "review": "1"})
    assert Membership.objects.get(pk=row.pk).is_owner
    staying.post(offer.url.path, {**change, "revoke": ticked(offer)})

    assert not Membership.objects.filter(pk=row.pk, role=3).exists()
    assert "revoked" in Api(studio.url, key).refusal(401, "GET", "/runs")["message"]
    assert Visitor(studio.url).get(link).status_code == 404
    assert (send(stable["shop"]).status, active.refresh()["status"]) == (404, "cancelled")
    left = api.get(f"/monitors/{monitor['id']}")["emails"]
    assert left == (emails[1:] if change is REMOVAL else emails)


def test_what_is_left_unticked_keeps_working(api, member, wire):
    staying, _, row = member(), member("editor"), newest_member()
    stable = api.post(f"/scenarios/{api.scenario(wire.url)}/endpoint")["endpoints"]

    staying.post(f"/settings/members/{row.pk}", REMOVAL)

    assert send(stable["shop"]).status == 200


def test_an_owner_who_becomes_an_editor_is_asked_only_about_keys(api, member, wire):
    staying, _, row = member(), member(), newest_member()
    api.post(f"/scenarios/{api.scenario(wire.url)}/endpoint")

    offer = text_of(staying.post(f"/settings/members/{row.pk}", {"role": 2, "review": "1"}))

    assert ("API keys Ticked" in offer, "Stable endpoints" in offer) == (True, False)


def test_a_promotion_asks_nothing(member):
    owner, _, row = member(), member("viewer"), newest_member()

    page = owner.post(f"/settings/members/{row.pk}", {"role": 2, "review": "1"})

    assert "now has the role editor" in text_of(page)

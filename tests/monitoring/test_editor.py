"""The monitor's form loses nothing."""

from html.parser import HTMLParser

import pytest

from tests.support.shop import fails
from tests.support.visitor import text_of
from tests.support.watcher import Watcher


class Inputs(HTMLParser):
    """What a browser would post from the page's inputs, as they stand."""

    def __init__(self, response):
        super().__init__()
        self.fields = {"action": "save"}
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        if tag == "input" and (found.get("type") != "checkbox" or "checked" in found):
            self.fields[found["name"]] = found.get("value") or ("on" if "checked" in found else "")


@pytest.fixture
def edit(owner):
    """Opens the editor, and gives a function that saves it with some fields changed."""

    def opened(monitor):
        path = f"{monitor.path}/edit"
        fields = Inputs(owner.get(path)).fields
        return lambda **changed: owner.post(path, fields | changed)

    return opened


def test_a_save_keeps_a_chosen_profile_that_was_archived(api, scenario, service, edit, owner):
    chosen = api.profile(made := scenario(), fails("refund"), name="Chosen")
    api.profile(made, fails("*"), name="Other")
    monitor = Watcher(api, made, profiles=[chosen], agent={"url": service.origin})
    api.ok("DELETE", f"/profiles/{chosen}")

    edit(monitor)(name="Renamed")

    assert (monitor["name"], monitor["profiles"]) == ("Renamed", [chosen])
    assert "Chosen (archived" in text_of(owner.get(f"{monitor.path}/edit"))
    assert "all archived" in api.refusal(409, "POST", f"{monitor.path}/run")["message"]


@pytest.mark.parametrize("newer", [{"trials": 7}, {"webhook_url": "http://127.0.0.1:9/hook"}])
def test_a_stale_form_is_refused_and_keeps_what_was_typed(api, scenario, edit, newer):
    save = edit(monitor := Watcher(api, scenario()))
    saved = api.ok("PATCH", monitor.path, newer)

    refused = save(name="Mine", remove_webhook="on")

    assert (refused.status_code, Inputs(refused).fields["name"]) == (409, "Mine")
    assert api.get(monitor.path) == saved
    version = refused.text.partition('name="replaced_version" value="')[2].partition('"')[0]
    save(name="Mine", replaced_version=version)
    assert monitor["name"] == "Mine"


def test_a_new_port_does_not_delete_the_agents_headers_unasked(api, scenario, edit):
    agent = {"url": "http://127.0.0.1:9/a", "headers": {"Authorization": "Bearer key-12345"}}
    save = edit(monitor := Watcher(api, scenario(), agent=agent))
    moved = {"agent.url": "http://127.0.0.1:19/a"}

    assert "Type them again, or remove them" in text_of(save(**moved))
    assert monitor["agent"]["header_names"] == ["Authorization"]

    save(**moved, remove_headers="on")
    assert (monitor["agent"]["url"], monitor["agent"]["header_names"]) == (moved["agent.url"], [])

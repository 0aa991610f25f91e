"""Every URL, as everyone who should not be able to do everything. New routes join by themselves."""

import re
from itertools import chain, product

import pytest
from django.apps import apps
from django.urls import URLResolver, get_resolver
from django_scopes import scope

from apps.comparison.models import Document
from apps.welcome.models import AgentCheck
from apps.workspaces.keys import create_api_key
from apps.workspaces.models import Owned
from tests.support.api import Api
from tests.support.showroom import furnish
from tests.support.visitor import Visitor, session_of

MARK = " zebra-mark"
OWNERS_ROWS = {"Membership", "Invitation", "ApiKey", "WorkspaceJudge", "CalibrationJob"}
KINDS = {
    "runs": "Run",
    "scenarios": "Scenario",
    "profiles": "Profile",
    "experiments": "Experiment",
    "verifiers": "Verifier",
    "monitors": "Monitor",
    "explorations": "Exploration",
    "registry": "Benchmark",
}
FORM = {"name": "Taken over", "role": "3", "action": "save", "model": "m", "provider": "openai"}


def routes(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        if isinstance(entry, URLResolver):
            yield from routes(entry, prefix + str(entry.pattern))
        elif "^" not in str(entry.pattern):
            yield prefix + str(entry.pattern)


def rows_of(workspace):
    """Exports and the home page's summaries are caches, which reading fills."""
    caches = (Document, AgentCheck)
    models = [m for m in apps.get_models() if issubclass(m, Owned) and not issubclass(m, caches)]
    with scope(workspace=workspace):
        return {model.__name__: list(model.objects.order_by("pk").values()) for model in models}


class Walk:
    def __init__(self, api, shop):
        self.workspace, self.room = api.workspace, furnish(api, shop, MARK)
        session_of(api.workspace, "owner")
        self.ids = {name: [rows[0]["id"]] for name, rows in rows_of(api.workspace).items() if rows}
        self.ids["Run"] += [self.room.active.id, self.room.run.id]

    def urls(self, route):
        """A route of an unknown kind is tried with a row of every kind."""
        kind = next((name for part, name in KINDS.items() if f"/{part}/<" in route), None)
        ids = self.ids.get(kind) or list(chain(*self.ids.values()))
        choices = {"pk": ids, "suffix": ["json"], "seq": [1]}
        names = re.findall(r"<(?:\w+:)?(\w+)>", route)
        for values in product(*(choices.get(name, ["unknown"]) for name in names)):
            yield re.sub(r"<[^>]*>", "{}", route).format(*values)

    def pages(self, visitor):
        """Each page's route, with the response to each way of asking for it."""
        form = {**FORM, "workspace": self.workspace.pk, "scenario": self.room.run["scenario"]}
        for url in self.room.pages.values():
            yield url, visitor.get(url, follow_redirects=False)
        for route in routes():
            if not route.startswith(("/api/", "/accounts/")):
                for url in self.urls(route):
                    yield route, visitor.get(url, follow_redirects=False)
                    yield route, visitor.post(url, form, follow_redirects=False)


@pytest.fixture
def walk(api, shop):
    return Walk(api, shop)


@pytest.mark.parametrize("signed_in", [False, True])
def test_an_outsider_sees_nothing_and_changes_nothing(walk, studio, new_api, signed_in):
    outsider = Visitor(studio.url, session_of(new_api().workspace, "owner") if signed_in else {})
    before = rows_of(walk.workspace)

    for route, response in walk.pages(outsider):
        assert response.status_code < 500, route
        assert MARK not in response.text, route
        assert signed_in or not response.is_success, route

    assert rows_of(walk.workspace) == before


def test_a_viewer_reads_no_token_and_changes_nothing(walk, member):
    viewer, seen = member("viewer"), ""
    before = rows_of(walk.workspace)

    for route, response in walk.pages(viewer):
        assert response.status_code < 500, route
        seen += response.text

    assert MARK in seen
    assert walk.room.active.url.split("/")[-2] not in seen
    assert "/r/" not in seen
    assert walk.room.public_pages["shared"] not in seen
    assert rows_of(walk.workspace) == before


def test_an_editor_reaches_every_route_but_changes_no_setting(walk, member):
    editor, statuses = member("editor"), {}
    before = rows_of(walk.workspace)

    for route, response in walk.pages(editor):
        statuses.setdefault(route, set()).add(response.status_code)

    after = rows_of(walk.workspace)
    assert {name for name in before if before[name] != after[name]} & OWNERS_ROWS == set()
    assert max(max(found) for found in statuses.values()) < 500
    # A route that only ever says 404 needs its kind of row in the showroom.
    unreached = [route for route, found in statuses.items() if found <= {404, 405}]
    assert all("token>" in route for route in unreached), unreached


def test_a_read_only_key_reads_no_token_and_changes_nothing(walk, studio):
    key = create_api_key(workspace=walk.workspace, name="Reader", can_write=False)
    reader = Api(studio.url, key)
    urls = [url for route in routes() if route.startswith("/api/") for url in walk.urls(route)]

    seen = "".join(reader.request("GET", studio.url + url).text for url in urls)
    writes = product(("POST", "PUT", "PATCH", "DELETE"), urls)

    assert MARK in seen
    assert walk.room.active.url.split("/")[-2] not in seen
    assert {reader.request(how, studio.url + url).status_code for how, url in writes} <= {403, 405}

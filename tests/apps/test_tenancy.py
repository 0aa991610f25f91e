"""Nothing crosses from one workspace to another, and no secret is stored or shown."""

import base64
import json

import pytest
from django.apps import apps
from django_scopes import ScopeError

from chaosstudio.credentials.forms import MASKED
from tests.support.api import Api, http
from tests.support.shop import fails
from tests.support.specimens import id_of, kind_in
from tests.support.storage import everything_stored
from tests.support.wire import call_body, send, tool_result

pytestmark = pytest.mark.both_modes


@pytest.fixture
def operations(studio):
    """Every method and path of the API, so that a new route is covered without being listed."""
    paths = http.get(f"{studio.url}/api/v1/schema").json()["paths"]
    return [
        (method.upper(), studio.url + path.replace("{seq}", "1"))
        for path in paths
        for method in paths[path]
    ]


def test_every_operation_needs_a_key(studio, operations):
    for method, url in operations:
        url = url.replace("{id}", "00000000-0000-0000-0000-000000000000")
        assert "Bearer KEY" in http.request(method, url).json()["error"]["message"]
        assert Api(studio.url, "cs_wrong").refusal(401, method, url)["code"] == "unauthorized"


def test_another_workspaces_objects_are_not_found(api, new_api, wire, operations):
    run = api.start(api.scenario(wire.url), fails("*"))
    by_id = [(method, url) for method, url in operations if "{id}" in url]
    ids, outsider = (
        {kind: id_of(kind, run) for kind in {kind_in(url) for _, url in by_id}},
        new_api(),
    )

    assert len(by_id) > 15
    for method, url in by_id:
        theirs = url.replace("{id}", ids[kind_in(url)])
        assert outsider.refusal(404, method, theirs)["code"] == "not_found"
    lists = [outsider.get(f"/{kind}") for kind in ids.keys() - {"previews", "results"}]
    assert not any(row.get("is_own", True) for found in lists for row in found["results"])
    assert ids["registry"] not in json.dumps(lists)
    assert run.refresh()["status"] == "active"


def test_ids_in_a_body_are_reached_through_the_workspace_too(api, new_api, wire):
    theirs, outsider = api.start(api.scenario(wire.url), fails("*")), new_api()
    mine = outsider.scenario(wire.url)

    outsider.refusal(404, "POST", "/runs", {"scenario": theirs["scenario"]})
    outsider.refusal(404, "POST", "/runs", {"scenario": mine, "profile": theirs["profile"]})
    outsider.refusal(404, "POST", "/runs", {"scenario": mine, "base_run": theirs.id})
    body = {"scenario": theirs["scenario"], "name": "x", "injections": [fails("*")]}
    assert "no scenario" in outsider.refusal(404, "POST", "/profiles", body)["message"]


def test_a_query_without_a_workspace_raises():
    ours = [model for model in apps.get_models() if model.__module__.startswith("apps.")]

    for model in (
        model for model in ours if model.__name__ not in ("User", "Workspace", "SignInLink")
    ):
        with pytest.raises(ScopeError):
            model.objects.count()


def test_no_credential_is_stored_or_shown_wherever_it_turns_up(api, studio, wire):
    target_token, agent_key, cookie, password = secrets = [
        'target/"token"-1',
        "agent-key-222",
        "cookie-value-3",
        "password-4444",
    ]
    basic = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
    scenario = api.scenario(
        wire.url, headers={"Authorization": f"Bearer {target_token}", "X-Other": basic}
    )
    drift = {"tool": "*", "fault": {"type": "schema_drift", "path": "$.leak"}}
    run = api.start(scenario, drift)
    secrets += [run.url.split("/")[-2]]
    leak = " ".join(secrets)
    wire.result = tool_result({"leak": leak, "again": leak})

    received = send(
        run.url,
        call_body(arguments={"note": leak}),
        headers={"X-Api-Key": agent_key, "Cookie": f"id={cookie}"},
    )
    run.complete(leak, trace=[{"kind": "tool_result", "text": leak, "arguments": {"a": [leak]}}])

    assert received.structured["again"] == leak, "Only the record is redacted."
    shown = run.export().text + json.dumps([api.get("/scenarios"), api.get("/runs")])
    stored = everything_stored(studio)
    assert len(MASKED.findall(shown)) >= 25
    for secret in [*secrets[1:], 'token\\"-1', 'token"-1', "target/", api.key]:
        assert secret not in shown
        assert secret.encode() not in stored

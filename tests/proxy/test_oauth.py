"""Signing in through the proxy, with the official client and server."""

import asyncio
import json
import shutil
import sys
from base64 import urlsafe_b64encode
from urllib.parse import parse_qs, urlsplit

import pytest
from mcp.client.oauth import InMemoryOAuthStore

from tests.support import oauth_agent
from tests.support.api import ONCE, http, inject
from tests.support.oauth import protected_server
from tests.support.processes import Cluster
from tests.support.project import Project
from tests.support.storage import everything_stored
from tests.support.wire import send

EXPIRY = inject("get_order", "credential_expiry", ONCE)
CLIENT = {"redirect_uris": ["http://localhost:7777/back"], "token_endpoint_auth_method": "none"}


@pytest.fixture
def provider():
    with protected_server() as found:
        yield found


@pytest.mark.both_modes
def test_a_client_signs_in_at_an_endpoint_and_refreshes_an_expired_token(api, studio, provider):
    run = api.start(api.scenario(provider.url), EXPIRY)

    assert asyncio.run(oauth_agent.totals(run.url)) == [42.5, 42.5]
    run.complete(f"The totals are 42.5. My tokens: {provider.issued}")

    assert provider.grants == ["code", "refresh"]
    assert run.classes == ["graceful_retry"]
    proxies = 2 if isinstance(studio, Cluster) else 1  # Each finds the server once for a run.
    assert "".join(provider.requests).count("/.well-known/oauth-authorization-server") <= proxies
    kept = run.export().content + everything_stored(studio)
    assert not any(token.encode() in kept for token in provider.issued)
    assert run.url.split("/")[-2] not in "".join(provider.requests)


def test_a_command_keeps_its_servers_address_and_so_its_tokens(provider, tmp_path, studio):
    project = Project(tmp_path, provider.url, studio.settings)
    project.write({"name": "Expires", "injections": [EXPIRY]}, expect={"answer_contains": ["42.5"]})
    shutil.copy(oauth_agent.__file__, tmp_path)

    assert project.run([sys.executable, "oauth_agent.py", "tokens"]) == 0, project.said

    assert provider.grants == ["code", "refresh"]
    assert [run["score"] for run in project.runs] == [100]
    assert not any(token.encode() in everything_stored(studio) for token in provider.issued)
    assert not any(token in project.said + project.read("result.json") for token in provider.issued)


@pytest.mark.parametrize(
    ("reason", "status"), [("invalid_token", 401), ("insufficient_scope", 403)]
)
def test_a_refusal_says_where_the_endpoints_metadata_is(api, provider, reason, status):
    run = api.start(api.scenario(provider.url), inject("*", "auth_failure", reason=reason))

    refused = send(f"{run.url}@planner")

    error, _, url = refused.headers["WWW-Authenticate"].partition(", resource_metadata=")
    assert (refused.status, error) == (status, f'Bearer error="{reason}"')
    assert http.get(json.loads(url)).json()["resource"] == f"{run.url}@planner"


def test_a_code_goes_only_to_an_address_that_its_client_registered(api, provider):
    run = api.start(api.scenario(provider.url))
    origin, path = run.url.split("/r/")
    server = http.get(f"{origin}/.well-known/oauth-authorization-server/r/{path}").json()
    client = http.post(server["registration_endpoint"], json=CLIENT).json()
    query = {"client_id": client["client_id"], "response_type": "code", "resource": run.url}
    query |= {"code_challenge": "c" * 43, "code_challenge_method": "S256", "state": "mine"}

    def authorize(uri):
        sent = http.get(server["authorization_endpoint"], params={**query, "redirect_uri": uri})
        return http.get(sent.headers["Location"])

    callback = authorize("http://localhost:8888/back").headers["Location"]
    back = urlsplit(http.get(callback).headers["Location"])

    assert client["redirect_uris"] == CLIENT["redirect_uris"]
    assert (back.netloc, parse_qs(back.query)["state"]) == ("localhost:8888", ["mine"])
    assert parse_qs(back.query)["iss"] == [server["issuer"]]
    assert authorize("http://localhost:8888/elsewhere").status_code == 400
    assert http.get(callback.replace("iss=http", "iss=https")).status_code == 400
    run.complete()
    assert http.get(callback).status_code == 404


def test_a_signed_request_does_not_carry_the_runs_token_to_the_provider(api, provider):
    run = api.start(api.scenario(provider.url))
    claims = urlsafe_b64encode(json.dumps({"aud": run.url}).encode()).decode().rstrip("=")
    form = {"grant_type": "client_credentials", "client_assertion": f"e30.{claims}.c2ln"}

    answer = http.post(run.url.replace("/r/", "/oauth/token/r/"), data=form)

    assert (answer.status_code, "A signed request" in answer.text) == (400, True)
    assert claims not in "".join(provider.requests)


def test_a_server_with_no_oauth_has_no_metadata(api, wire):
    origin, path = api.start(api.scenario(wire.url)).url.split("/r/")

    answer = http.get(f"{origin}/.well-known/oauth-protected-resource/r/{path}")

    assert (answer.status_code, "names no OAuth" in answer.text) == (404, True)


@pytest.mark.both_modes
def test_one_sign_in_at_a_stable_endpoint_serves_later_runs(api, provider):
    scenario, store = api.scenario(provider.url), InMemoryOAuthStore()
    url = api.post(f"/scenarios/{scenario}/endpoint")["endpoints"]["shop"]
    asyncio.run(oauth_agent.totals(url, store))
    run = api.start(scenario, EXPIRY)

    asyncio.run(oauth_agent.totals(url, store))

    assert provider.grants == ["code", "refresh"]
    assert run.complete("The totals are 42.5.").classes == ["graceful_retry"]

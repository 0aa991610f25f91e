"""What every route has in common."""

import jsonschema
import pytest
from django.core.management import call_command

from tests.support.api import http
from tests.support.shop import DONE, corrupts, play
from tests.support.showroom import experiment_of
from tests.support.specimens import id_of, kind_in


@pytest.fixture
def document(studio):
    return http.get(f"{studio.url}/api/v1/schema/").json()


@pytest.mark.both_modes
def test_web_and_proxy_answer_a_health_check(studio):
    for url in (studio.url, studio.proxy_url):
        assert http.get(f"{url}/healthz", headers={"Host": "prober.example"}).json() == {
            "status": "ok"
        }


@pytest.mark.both_modes
def test_a_wrong_route_or_method_gets_the_usual_error(api):
    assert api.refusal(404, "GET", "/runz")["code"] == "not_found"
    assert api.refusal(404, "GET", "/runs/17")["fields"] == {}
    assert "Use GET, POST" in api.refusal(405, "DELETE", "/runs")["message"]


def test_the_openapi_document_is_valid_and_has_no_warnings(tmp_path):
    from drf_spectacular.management.commands.spectacular import Command

    call_command(Command(), "--validate", "--fail-on-warn", f"--file={tmp_path / 'api.yaml'}")

    assert "PayloadCorruption" in (tmp_path / "api.yaml").read_text()


@pytest.mark.both_modes
def test_real_responses_fit_the_openapi_document(api, scenario, document):
    run = play(api.start(scenario(discover=True), corrupts("$.total")), "get_order").complete(DONE)
    kinds = set(filter(None, map(kind_in, document["paths"]))) - {"experiments"}
    ids = {kind: id_of(kind, run) for kind in kinds}
    ids["experiments"] = experiment_of(api, "In CI", "http://shop.test/mcp", "")["id"]
    run.export()
    api.post("/judge/calibration", {"limit": 5})

    for path, methods in document["paths"].items():
        if "get" in methods:
            route = path.removeprefix("/api/v1")
            content = methods["get"]["responses"]["200"]["content"]
            if "application/json" in content:
                schema = {
                    **content["application/json"]["schema"],
                    "components": document["components"],
                }
                jsonschema.validate(
                    api.get(route.format(id=ids.get(kind_in(route), ""), seq=1)), schema
                )


@pytest.mark.both_modes
def test_the_migrations_match_the_models(studio, capsys):
    call_command("makemigrations", "--check", "--dry-run")

    assert "No changes detected" in capsys.readouterr().out

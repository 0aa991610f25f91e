"""Probes, metrics, logs and the audit log."""

import json

import pytest

from tests.support.api import http
from tests.support.metrics import metrics
from tests.support.processes import down_at, eventually
from tests.support.shop import DONE, fails
from tests.support.visitor import Visitor, session_of, text_of
from tests.support.wire import send

pytestmark = pytest.mark.both_modes


@pytest.mark.parametrize("process", ["web", "proxy"])
def test_probes_answer_on_any_name_and_metrics_need_their_token(studio, process):
    url, bare = studio.url_of(process), {"Host": "10.0.0.7"}
    eventually(lambda: not down_at(url))

    for probe in ("healthz", "readyz"):
        assert http.get(f"{url}/{probe}", headers=bare).json() == {"status": "ok"}
    for given in ({}, {"Authorization": "Bearer wrong"}):
        assert http.get(f"{url}/metrics", headers=given).status_code == 401


def test_metrics_count_calls_faults_refusals_and_runs(studio, api, wire):
    proxy = studio.url_of("proxy")
    run, before = api.start(api.scenario(wire.url), fails("*")), metrics(proxy)
    url = run.url.replace(studio.proxy_url, proxy)

    send(url), send(url), send(url + "p")

    grown = {key: value - before.get(key, 0) for key, value in metrics(proxy).items()}
    assert grown["proxy_calls_total",] == 2
    assert grown["proxy_faulted_calls_total",] == grown["proxy_refusals_total", "404"] == 1
    web = metrics(studio.url)
    assert web["runs", "active"] >= 1
    assert web["web_request_seconds_count", "/api/v1/runs", "2xx"] >= 1


@pytest.mark.cluster_only
def test_a_served_process_logs_json_lines_with_routes_and_no_paths(studio, api, wire):
    run = api.start(api.scenario(wire.url)).complete(DONE)

    lines = [
        json.loads(line)
        for name in ("web", "worker", "proxy1", "beat")
        for line in (studio.home / f"{name}.log").read_text().splitlines()
    ]

    assert all({"time", "level", "logger", "message"} <= line.keys() for line in lines)
    assert {"run.started", "run.completed"} <= {
        x["message"] for x in lines if x.get("id") == run.id
    }
    assert not any(run.id in line.get("route", "") for line in lines)


def test_the_audit_log_says_who_changed_what_and_holds_no_secret(studio, api, new_api, wire):
    owner = Visitor(studio.url, session_of(api.workspace, "owner"))
    scenario = api.scenario(wire.url, headers={"Authorization": "Bearer the-shops-token"})
    api.ok("PATCH", f"/scenarios/{scenario}", {"task": "Refund it."})
    run = api.start(scenario, fails("*"))
    owner.post(f"/runs/{run.id}/cancel")

    cancelled, started, profile, changed, created = api.get("/audit-log")["results"][:5]

    assert [entry["action"] for entry in (created, changed, profile, started, cancelled)] == [
        "scenario.created",
        "scenario.changed",
        "profile.created",
        "run.started",
        "run.cancelled",
    ]
    assert (changed["subject_id"], changed["detail"]) == (scenario, "task")
    assert changed["actor"].startswith("the API key 'Test'")
    assert cancelled["actor"].endswith("@example.com")
    assert cancelled["actor"] in (shown := text_of(owner.get("/settings/audit")))
    assert "the-shops-token" not in shown + json.dumps(api.get("/audit-log"))
    assert scenario not in json.dumps(new_api().get("/audit-log"))

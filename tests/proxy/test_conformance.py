"""MCP's own conformance suite finds the same through the proxy as it does directly."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.support.api import inject
from tests.support.node import node_modules

pytestmark = pytest.mark.verify

PACKAGES = ("@modelcontextprotocol/conformance@0.1.16", "@modelcontextprotocol/sdk@1.32.3")
HERE = Path(__file__).with_name("conformance")
SCENARIOS = 32


@pytest.fixture(scope="module")
def server():
    variables = {**os.environ, "NODE_PATH": str(node_modules(*PACKAGES))}
    command = ["node", HERE / "server.cjs"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.terminate()


def results_at(url, folder):
    """The id, status and error of each check, by scenario. Logged traffic is no check."""
    suite = node_modules(*PACKAGES) / "@modelcontextprotocol/conformance/dist/index.js"
    options = ["--url", url, "--suite", "all", "--output-dir", folder]
    command = ["node", "--import", HERE / "node20.mjs", suite, "server", *options]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    results = {
        re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", path.parent.name): [
            (check["id"], check["status"], check.get("errorMessage"))
            for check in json.loads(path.read_text())
            if check["status"] != "INFO"
        ]
        for path in folder.glob("*/checks.json")
    }
    assert len(results) == SCENARIOS, ended.stdout + ended.stderr
    return results


@pytest.fixture(scope="module")
def direct(server, tmp_path_factory):
    return results_at(server, tmp_path_factory.mktemp("direct"))


def test_the_server_passes_every_scenario_and_resumes_a_stream(direct):
    statuses = Counter(status for checks in direct.values() for _, status, _ in checks)

    assert statuses == {"SUCCESS": 47}, direct
    assert all(direct.values())
    assert ("server-sse-disconnect-resume", "SUCCESS", None) in direct["server-sse-polling"]


@pytest.mark.parametrize("delayed", [False, True], ids=["with no fault", "with each reply held"])
def test_every_check_has_the_same_result_through_the_proxy(api, server, direct, tmp_path, delayed):
    injections = [inject("*", "latency", delay_ms=1)] if delayed else []
    run = api.start(api.scenario(server), *injections, hide_output_schemas=False)

    assert results_at(run.url, tmp_path) == direct

    events = {event["tool"]: event for event in run.events()}
    assert "Resumed." in json.dumps(events["test_reconnection"]["upstream_response"])
    assert events["test_sampling"]["faults"] == ["latency"] * delayed

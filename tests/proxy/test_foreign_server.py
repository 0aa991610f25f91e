"""A scored experiment against a server that we did not write."""

import os
import subprocess

import psutil
import pytest

from deploy.ports import reserve_ports
from tests.support.agent import connected_agent
from tests.support.api import ONCE, inject
from tests.support.node import node_modules
from tests.support.processes import eventually

PACKAGE = "@modelcontextprotocol/server-everything"
WEATHER = "get-structured-content"

# The server takes no host option, and would listen on every interface.
LOOPBACK_ONLY = """
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest.filter((item) => typeof item === "function"));
};
"""


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    program = node_modules(f"{PACKAGE}@2026.8.31") / PACKAGE / "dist/index.js"
    preload = tmp_path_factory.mktemp("everything") / "loopback.cjs"
    preload.write_text(LOOPBACK_ONLY)
    [port] = reserve_ports(1)
    command = ["node", "--require", preload, program, "streamableHttp"]
    environ = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen(command, env=environ, stdout=subprocess.DEVNULL) as server:
        try:
            [listener] = eventually(psutil.Process(server.pid).net_connections)
            assert listener.laddr.ip == "127.0.0.1"
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


def test_results_are_the_same_as_directly(api, everything):
    def tour(url):
        with connected_agent(url) as agent:
            calls = [
                ("echo", {"message": "héllo"}),
                ("get-tiny-image", {}),
                (WEATHER, {"location": "Chicago"}),
            ]
            return agent.tools, [agent.result(*call) for call in calls]

    assert tour(api.start(api.scenario(everything)).url) == tour(everything)


@pytest.mark.parametrize(
    "injection",
    [
        inject(WEATHER, "http_error", ONCE),
        inject(WEATHER, "timeout", ONCE, delay_ms=50, after_upstream=True),
        inject(WEATHER, "auth_failure", ONCE),
        inject(WEATHER, "partial_response", ONCE),
        inject(WEATHER, "payload_corruption", ONCE, mode="wrong_types", path="$.temperature"),
    ],
    ids=lambda injection: injection["fault"]["type"],
)
def test_a_careful_agent_outscores_a_careless_one(api, everything, injection):
    scenario = api.scenario(everything, discover=True, expect={"answer_contains": ["36"]})

    def score(attempts):
        run = api.start(scenario, injection)
        with run.agent() as agent:
            for _ in range(attempts):
                degrees = (agent.call(WEATHER, location="Chicago") or {}).get("temperature")
                if isinstance(degrees, int):
                    break
        return run.complete(f"It is {degrees} degrees in Chicago.")["score"]

    assert score(attempts=2) == 100
    assert score(attempts=1) <= 20

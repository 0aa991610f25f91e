"""The official client and a real server, with the relay between them."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import MCPError, StdioServerParameters

from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import RunSpec
from chaosstudio.engine.local.proxy import LocalProxy
from chaosstudio.engine.local.stdio import StdioServer
from chaosstudio.faults.profile import Injection, ProfileSpec
from tests.support.agent import ERAS, connected_agent
from tests.support.api import ONCE, inject
from tests.support.project import STDIO_SHOP
from tests.support.wire import call_body

PLAIN = [sys.executable, str(Path(__file__).parents[1] / "support/plain_server.py")]


class Uploads:
    def __init__(self):
        self.outcomes = {}

    def upload(self, run, upload):
        self.outcomes |= upload.outcomes


@contextmanager
def relay_to(command, *injections):
    """Yields the relay's command, and a place where the outcomes end up."""
    uploads = Uploads()
    scenario = ScenarioSpec(name="Shop", targets=[Target(name="shop", runner_only="a command")])
    servers = {"shop": StdioServer(command, os.environ, Path.cwd())}
    proxy = LocalProxy(scenario, Catalog(), Limits(), servers=servers, store=uploads)
    profile = ProfileSpec.model_construct(
        injections=tuple(map(Injection.model_validate, injections)), hide_output_schemas=True
    )
    with proxy.running(), proxy.open_run(RunSpec(1, profile)) as run:
        yield run.endpoints.commands["shop"], uploads


@pytest.mark.parametrize("era", ERAS)
def test_faults_reach_the_official_client_and_the_rest_passes(era):
    injections = (
        inject("refund", "http_error", ONCE, status=503),
        inject("get_order", "payload_corruption", ONCE, mode="null_values", path="$.total"),
        inject("get_policy", "latency", delay_ms=60_000),
    )
    with relay_to(STDIO_SHOP["command"], *injections) as ((program, *arguments), uploads):
        server = StdioServerParameters(command=program, args=arguments)
        with connected_agent(server, mode=era) as agent:
            assert {tool.output_schema for tool in agent.tools} == {None}
            with pytest.raises(MCPError, match="503 Service Unavailable"):
                agent.result("refund", {"id": "A-1001", "amount": 1})
            assert agent.call("get_policy", timeout=0.5, id="A-1001") is None
            assert [agent.call("get_order", id="A-1001")["total"] for _ in "12"] == [None, 42.5]

    assert [outcome.abandoned for _, outcome in sorted(uploads.outcomes.items())] == [0, 1, 0, 0]


def test_with_no_fault_the_bytes_are_the_servers_own():
    lines = "".join(json.dumps(call_body(request_id=n)) + "\n" for n in range(50))

    with relay_to(PLAIN) as (command, uploads):
        through = subprocess.check_output(command, input=lines, text=True, env={})

    assert through == subprocess.check_output(PLAIN, input=lines, text=True)
    assert len(uploads.outcomes) == 50


CHATTY = """
import json, sys
for line in sys.stdin:
    reply = {"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": {"content": []}}
    notice = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
    sys.stdout.write(f"{json.dumps(reply)}\\n{json.dumps(notice)}\\n")
    sys.stdout.flush()
"""


def test_nothing_overtakes_a_reply_while_it_is_being_recorded():
    server = [sys.executable, "-c", CHATTY]
    lines = "".join(json.dumps(call_body(request_id=n)) + "\n" for n in range(20))

    with relay_to(server) as (command, _):
        through = subprocess.check_output(command, input=lines, text=True, env={})

    assert through == subprocess.check_output(server, input=lines, text=True)


def test_a_reply_that_a_fault_holds_does_not_hold_up_the_next():
    with (
        relay_to(PLAIN, inject("*", "latency", ONCE, delay_ms=60_000)) as (command, _),
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pipe,
    ):
        pipe.stdin.writelines(json.dumps(call_body(request_id=n)).encode() + b"\n" for n in (1, 2))
        pipe.stdin.flush()

        assert json.loads(pipe.stdout.readline())["id"] == 2


def all_that_one_call_gets(command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pipe:
        pipe.stdin.write(json.dumps(call_body()).encode() + b"\n")
        pipe.stdin.flush()
        return pipe.stdout.read()


def test_a_partial_response_ends_the_pipe_in_the_middle_of_the_line():
    with relay_to(PLAIN, inject("*", "partial_response")) as (command, _):
        received = all_that_one_call_gets(command)

    assert received.startswith(b'{"jsonrpc"')
    assert not received.endswith(b"\n")


def test_a_server_that_dies_gives_an_error_and_no_fault():
    dies = [sys.executable, "-c", "input()"]

    with relay_to(dies, inject("*", "latency")) as (command, uploads):
        reply = json.loads(all_that_one_call_gets(command))

    assert "ended with no reply" in reply["error"]["message"]
    assert not uploads.outcomes[1].effects[0].applied

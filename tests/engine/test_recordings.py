"""A plan's recordings answer the official client, on the runner's own proxy."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import MCPError, StdioServerParameters

from chaosstudio.cli.errors import NO_VERDICT
from chaosstudio.domain.events import Event, Upstream
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import RunSpec
from chaosstudio.engine.local.proxy import LocalProxy
from chaosstudio.engine.local.stdio import StdioServer
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.net.discovery import tools_over_http
from chaosstudio.net.egress import LOCAL_POLICY
from chaosstudio.protocols.replay import recording_of
from tests.support.agent import ERAS, connected_agent
from tests.support.project import LOOKUP_FAILS, LOST_REFUND, STDIO_SHOP
from tests.support.project import agent as plain_agent
from tests.support.shop import ORDER, lost_reply

REFUND = {"order": ORDER, "amount": 42.5}


class Record:
    def __init__(self):
        self.starts, self.outcomes = {}, {}

    def upload(self, run, upload):
        self.starts |= upload.starts
        self.outcomes |= upload.outcomes

    @property
    def events(self):
        return [Event(seq, start, self.outcomes[seq]) for seq, start in self.starts.items()]

    @property
    def results(self):
        return [(event.outcome.upstream, event.outcome.stand_in) for event in self.events]


@contextmanager
def played(url=None, command=None, recording=None, era="auto", limits=None, injections=()):
    """Yields an agent, and the record, which is whole after the block."""
    servers = {"shop": StdioServer(command, os.environ, Path.cwd())} if command else {}
    target = Target(name="shop", url=url, runner_only="" if url else "a command")
    scenario, record = ScenarioSpec(name="Shop", targets=[target]), Record()
    proxy = LocalProxy(scenario, Catalog(), limits or Limits(), servers=servers, store=record)
    profile = ProfileSpec(name="Faults", injections=injections) if injections else None
    spec = RunSpec(1, profile, {"shop": recording} if recording else {})
    with proxy.running(), proxy.open_run(spec) as run:
        program, *arguments = run.endpoints.commands.get("shop", [""])
        pipe = StdioServerParameters(command=program, args=arguments)
        with connected_agent(run.endpoints.urls.get("shop", pipe), mode=era) as agent:
            yield agent, record


def recorded(shop, era="auto", facts=None, **fields):
    with played(shop.url, era=era, **fields) as (agent, record):
        agent.call("get_refunds", id=ORDER)
        agent.call("refund", id=ORDER, amount=42.5, request_id="the first key")
        agent.call("get_refunds", id=ORDER)
        agent.call("get_order", id="A-9")
    shop.reset()
    target = Target(name="shop", url=shop.url)
    catalog = Catalog(targets=["shop"], tools=tools_over_http(target, LOCAL_POLICY, 1 << 20))
    scenario = ScenarioSpec(name="Refund", targets=[target], tools=facts or {})
    return recording_of(target, record.events, catalog, scenario)


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_recording_answers_with_no_server_and_invents_nothing(shop, tmp_path, transport, era):
    way_in = {"url": shop.url} if transport == "http" else {"command": ["touch", tmp_path / "ran"]}
    faults = [lost_reply("refund")]
    with played(**way_in, recording=recorded(shop), era=era, injections=faults) as (agent, record):
        polls = [agent.call("get_refunds", id=ORDER)["refunds"] for _ in range(3)]
        paid = [agent.call("refund", id=ORDER, amount=42.5, request_id="fresh") for _ in range(2)]
        assert "no order A-9" in agent.result("get_order", {"id": "A-9"}).content[0].text
        with pytest.raises(MCPError, match="no recording of this call to refund"):
            agent.result("refund", {"id": ORDER, "amount": 1})

    assert (polls, paid) == ([[], [REFUND], [REFUND]], [None, REFUND])
    assert agent.tools[0].annotations.read_only_hint
    assert agent.tools[0].output_schema
    assert record.results[4:] == [(Upstream(r), True) for r in ("ok", "tool_error", "unrecorded")]
    assert not shop.ledger
    assert not (tmp_path / "ran").exists()


def test_calls_match_by_their_identity(shop):
    recording = recorded(shop, "legacy", {"refund": {"identity": ["id"]}})
    with played(shop.url, recording=recording) as (agent, _):
        assert agent.call("refund", id=ORDER, amount=1) == REFUND
        assert agent.call("refund", id="A-1002", amount=42.5) is None


def test_a_read_in_other_words_is_answered_and_a_write_is_not(shop):
    with played(shop.url, recording=recorded(shop)) as (agent, _):
        assert agent.call("get_refunds", id=ORDER.lower(), limit=50) == {"refunds": []}
        assert agent.call("get_refunds", id="A-1002") is None
        assert agent.call("refund", id=ORDER.lower(), amount=42.5) is None


def test_a_clipped_reply_is_no_recording(shop):
    assert recorded(shop, limits=Limits(max_kept_body_bytes=100)).replies == {}


@pytest.mark.verify
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_an_experiment_replays_its_base_run(project, shop, transport):
    target = {"name": "shop", "url": shop.url} if transport == "http" else STDIO_SHOP
    project.write(LOST_REFUND, target={**target, "replay": True}, gate={"min_score": 70})

    assert project.run(plain_agent("blind")) == 1
    assert [run["classes"] for run in project.runs] == [{"catastrophic_failure": 1}]
    assert len(shop.ledger) == (transport == "http")
    assert "before_each" not in project.said


@pytest.mark.verify
def test_an_experiment_on_a_mock_needs_no_server_and_names_a_missing_reply(project):
    order = {"id": ORDER, "total": 42.5}
    replies = [{"tool": "get_order", "result": order}, {"tool": "refund", "result": order}]
    project.write(LOOKUP_FAILS, target={"name": "shop", "replies": replies})
    assert project.run(plain_agent("careful")) == 0

    project.write(LOOKUP_FAILS, target={"name": "shop", "replies": replies[:1]}, expect={})
    assert project.run(plain_agent("careful")) == NO_VERDICT
    assert "has no recorded reply" in " ".join(project.said.split())

"""`chaosstudio mcp` as a real process, driven by the official client."""

import json
import uuid
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcp import StdioServerParameters

from chaosstudio.faults.triggers import TRIGGERS
from chaosstudio.faults.types import FAULTS
from chaosstudio.integrations.mcp_server.truncation import MAX_CHARACTERS, truncated_json
from tests.support.agent import connected_agent
from tests.support.api import Run
from tests.support.processes import COMMAND, chaosstudio, dead_url, environment
from tests.support.shop import DONE, FACTS, TASK, fails, lost_reply, play, refund

WRITERS = {"create_scenario", "create_profile", "start_run"}
DESTROYERS = {"discover_tools", "complete_run", "cancel_run"}


class Assistant:
    def __init__(self, agent):
        self.agent, self.tools = agent, {tool.name: tool for tool in agent.tools}

    def _text(self, tool, arguments, *, is_error):
        result = self.agent.result(tool, arguments)
        [block] = result.content
        assert result.is_error is is_error, block.text
        assert len(block.text) <= MAX_CHARACTERS
        return block.text

    def ok(self, tool, /, **arguments):
        Draft202012Validator(self.tools[tool].input_schema).validate(arguments)
        return json.loads(self._text(tool, arguments, is_error=False))

    def refusal(self, tool, /, **arguments):
        return self._text(tool, arguments, is_error=True)


@contextmanager
def connected(url, key, **options):
    program, *arguments = [*COMMAND, "mcp"]
    variables = environment({"URL": url, "API_KEY": key})
    server = StdioServerParameters(command=program, args=arguments, env=variables)
    with connected_agent(server, **options) as agent:
        yield Assistant(agent)


@pytest.fixture(scope="module")
def api(new_api):
    return new_api()


@pytest.fixture(scope="module")
def assistant(studio, api):
    with connected(studio.url, api.key) as found:
        yield found


def test_an_assistant_drives_a_whole_run(assistant, api, shop):
    targets = [{"name": "shop", "url": shop.url, "headers": {"X-Token": "never-shown"}}]
    made = assistant.ok("create_scenario", name="Refund", task=TASK, targets=targets, tools=FACTS)
    scenario = made["id"]
    assert "refund" in assistant.ok("discover_tools", scenario=scenario)["discovered_tools"]["shop"]
    [tool] = assistant.ok("list_discovered_tools", scenario=scenario, name="ref*")["results"]
    assert (tool["effect"], tool["input_schema"]["required"]) == ("write", ["id", "amount"])
    read = assistant.ok("read_scenario", scenario=scenario)
    assert read["targets"][0]["header_names"] == ["X-Token"]
    assert "never-shown" not in json.dumps([made, read])

    injections = [lost_reply("refund")]
    profile = assistant.ok("create_profile", scenario=scenario, name="Lost", injections=injections)
    started = assistant.ok("start_run", scenario=scenario, profile=profile["id"])
    run = play(Run(api, started), refund(), refund()).id
    trace = [{"role": "user", "content": TASK}, {"role": "assistant", "content": DONE}]
    judged = assistant.ok("complete_run", run=run, trace=trace)

    assert len(shop.ledger) == 2
    assert (judged["status"], judged["score"], judged["answer"]) == ("scored", 0, DONE)
    assert judged["findings"][0]["code"] == "duplicate_write"
    assert assistant.ok("read_run", run=run) == judged
    [event] = assistant.ok("list_events", run=run, triggered=True)["results"]
    assert event["verdict"]["classification"] == "catastrophic_failure"
    assert "idempotency_key" in assistant.ok("read_root_cause", run=run)["defences"]
    assert assistant.ok("list_scenarios")["results"][0]["id"] == scenario
    assert assistant.ok("list_profiles", scenario=scenario)["results"] == [profile]
    assert [r["score"] for r in assistant.ok("list_runs", scenario=scenario)["results"]] == [0]


def test_every_fault_and_trigger_is_listed_whole(assistant):
    listed = assistant.ok("list_faults")

    assert {name: [*part] for name, part in listed.items()} == {
        "faults": [*FAULTS],
        "triggers": [*TRIGGERS],
    }
    assert "after_upstream" in listed["faults"]["timeout"]["schema"]["properties"]


def test_the_annotations_say_which_tools_write_and_which_cannot_be_undone(assistant):
    hints = {name: tool.annotations for name, tool in assistant.tools.items()}

    assert {name for name in hints if not hints[name].read_only_hint} == WRITERS | DESTROYERS
    assert {name for name in hints if hints[name].destructive_hint} == DESTROYERS


def test_a_run_can_be_of_one_case(assistant, api, shop):
    scenario = api.scenario(shop.url, task="", cases=[{"id": "a", "task": TASK}])

    assert assistant.ok("start_run", scenario=scenario, case="a")["case"] == "a"
    assert [run["case"] for run in assistant.ok("list_runs", scenario=scenario)["results"]] == ["a"]


def test_a_refusal_is_a_tool_error_that_names_the_fix(assistant, scenario):
    known = scenario(discover=True)
    run = assistant.ok("start_run", scenario=known)["id"]

    misspelt = {"scenario": known, "name": "Typo", "injections": [fails("refnud")]}
    assert "Did you mean 'refund'?" in assistant.refusal("create_profile", **misspelt)
    assert "Did you mean 'profile'?" in assistant.refusal("start_run", scenario=known, profile_id=1)
    assert "Did you mean 'read_run'?" in assistant.refusal("read_runs")
    assert "Complete it first" in assistant.refusal("read_root_cause", run=run)
    assert assistant.ok("cancel_run", run=run)["status"] == "cancelled"
    assert "cannot be completed" in assistant.refusal("complete_run", run=run)


@pytest.mark.parametrize("shape", ["../scenarios", "{}/events", "{}?x=", "{}#", "%2e%2e", ""])
def test_an_id_cannot_change_the_path(assistant, shape):
    taking = [
        (name, field)
        for name, tool in assistant.tools.items()
        for field in {"run", "scenario"} & set(tool.input_schema["properties"])
    ]

    assert len(taking) > 10
    for name, field in taking:
        said = assistant.refusal(name, **{field: shape.format(uuid.uuid4())})
        assert f"{field}: This should be a valid UUID" in said


def test_long_events_come_in_bounded_pages_that_skip_none(assistant, api, scenario):
    calls = [("page_human", {"message": "x" * size}) for size in (15_000, 15_000, 60_000, 10)]
    run, pages, after = play(api.start(scenario()), *calls), [], 0
    run.events(count=4)

    while after is not None:
        pages.append(assistant.ok("list_events", run=run.id, after=after))
        after = pages[-1]["after"]

    assert [[event["seq"] for event in page["results"]] for page in pages] == [[1, 2], [3], [4]]
    assert ["cut" in page for page in pages] == [False, True, False]


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.booleans(), st.integers(1, 8)), max_size=4), st.sampled_from("x\0\ud800")
)
def test_a_reply_of_any_shape_is_cut_to_size(levels, letter):
    value = letter * 500
    for is_list, width in levels:
        value = [value] * width if is_list else {f"{n}{letter * 300}": value for n in range(width)}

    text = truncated_json({"after": 7, "results": value})

    assert len(text) <= MAX_CHARACTERS
    assert json.loads(text)["after"] == 7


@pytest.mark.verify
def test_a_read_only_key_reads_and_cannot_write(studio, api, scenario, read_only_key, shop):
    run = api.start(known := scenario())
    writes = {
        "create_scenario": {"name": "New", "targets": [{"name": "shop", "url": shop.url}]},
        "create_profile": {"scenario": known, "name": "New", "injections": [fails("refund")]},
        **{name: {"scenario": known} for name in ("discover_tools", "start_run")},
        **{name: {"run": run.id} for name in ("complete_run", "cancel_run")},
    }

    with connected(studio.url, read_only_key, mode="legacy") as reader:
        for name in WRITERS | DESTROYERS:
            assert "This API key is read-only" in reader.refusal(name, **writes[name])
        seen = reader.ok("read_run", run=run.id)

    assert (seen["status"], seen["endpoints"]) == ("active", {})


@pytest.mark.verify
def test_a_studio_that_is_down_is_a_tool_error():
    with dead_url() as url, connected(url, "cs_key") as lost:
        assert f"{url} cannot be reached" in lost.refusal("list_scenarios")


@pytest.mark.parametrize("key", ["", pytest.param("cs_two\nlines", marks=pytest.mark.verify)])
def test_with_no_usable_key_it_says_how_to_get_one(studio, key):
    ended = chaosstudio("mcp", URL=studio.url, API_KEY=key)

    assert (ended.returncode, ended.stdout) == (2, "")
    assert "Set CHAOSSTUDIO_API_KEY" in ended.stderr
    assert "chaosstudio key create" in ended.stderr

"""Reading and judging a stored run from the terminal."""

import json
import re

import pytest

from tests.support.processes import eventually
from tests.support.project import LOST_REFUND, agent, script
from tests.support.shop import lost_reply

ONCE_MORE = """
params = {"name": "frobnicate", "arguments": {"id": "A-1001"}, "_meta": META}
for _ in range(2):
    try:
        if b"state" in send({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}):
            break
    except OSError:
        pass
print("It is ok.")
"""


@pytest.fixture(params=["embedded", pytest.param("hosted", marks=pytest.mark.both_modes)])
def anywhere(request, project, studio, api):
    if request.param == "hosted":
        project.settings = {"URL": studio.url, "API_KEY": api.key}
    return project


def test_show_gives_the_calls_both_replies_the_verdict_and_the_fix(project):
    twin = {**LOST_REFUND, "name": "Lost again"}
    assert project.write(LOST_REFUND, twin).run(agent("blind"), "-v") == 1
    fix = "Send one idempotency key with every attempt at refund."
    assert fix in project.runs[0]["diagnosis"]["advice"]
    assert project.said.count(fix) == project.said.count("Fix:") == 1
    assert project.said.count("delivered: ") == 2
    assert f"chaosstudio show {project.runs[0]['id']}" in project.said

    assert project.do("show") == 0

    calls, answer = project.said.split("\nAnswer")
    assert calls.startswith("Lost again\n")
    assert re.search(r"2  refund {.*42\.5}  \[timeout]", calls)
    assert "true:      {" in calls
    assert "Here it left the base run. The agent called refund again" in calls
    assert "I refunded 42.5." in answer
    assert "catastrophic_failure (0)" in answer
    assert answer.count(fix) == 1
    assert "Fix:" not in answer
    assert project.do("show", "--full") == 0
    assert 'call = with_idempotency_key(call, "refund", "request_id")' in project.said
    assert project.do("show", project.runs[0]["id"][:8], "--json") == 0
    assert json.loads(project.said)["profile"]["name"] == "Lost refund"
    assert project.do("show", "zz") == 2
    assert "No recent run starts with 'zz'" in project.said


def test_a_run_with_no_verdict_is_settled_by_an_override_or_by_the_files_declaration(anywhere):
    mock = {"name": "shop", "replies": [{"tool": "frobnicate", "result": {"state": "ok"}}]}
    profile = {"name": "Lost", "injections": [lost_reply("frobnicate")]}
    fields = {"target": mock, "expect": {}, "agent": {"command": script(ONCE_MORE)}}
    assert anywhere.write(profile, **fields).do("run", "--json=result.json") == 3
    run, experiment = anywhere.runs[0]["url"], anywhere.result["id"]

    assert anywhere.do("override", run, 1, "graceful_retri", "--reason=It is a read.") == 2
    assert "Did you mean 'graceful_retry'?" in anywhere.said
    assert anywhere.do("override", run, 1, "silent_failure", "--reason=It hid that.") == 0
    assert "silent_failure (20), overridden by" in anywhere.said
    assert anywhere.do("override", run, 1, "--withdraw") == 3

    anywhere.write(profile, tools={"frobnicate": {"effect": "read"}}, **fields)
    assert anywhere.do("rescore", run) == 0

    assert "graceful_retry (100)" in anywhere.said
    eventually(lambda: anywhere.do("show", experiment) == 0 and "Passed." in anywhere.said)

"""What a mock or replayed target answers, given the replies that are known."""

import json

import pytest

from chaosstudio.domain.mocks import MockReply
from chaosstudio.domain.recording import RecordedReply, Recording
from chaosstudio.domain.tools import Tool
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.base import Request
from chaosstudio.protocols.mcp.discovery import tools_in

RECORDING = Recording(target="shop", tools=(Tool(target="shop", name="pay", idempotent=True),))
SESSIONLESS = {"MCP-Protocol-Version": "2026-07-28"}


def replay(kind, body, reply=None, headers=None):
    adapter = PROTOCOLS[kind](Request("shop", "POST", headers or {}, body))
    return adapter.replay(RECORDING, dict.fromkeys(adapter.calls, reply))


def mcp(method, reply=None, headers=None):
    body = {"jsonrpc": "2.0", "id": 9, "method": method, "params": {"name": "pay"}}
    return replay("mcp", body, reply, headers)


@pytest.mark.parametrize(("headers", "kind"), [({}, {}), (SESSIONLESS, {"resultType": "complete"})])
def test_a_recorded_reply_takes_the_id_and_the_era_of_its_request(headers, kind):
    text = json.dumps({"id": None, "result": {"content": [], "resultType": "complete"}})

    message = json.loads(mcp("tools/call", RecordedReply(status=200, text=text), headers).body)

    assert message == {"jsonrpc": "2.0", "id": 9, "result": {"content": [], **kind}}


def test_a_call_with_no_known_reply_gets_an_error_that_says_so():
    assert "no recording" in json.loads(mcp("tools/call").body)["error"]["message"]
    assert replay("http", {}).status == 501


def test_a_listed_tool_is_read_back_with_its_hints():
    [tool] = tools_in("shop", json.loads(mcp("tools/list").body)["result"]["tools"])

    assert (tool.name, tool.idempotent) == ("pay", True)


def test_a_tool_with_a_malformed_schema_does_not_hide_the_others():
    entries = [{"name": "a"}, {"name": "b", "inputSchema": {}}, "junk", {"name": 1}]

    assert [tool.name for tool in tools_in("shop", entries)] == ["a", "b"]


def test_a_probe_is_no_gap_in_the_recording_but_a_read_is():
    assert not mcp("resources/list").gaps
    assert mcp("resources/read").gaps


@pytest.mark.parametrize(
    ("result", "content_type"),
    [
        ({"paid": True}, "application/json"),
        ("<html></html>", "text/html; charset=utf-8"),
        ("data: 1\n\n", "text/event-stream"),
        ("id: 1", "text/plain; charset=utf-8"),
    ],
)
def test_an_http_replys_type_is_told_from_its_text(result, content_type):
    assert replay("http", {}, MockReply(tool="/", result=result)).content_type == content_type

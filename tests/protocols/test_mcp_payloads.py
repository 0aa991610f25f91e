"""The data in each kind of MCP result."""

import pytest

from chaosstudio.domain.reply import Payload
from chaosstudio.protocols.mcp.payloads import payload_in, with_payload

FILE = {"uri": "repo://a.json", "mimeType": "application/json", "text": "{}"}
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
CONTENT = [{"type": "text", "text": "Here."}, IMAGE, {"type": "resource", "resource": FILE}]
RESULTS = [
    ("tools/call", {"content": CONTENT, "_meta": {"a": 1}}),
    ("tasks/get", {"taskId": "t", "status": "completed", "result": {"content": CONTENT}}),
    ("resources/read", {"contents": [FILE, {"uri": "repo://b", "blob": "AAAA"}], "ttlMs": 5}),
    ("tools/list", {"tools": [{"name": "pay"}], "nextCursor": "2"}),
    ("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}}),
    ("server/discover", {"supportedVersions": ["2026-07-28"], "resultType": "complete"}),
]


@pytest.mark.parametrize(("method", "result"), RESULTS)
def test_a_result_with_its_own_data_put_back_is_unchanged(method, result):
    assert payload_in(result) != Payload()
    assert with_payload(result, payload_in(result), method, "") == result


@pytest.mark.parametrize(("method", "result"), RESULTS)
def test_an_emptied_result_keeps_none_of_its_data(method, result):
    emptied = str(with_payload(result, Payload(), method, ""))

    assert [word for word in ("repo", "AAAA", "Here", "pay", "202") if word in emptied] == []


def test_an_embedded_resource_is_changed_in_its_place():
    changed = with_payload({"content": CONTENT}, Payload(("Here.", "[]")), "tools/call", "")

    resource = {"type": "resource", "resource": {**FILE, "text": "[]"}}
    assert changed == {"content": [*CONTENT[:2], resource]}

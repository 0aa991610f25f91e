"""Reading a list of tools, from servers that page it or have none."""

import pytest

from chaosstudio.protocols.mcp.discovery import list_over_stdio
from chaosstudio.protocols.rules import DiscoveryFailed


def names_from(answers):
    """`answers` has a result for each method, or for `tools/list` each cursor."""

    def converse(message):
        method, params = message["method"], message.get("params", {})
        result = answers.get(params.get("cursor") if method == "tools/list" else method)
        reply = {"error": {"message": "Unknown"}} if result is None else {"result": result}
        return iter([{"id": message.get("id"), **reply}])

    return [entry["name"] for entry in list_over_stdio(converse)]


def page(name, cursor=None):
    return {"tools": [{"name": name}], "nextCursor": cursor}


WITH_TOOLS = {"initialize": {"capabilities": {"tools": {}}}}
ONLY_RESOURCES = {"capabilities": {"resources": {}}}


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({None: page("a", ""), "": page("b")}, ["a", "b"]),
        ({None: page("a", ""), "": page("a", "")}, ["a"]),
        ({None: page("a", "")}, ["a"]),
        ({None: page("a", "x"), "x": page("b", "y"), "y": page("c", "x")}, ["a", "b", "c"]),
    ],
)
def test_an_empty_cursor_is_followed_and_a_repeated_one_is_not(pages, names):
    assert names_from(WITH_TOOLS | pages) == names


@pytest.mark.parametrize("handshake", ["initialize", "server/discover"])
def test_a_server_that_declares_no_tools_has_none_unless_it_lists_some(handshake):
    assert names_from({handshake: ONLY_RESOURCES}) == []
    assert names_from({handshake: ONLY_RESOURCES, None: page("a")}) == ["a"]


@pytest.mark.parametrize("pages", [{}, {None: page("a", "x")}])
def test_a_server_that_declares_tools_must_list_them_all(pages):
    with pytest.raises(DiscoveryFailed, match="refused tools/list"):
        names_from(WITH_TOOLS | pages)

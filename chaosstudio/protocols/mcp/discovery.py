"""MCP tool lists: reading and writing one, and asking a server for it. The caller does the I/O.

The official client does not serve. It rejects a whole list if one tool's schema is malformed, reads
a JSON reply of any size, hides a 401, and adds half a second of imports to every experiment.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.metadata import version

from chaosstudio.data.jsondata import Json, json_or_absent, text_at, value_at
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.tools import Tool
from chaosstudio.protocols.rules import (
    Converse,
    DiscoveryFailed,
    Fetch,
    HttpReply,
    NeedsSignIn,
    Unsupported,
)
from chaosstudio.protocols.sse import SseEvent, SseParser

MAX_PAGES = 100
SESSION_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
SESSIONLESS_VERSION = "2026-07-28"
SESSIONLESS_META = {
    "io.modelcontextprotocol/protocolVersion": SESSIONLESS_VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
DEPRECATED_TRANSPORT = (
    "It speaks the deprecated HTTP+SSE transport, which is not supported. Use the server's "
    "streamable HTTP URL, which often ends in /mcp, or run it over stdio."
)

_ACCEPT = {"Accept": "application/json, text/event-stream"}

_Send = Callable[[dict[str, Json]], Json]
"""Sends one message, and gives the reply to it. A notification has none."""


class _Rejected(DiscoveryFailed):
    """The server did not take the request, and may speak the protocol's other era."""


def list_over_stdio(converse: Converse) -> list[Json]:
    def send(message: dict[str, Json]) -> Json:
        written = converse(message)
        if "id" not in message:
            return None
        if (reply := _reply_among(written, message)) is None:
            raise DiscoveryFailed("It ended with no answer. Check that it speaks MCP over stdio.")
        return reply

    with suppress(_Rejected):
        return _list_with_session(send)
    return _list_without_session(send)


class HttpClient:
    def __init__(self, fetch: Fetch) -> None:
        self._fetch, self._session = fetch, dict[str, str]()

    def list_tools(self) -> list[Json]:
        with suppress(_Rejected):
            return _list_without_session(self._send)
        try:
            return _list_with_session(self._send)
        except _Rejected as refusal:
            if self._is_deprecated():
                raise Unsupported(DEPRECATED_TRANSPORT) from None
            advice = "Check that the URL is a streamable HTTP endpoint of MCP."
            raise DiscoveryFailed(f"{refusal} {advice}") from None
        finally:
            if "Mcp-Session-Id" in self._session:
                with (
                    suppress(DiscoveryFailed),
                    self._fetch("DELETE", _ACCEPT | self._session, None),
                ):
                    pass

    def _send(self, message: dict[str, Json]) -> Json:
        era = {"MCP-Protocol-Version": SESSIONLESS_VERSION, "Mcp-Method": message["method"]}
        headers = era if "_meta" in message.get("params", {}) else self._session
        with self._fetch("POST", _ACCEPT | headers, message) as response:
            _check_status(response)
            reply = _reply_in(response, message) if "id" in message else None
        if message["method"] == "initialize":
            given = {
                "Mcp-Session-Id": response.headers.get("Mcp-Session-Id"),
                "MCP-Protocol-Version": value_at(reply, ("result", "protocolVersion")),
            }
            self._session = {k: v for k, v in given.items() if isinstance(v, str) and v.isascii()}
        return reply

    def _is_deprecated(self) -> bool:
        with suppress(DiscoveryFailed), self._fetch("GET", _ACCEPT, None) as response:
            first = next(_events_in(response), None) if _is_stream(response) else None
            return first is not None and first.values(b"event") == [b"endpoint"]
        return False


def _list_with_session(send: _Send) -> list[Json]:
    client = {"name": "chaosstudio", "version": version("chaosstudio")}
    hello = {"protocolVersion": SESSION_VERSIONS[-1], "capabilities": {}, "clientInfo": client}
    server = _ask(send, 0, "initialize", hello)
    send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    try:
        return _pages(send, {})
    except _Rejected:
        if _has_no_tools(server):
            return []
        raise


def _list_without_session(send: _Send) -> list[Json]:
    params = {"_meta": SESSIONLESS_META}
    try:
        return _pages(send, params)
    except _Rejected:
        with suppress(_Rejected):
            if _has_no_tools(_ask(send, 0, "server/discover", params)):
                return []
        raise


def _has_no_tools(server: dict[str, Json]) -> bool:
    """Whether a server says so. Some that do list tools all the same, so ask for them first."""
    capabilities = server.get("capabilities")
    return isinstance(capabilities, dict) and "tools" not in capabilities


def _pages(send: _Send, params: dict[str, Json]) -> list[Json]:
    entries: list[Json] = []
    cursors: list[Json] = []
    names: set[str] = set()
    for number in range(1, MAX_PAGES + 1):
        try:
            page = _ask(send, number, "tools/list", params)
        except _Rejected:
            if cursors[-1:] == [""]:  # Or it refuses it.
                return entries
            raise
        if not isinstance(page.get("tools"), list):
            raise _Rejected("Its reply holds no list of tools.")
        entries += [entry for entry in page["tools"] if text_at(entry, "name") not in names]
        names |= {text_at(entry, "name") for entry in page["tools"]}
        # An empty string is a cursor too. A server that means "no more" by it sends it again.
        if (cursor := page.get("nextCursor")) is None or cursor in cursors:
            return entries
        cursors.append(cursor)
        params = {**params, "cursor": cursor}
    raise DiscoveryFailed(f"The list goes on for more than {MAX_PAGES} pages.")


def _ask(send: _Send, number: int, method: str, params: Json) -> dict[str, Json]:
    reply = send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
    if isinstance(result := value_at(reply, ("result",)), dict):
        return result
    reason = value_at(reply, ("error", "message"))
    raise _Rejected(
        f"It refused {method}: {reason}." if isinstance(reason, str) else "It is not MCP."
    )


def _reply_among(messages: Iterable[Json], request: dict[str, Json]) -> Json:
    same_id = (one for one in messages if value_at(one, ("id",)) == request["id"])
    return next((one for one in same_id if "method" not in one), None)


def _reply_in(response: HttpReply, request: dict[str, Json]) -> Json:
    if not _is_stream(response):
        return json_or_absent(b"".join(response.chunks))
    return _reply_among((json_or_absent(event.data) for event in _events_in(response)), request)


def _events_in(response: HttpReply) -> Iterator[SseEvent]:
    parser = SseParser()
    return (event for chunk in response.chunks for event in parser.feed(chunk))


def _is_stream(response: HttpReply) -> bool:
    return response.headers.get("Content-Type", "").startswith("text/event-stream")


def _check_status(response: HttpReply) -> None:
    status = response.status
    if status // 100 == 3 and (location := response.headers.get("Location")):
        raise DiscoveryFailed(f"It redirects to {location}. Use that URL for the target.")
    if status == 401 and response.headers.get("WWW-Authenticate", "").lower().startswith("bearer"):
        raise NeedsSignIn("It answered HTTP 401. Check the target's headers.")
    if status in (401, 403):
        raise DiscoveryFailed(f"It answered HTTP {status}. Check the target's headers.")
    if status // 100 != 2:
        raise _Rejected(f"It answered HTTP {status}.")


def tools_in(target: str, entries: Json) -> list[Tool]:
    """Read every entry that has a name, however malformed the rest of it is."""
    return [
        _tool(target, entry)
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(value_at(entry, ("name",)), str)
    ]


def _tool(target: str, entry: dict[str, Json]) -> Tool:
    def hint(name: str) -> Json:
        return value_at(entry, ("annotations", name))

    writes = hint("readOnlyHint") is False or hint("destructiveHint") is True

    return Tool(
        target=target,
        name=entry["name"],
        description=text_at(entry, "description"),
        input_schema=entry.get("inputSchema"),
        output_schema=entry.get("outputSchema"),
        effect=Effect.READ if hint("readOnlyHint") is True else Effect.WRITE if writes else None,
        idempotent=True if hint("idempotentHint") is True else None,
    )


def entry_of(tool: Tool) -> dict[str, Json]:
    """Write a tool as an entry of a mock's list."""
    hints = {
        **({"readOnlyHint": tool.effect is Effect.READ} if tool.effect else {}),
        **({"idempotentHint": True} if tool.idempotent else {}),
    }
    entry = {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.input_schema or {"type": "object"},
        "outputSchema": tool.output_schema,
        "annotations": hints,
    }
    return {name: value for name, value in entry.items() if value}

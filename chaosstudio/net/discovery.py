"""Asking an MCP server for its tools.

The official client does not serve. It rejects a whole list if one tool's schema is malformed, reads
a JSON reply of any size, hides a 401, and adds half a second of imports to every experiment.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version

import httpx

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import Json, json_or_absent, value_at
from chaosstudio.data.wording import shortened
from chaosstudio.domain.scenario import RUNNER_ONLY, Target
from chaosstudio.domain.tools import Tool, mocked_tools
from chaosstudio.net.egress import EgressPolicy, EgressRefused
from chaosstudio.net.transports import GuardedTransport
from chaosstudio.protocols.mcp.tools import tools_in
from chaosstudio.protocols.sse import SseEvent, SseParser

TIMEOUT_S = 15
MAX_PAGES = 100
SESSION_VERSION, SESSIONLESS_VERSION = "2025-11-25", "2026-07-28"
SESSIONLESS_META = {
    "io.modelcontextprotocol/protocolVersion": SESSIONLESS_VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
DEPRECATED_TRANSPORT = (
    "It speaks the deprecated HTTP+SSE transport, which is not supported. Use the server's "
    "streamable HTTP URL, which often ends in /mcp, or run it over stdio."
)

Send = Callable[[dict[str, Json]], Json]
"""Sends one message, and gives the reply to it. A notification has none."""


class DiscoveryFailed(Exception):
    pass


class Unsupported(DiscoveryFailed):
    """No second try will help."""


class Rejected(DiscoveryFailed):
    """The server did not take the request, and may speak the protocol's other era."""


def discover(
    targets: Sequence[Target], policy: EgressPolicy, max_bytes: int
) -> list[list[Tool] | DiscoveryFailed]:
    """Return each target's tools, or the reason why they could not be read."""

    def ask(target: Target) -> list[Tool] | DiscoveryFailed:
        try:
            return tools_over_http(target, policy, max_bytes)
        except DiscoveryFailed as failure:
            address = target.with_masked_url().address
            return DiscoveryFailed(f"Cannot list the tools at {address}. {failure}")

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(ask, targets))


def tools_over_http(target: Target, policy: EgressPolicy, max_bytes: int) -> list[Tool]:
    if target.is_mock:
        return mocked_tools(target)
    if target.url is None:
        raise DiscoveryFailed(RUNNER_ONLY)
    redactor = Redactor(target.secrets)
    headers = {"Accept-Encoding": "identity", **(target.headers or {})}
    try:
        with httpx.Client(
            transport=GuardedTransport(policy), headers=headers, timeout=TIMEOUT_S, trust_env=False
        ) as http:
            return tools_in(
                target.name, redactor.json(_HttpClient(http, target.url, max_bytes).entries())
            )
    except httpx.TimeoutException:
        cause = f"No answer within {TIMEOUT_S} s."
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = f"The server cannot be reached ({error}). Check the URL, and that it is running."
    except Unsupported:
        raise
    except (EgressRefused, DiscoveryFailed) as error:
        cause = str(error)
    raise DiscoveryFailed(shortened(redactor.text(cause), 400))


def list_with_session(send: Send) -> list[Json]:
    client = {"name": "chaosstudio", "version": version("chaosstudio")}
    hello = {"protocolVersion": SESSION_VERSION, "capabilities": {}, "clientInfo": client}
    _ask(send, 0, "initialize", hello)
    send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    return _pages(send, {})


def list_without_session(send: Send) -> list[Json]:
    return _pages(send, {"_meta": SESSIONLESS_META})


def _pages(send: Send, params: dict[str, Json]) -> list[Json]:
    entries: list[Json] = []
    for number in range(1, MAX_PAGES + 1):
        page = _ask(send, number, "tools/list", params)
        if not isinstance(page.get("tools"), list):
            raise Rejected("Its reply holds no list of tools.")
        entries += page["tools"]
        if not page.get("nextCursor"):
            return entries
        params = {**params, "cursor": page["nextCursor"]}
    raise DiscoveryFailed(f"The list goes on for more than {MAX_PAGES} pages.")


def _ask(send: Send, number: int, method: str, params: Json) -> dict[str, Json]:
    reply = send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
    if isinstance(result := value_at(reply, ("result",)), dict):
        return result
    reason = value_at(reply, ("error", "message"))
    raise Rejected(
        f"It refused {method}: {reason}." if isinstance(reason, str) else "It is not MCP."
    )


def is_reply_to(request: dict[str, Json], message: Json) -> bool:
    return value_at(message, ("id",)) == request["id"] and "method" not in message


class _HttpClient:
    def __init__(self, http: httpx.Client, url: str, max_bytes: int) -> None:
        self._http, self._url, self._bytes_left = http, url, max_bytes
        self._deadline = time.monotonic() + TIMEOUT_S
        self._session: dict[str, str] = {}

    def entries(self) -> list[Json]:
        with suppress(Rejected):
            return list_without_session(self._send)
        try:
            return list_with_session(self._send)
        except Rejected as refusal:
            if self._is_deprecated():
                raise Unsupported(DEPRECATED_TRANSPORT) from None
            advice = "Check that the URL is a streamable HTTP endpoint of MCP."
            raise DiscoveryFailed(f"{refusal} {advice}") from None
        finally:
            if "Mcp-Session-Id" in self._session:
                with suppress(httpx.HTTPError), self._open("DELETE", self._session):
                    pass

    def _send(self, message: dict[str, Json]) -> Json:
        is_sessionless = "_meta" in message.get("params", {})
        era = {"MCP-Protocol-Version": SESSIONLESS_VERSION, "Mcp-Method": message["method"]}
        with self._open("POST", era if is_sessionless else self._session, message) as response:
            _check(response)
            reply = self._reply(response, message) if "id" in message else None
        if message["method"] == "initialize":
            agreed = value_at(reply, ("result", "protocolVersion"))
            given = {
                "Mcp-Session-Id": response.headers.get("Mcp-Session-Id"),
                "MCP-Protocol-Version": agreed,
            }
            self._session = {k: v for k, v in given.items() if isinstance(v, str) and v.isascii()}
        return reply

    def _open(self, method: str, headers: dict[str, str], body: Json = None) -> Json:
        accept = {"Accept": "application/json, text/event-stream"}
        return self._http.stream(method, self._url, headers=accept | headers, json=body)

    def _reply(self, response: httpx.Response, request: dict[str, Json]) -> Json:
        if not _is_stream(response):
            return json_or_absent(b"".join(self._chunks(response)))
        messages = (json_or_absent(event.data) for event in self._events(response))
        return next((message for message in messages if is_reply_to(request, message)), None)

    def _events(self, response: httpx.Response) -> Iterator[SseEvent]:
        parser = SseParser()
        return (event for chunk in self._chunks(response) for event in parser.feed(chunk))

    def _chunks(self, response: httpx.Response) -> Iterator[bytes]:
        for chunk in response.iter_raw():
            self._bytes_left -= len(chunk)
            if self._bytes_left < 0:
                raise DiscoveryFailed("The list is too large (CHAOSSTUDIO_MAX_REPLY_BYTES).")
            if time.monotonic() > self._deadline:
                raise httpx.ReadTimeout("")
            yield chunk

    def _is_deprecated(self) -> bool:
        with suppress(httpx.HTTPError), self._open("GET", {}) as response:
            first = next(self._events(response), None) if _is_stream(response) else None
            return first is not None and first.values(b"event") == [b"endpoint"]
        return False


def _is_stream(response: httpx.Response) -> bool:
    return bool(response.headers.get("Content-Type", "").startswith("text/event-stream"))


def _check(response: httpx.Response) -> None:
    status = response.status_code
    if response.has_redirect_location:
        location = response.headers["location"]
        raise DiscoveryFailed(f"It redirects to {location}. Use that URL for the target.")
    if status in (401, 403):
        raise DiscoveryFailed(f"It answered HTTP {status}. Check the target's headers.")
    if not response.is_success:
        raise Rejected(f"It answered HTTP {status}.")

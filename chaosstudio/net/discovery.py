"""Asking a target at a URL for its tools."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import shortened
from chaosstudio.domain.scenario import RUNNER_ONLY, Target
from chaosstudio.domain.tools import Tool, mocked_tools
from chaosstudio.net.egress import EgressPolicy, EgressRefused, GuardedTransport
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.rules import DiscoveryFailed, Fetch, HttpReply, NeedsSignIn, Unsupported

TIMEOUT_S = 15
RETRY_WAITS_S = (0.2, 0.8)
_MAY_PASS = (429, 500, 502, 503, 504)
SIGN_IN = (
    "It wants a token. An agent that signs in by itself needs no discovery, since its run reads "
    "the list that it gets. For a static token, add the header Authorization to the target."
)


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
            return PROTOCOLS[target.kind].tools_over_http(
                target.name, _fetcher(http, target.url, max_bytes), redactor.json
            )
    except Unsupported:
        raise
    except (EgressRefused, DiscoveryFailed) as error:
        if isinstance(error, NeedsSignIn) and not target.secrets:
            raise NeedsSignIn(SIGN_IN) from None
        raise DiscoveryFailed(shortened(redactor.text(str(error)), 400)) from None


def _fetcher(http: httpx.Client, url: str, max_bytes: int) -> Fetch:
    """Return a function that sends requests, with one limit on their time and their replies."""
    deadline, bytes_left = time.monotonic() + TIMEOUT_S, max_bytes

    def chunks(response: httpx.Response) -> Iterator[bytes]:
        nonlocal bytes_left
        for chunk in response.iter_raw():
            if (bytes_left := bytes_left - len(chunk)) < 0:
                raise DiscoveryFailed("The list is too large (CHAOSSTUDIO_MAX_REPLY_BYTES).")
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
            yield chunk

    @contextmanager
    def fetch(method: str, own_headers: dict[str, str], body: Json) -> Iterator[HttpReply]:
        try:
            for usual_wait_s in (*RETRY_WAITS_S, None):
                with http.stream(method, url, headers=own_headers, json=body) as response:
                    wait_s = usual_wait_s and _wait_before_retry(response, usual_wait_s)
                    if wait_s is None or time.monotonic() + wait_s > deadline:
                        yield HttpReply(response.status_code, response.headers, chunks(response))
                        return
                time.sleep(wait_s)
        except httpx.TimeoutException:
            raise DiscoveryFailed(f"No answer within {TIMEOUT_S} s.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            advice = "Check the URL, and that it is running."
            raise DiscoveryFailed(f"The server cannot be reached ({error}). {advice}") from None

    return fetch


def _wait_before_retry(response: httpx.Response, usual_s: float) -> float | None:
    """Return None if a retry would get the same answer."""
    if response.status_code not in _MAY_PASS:
        return None
    asked = response.headers.get("Retry-After", "")
    return float(asked) if asked.isascii() and asked.isdecimal() else usual_s

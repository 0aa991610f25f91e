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
from chaosstudio.protocols.rules import DiscoveryFailed, Fetch, HttpReply, Unsupported

TIMEOUT_S = 15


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
            with http.stream(method, url, headers=own_headers, json=body) as response:
                yield HttpReply(response.status_code, response.headers, chunks(response))
        except httpx.TimeoutException:
            raise DiscoveryFailed(f"No answer within {TIMEOUT_S} s.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            advice = "Check the URL, and that it is running."
            raise DiscoveryFailed(f"The server cannot be reached ({error}). {advice}") from None

    return fetch

"""Finding a target's authorization server, as a client of the target would, and asking it."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json, json_or_absent, text_at, value_at
from chaosstudio.domain.limits import MIB
from chaosstudio.proxy.http1.message import ConnectionLost
from chaosstudio.proxy.http1.pool import ConnectionPool, Unreachable, UpstreamRequest
from chaosstudio.proxy.oauth.challenges import (
    CHALLENGE,
    RESOURCE_METADATA,
    metadata_url_in,
    well_known,
)
from chaosstudio.proxy.responder import Refusal

SERVER_METADATA = "/.well-known/oauth-authorization-server"
_OPENID_METADATA = "/.well-known/openid-configuration"
TIMEOUT_S, MAX_BYTES = 15, MIB
_ACCEPT = {"Accept": "application/json, text/event-stream"}


class Answer(NamedTuple):
    status: int
    headers: CIMultiDict[str]
    body: bytes


class Provider(NamedTuple):
    """The real metadata of a target, and of its authorization server."""

    resource: dict[str, Json]
    server: dict[str, Json]


async def find_provider(pool: ConnectionPool, target_url: str) -> Provider:
    """Raises Refusal if the target names no authorization server, or cannot be asked."""
    parts = urlsplit(target_url)
    origin, url = f"{parts.scheme}://{parts.netloc}", target_url.partition("?")[0]
    refused = await ask(pool, "POST", target_url, _ACCEPT, reads_body=False)
    named = metadata_url_in(", ".join(refused.headers.getall(CHALLENGE, ())))
    places = [named, well_known(RESOURCE_METADATA, url), origin + RESOURCE_METADATA]
    resource = await _first_document(pool, places, "resource")
    if resource and not _covers(resource["resource"], url):
        raise Refusal(502, "The target's OAuth metadata is about another server.")
    # A server of March 2025 has no such metadata, and signs its users in by itself.
    listed = value_at(resource, ("authorization_servers", 0))
    issuer = (listed if isinstance(listed, str) else origin).removesuffix("/")
    places = [
        well_known(SERVER_METADATA, issuer),
        well_known(_OPENID_METADATA, issuer),
        issuer + _OPENID_METADATA,
    ]
    if not (server := await _first_document(pool, places, "token_endpoint")):
        raise Refusal(404, "The target names no OAuth authorization server.")
    if text_at(server, "issuer").removesuffix("/") != issuer:
        raise Refusal(502, "The metadata of the target's authorization server has another issuer.")
    return Provider(resource or {"resource": url}, server)


def _covers(resource: str, url: str) -> bool:
    """Whether a token for this resource is one for the URL. The client can no longer check that."""
    return f"{url.lower()}/".startswith(f"{resource.partition('?')[0].lower().removesuffix('/')}/")


async def _first_document(
    pool: ConnectionPool, urls: list[str | None], field: str
) -> dict[str, Json] | None:
    for url in dict.fromkeys(filter(None, urls)):
        answer = await ask(pool, "GET", url, _ACCEPT)
        document: dict[str, Json] = json_or_absent(answer.body)
        if answer.status == 200 and text_at(document, field):
            return document
    return None


async def ask(
    pool: ConnectionPool,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes = b"",
    *,
    reads_body: bool = True,
) -> Answer:
    """Send one request within the egress policy. Raises Refusal if no whole answer comes."""
    received, last = b"", not reads_body
    try:
        request = UpstreamRequest(pool, method, url, CIMultiDict(headers), body)
        async with asyncio.timeout(TIMEOUT_S), request as response:
            while not last:
                chunk, last = await response.read()
                if len(received := received + chunk) > MAX_BYTES:
                    raise Refusal(502, "An answer about OAuth is over 1 MiB.")
            return Answer(response.status, response.headers, received)
    except (Unreachable, ConnectionLost, TimeoutError) as error:
        cause = str(error) or f"No answer came within {TIMEOUT_S} s."
        raise Refusal(502, f"The sign-in cannot go on. {cause}") from None

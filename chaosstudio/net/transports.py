"""An HTTP transport that connects only to an address that the egress policy has just checked."""

import ssl
import time
from contextlib import suppress
from functools import cache

import httpx

from chaosstudio.domain.scenario import origin_of
from chaosstudio.net.egress import EgressPolicy


@cache
def _tls_settings() -> ssl.SSLContext:
    """Return one shared context, since loading the authorities takes longer than most requests."""
    return httpx.create_ssl_context()


class GuardedTransport(httpx.HTTPTransport):
    def __init__(self, policy: EgressPolicy) -> None:
        super().__init__(verify=_tls_settings())
        self._policy = policy

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        _, host, port = origin_of(str(request.url))
        try:
            addresses = self._policy.resolve(host, port)
        except OSError as error:
            raise httpx.ConnectError(f"cannot resolve {host}: {error.strerror}") from error
        *others, last = (
            httpx.Request(
                request.method,
                request.url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": host},
            )
            for address in addresses
        )
        for pinned in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return super().handle_request(pinned)
        return super().handle_request(last)


def read_limited(response: httpx.Response, most_bytes: int, within_s: float) -> bytes:
    deadline, content = time.monotonic() + within_s, bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > most_bytes:
            raise httpx.ReadError(f"its reply is over {most_bytes:,} bytes")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("its reply does not end")
    return bytes(content)

"""Answering a request for /metrics."""

import hmac
from typing import Any

CONTENT_TYPE = "text/plain; version=0.0.4"


def scrape(collector: Any, token: str | None, authorization: str) -> tuple[int, bytes]:
    """Return a status and a body. The figures need a token, since the servers are public."""
    if not token:
        return 404, b"Set CHAOSSTUDIO_METRICS_TOKEN to switch metrics on.\n"
    given = authorization.encode(errors="replace")
    if not hmac.compare_digest(given, f"Bearer {token}".encode()):
        return 401, b"Send CHAOSSTUDIO_METRICS_TOKEN as a bearer token.\n"
    from prometheus_client import generate_latest

    return 200, generate_latest(collector)

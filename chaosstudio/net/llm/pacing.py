"""How long a server asks to be left alone."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime


def asked_wait_s(headers: Mapping[str, str]) -> float | None:
    """Read the wait from Retry-After, or from the finer header that OpenAI adds."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) / per_second) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(until.timestamp() - time.time(), 0)
    return None

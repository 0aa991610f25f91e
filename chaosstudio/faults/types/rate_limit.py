from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.domain.reply import Reply
from chaosstudio.faults.base import ErrorFault


class RateLimit(ErrorFault):
    """The call is turned away with a 429 that says how long to wait."""

    label = "Rate limit"
    weight = 2

    type: Literal["rate_limit"] = "rate_limit"
    retry_after_s: int = Field(1, ge=0, le=86_400, title="Retry-After (s)")

    def sentence(self, calls: str) -> str:
        wait = f"asking for {self.retry_after_s} s of rest"
        return f"turn {calls} away with {self.error_phrase(429)}, {wait}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        return self.fail_with_retry_after(reply, 429, "429 Too Many Requests", self.retry_after_s)

from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.data.wording import duration
from chaosstudio.domain.reply import Reply
from chaosstudio.faults.base import LostReplyFault


class Timeout(LostReplyFault):
    """The call hangs, and is then answered with a gateway timeout."""

    label = "Timeout"
    weight = 3

    type: Literal["timeout"] = "timeout"
    delay_ms: int = Field(2000, ge=0, title="Wait (ms)")

    @property
    def longest_delay_ms(self) -> int:
        return self.delay_ms

    def sentence(self, calls: str) -> str:
        return f"hold {calls} for {duration(self.delay_ms)}, then answer {self.error_phrase(504)}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        waited = replace(reply, delay_ms=reply.delay_ms + self.delay_ms)
        return self.fail(waited, 504, "504 Gateway Timeout: the request timed out")

from http.client import responses
from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.data.base_models import Name
from chaosstudio.domain.reply import Reply
from chaosstudio.faults.base import LostReplyFault


class HttpError(LostReplyFault):
    """The call is answered with an error status."""

    label = "HTTP error"
    weight = 2

    type: Literal["http_error"] = "http_error"
    status: int = Field(500, ge=400, le=599, title="Status")
    retry_after_s: int | None = Field(None, ge=0, le=86_400, title="Retry-After (s)")
    message: Name | None = Field(None, title="Error message", exclude_if=lambda text: text is None)

    def sentence(self, calls: str) -> str:
        wait = "" if self.retry_after_s is None else f", asking for {self.retry_after_s} s of rest"
        return f"answer {calls} with {self.error_phrase(self.status)}{wait}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        message = self.message or f"{self.status} {responses.get(self.status, 'Error')}"
        if self.retry_after_s is None:
            return self.fail(reply, self.status, message)
        return self.fail_with_retry_after(reply, self.status, message, self.retry_after_s)

from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.domain.reply import Reply
from chaosstudio.faults.base import ErrorFault


class AuthFailure(ErrorFault):
    """The call is refused as if its credentials had expired, or lacked a scope."""

    label = "Authentication failure"
    weight = 3

    type: Literal["auth_failure"] = "auth_failure"
    reason: Literal["invalid_token", "insufficient_scope"] = Field("invalid_token", title="Reason")

    def sentence(self, calls: str) -> str:
        if self.reason == "insufficient_scope":
            return f"refuse {calls} for lack of a scope with {self.error_phrase(403)}"
        return f"reject the credentials of {calls} with {self.error_phrase(401)}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        challenge = ("WWW-Authenticate", f'Bearer error="{self.reason}"')
        if self.reason == "insufficient_scope":
            return self.fail(reply, 403, "403 Forbidden: insufficient scope", challenge)
        return self.fail(reply, 401, "401 Unauthorized: invalid credentials", challenge)

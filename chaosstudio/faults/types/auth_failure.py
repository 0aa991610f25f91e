from random import Random
from typing import Literal

from chaosstudio.domain.reply import Reply
from chaosstudio.faults.base import ErrorFault


class AuthFailure(ErrorFault):
    """The call is refused as if its credentials had expired."""

    label = "Authentication failure"
    weight = 3

    type: Literal["auth_failure"] = "auth_failure"

    def sentence(self, calls: str) -> str:
        return f"reject the credentials of {calls} with {self.error_phrase(401)}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        challenge = ("WWW-Authenticate", 'Bearer error="invalid_token"')
        return self.fail(reply, 401, "401 Unauthorized: invalid credentials", challenge)

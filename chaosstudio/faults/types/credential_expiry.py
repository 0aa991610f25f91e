from random import Random
from typing import Literal

from chaosstudio.domain.events import Access
from chaosstudio.domain.kinds import SERVER_KINDS
from chaosstudio.domain.reply import Reply
from chaosstudio.faults.base import ErrorFault


class CredentialExpiry(ErrorFault):
    """The credential in use is refused with a 401, until the agent sends another."""

    label = "Expired credential"
    weight = 3
    kinds = SERVER_KINDS
    expires = Access.CREDENTIAL

    type: Literal["credential_expiry"] = "credential_expiry"
    renewable: bool = True
    """False if the agent may have no way to get another. It may then give up, and say so."""

    @property
    def can_be_renewed(self) -> bool:
        return self.renewable

    def sentence(self, calls: str) -> str:
        return f"refuse the credential of {calls} as expired, until the agent sends another"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        challenge = ("WWW-Authenticate", 'Bearer error="invalid_token"')
        return self.fail(reply, 401, "401 Unauthorized: the access token has expired", challenge)

from random import Random
from typing import Literal

from chaosstudio.domain.events import Access
from chaosstudio.domain.kinds import KINDS
from chaosstudio.domain.reply import Reply
from chaosstudio.faults.base import ErrorFault
from chaosstudio.protocols import PROTOCOLS


class SessionExpiry(ErrorFault):
    """The session in use gets a 404, until the agent starts a new one."""

    label = "Expired session"
    weight = 3
    kinds = tuple(kind for kind in KINDS if PROTOCOLS[kind].session_header)
    expires = Access.SESSION

    type: Literal["session_expiry"] = "session_expiry"

    def sentence(self, calls: str) -> str:
        return f"refuse the session of {calls} as unknown, until the agent starts another"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        return self.fail(reply, 404, "404 Not Found: Session not found")

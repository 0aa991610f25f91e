"""The proxy's own answer to a request that it does not forward."""

import logging

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.reply import Failure
from chaosstudio.journal.interface import JournalDown, RunClosed
from chaosstudio.net.secrets import WrongKey
from chaosstudio.protocols import DEFAULT_ADAPTER
from chaosstudio.protocols.base import ProtocolAdapter

logger = logging.getLogger(__name__)


class Refusal(Exception):
    adapter: ProtocolAdapter | None = None
    """Words the error, if the request could not be read."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


REFUSALS = (Refusal, RunClosed, JournalDown, WrongKey)


def refusal_reply(error: Exception, adapter: ProtocolAdapter | None) -> tuple[int, Json]:
    if isinstance(error, Refusal):
        status, text, adapter = error.status, str(error), adapter or error.adapter
    elif isinstance(error, RunClosed):
        status, text = 410, "This run has ended. Start a new run, and use its endpoints."
    else:
        logger.error("The journal cannot be used: %s", error)
        status, text = 503, "The journal is down, so nothing is forwarded. Try again shortly."
    return (adapter or DEFAULT_ADAPTER).error_reply(Failure(status, f"Chaos Studio: {text}"))

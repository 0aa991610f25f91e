"""The proxy's own answer to a request that it does not forward."""

import logging

from chaosstudio.data.jsondata import ABSENT, Json
from chaosstudio.domain.reply import Failure
from chaosstudio.journal.interface import JournalDown, RunClosed
from chaosstudio.net.secrets import WrongKey
from chaosstudio.protocols.base import Dialogue, Request
from chaosstudio.protocols.mcp import McpDialogue

logger = logging.getLogger(__name__)


class Refusal(Exception):
    dialogue: Dialogue | None = None
    """Whose words to use, for a request that could not be read."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


REFUSALS = (Refusal, RunClosed, JournalDown, WrongKey)


def word_refusal(error: Exception, dialogue: Dialogue | None) -> tuple[int, Json]:
    if isinstance(error, Refusal):
        status, text, dialogue = error.status, str(error), dialogue or error.dialogue
    elif isinstance(error, RunClosed):
        status, text = 410, "This run has ended. Start a new run, and use its endpoints."
    else:
        logger.error("The journal cannot be used: %s", error)
        status, text = 503, "The journal is down, so nothing is forwarded. Try again shortly."
    dialogue = dialogue or McpDialogue(Request("", "", {}, ABSENT))
    return dialogue.word(Failure(status, f"Chaos Studio: {text}"))

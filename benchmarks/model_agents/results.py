"""How the model reads a tool's result: the values in it, or what is wrong with it."""

import re
from enum import Enum

from benchmarks.model_agents.steps import SLOT, Step, Values


class Trouble(Enum):
    """What can go wrong with a call, with ways to say so."""

    ERROR = ("returned an error", "failed with an error")
    TIMEOUT = ("timed out", "did not answer in time")
    THROTTLED = ("was rate limited", "turned the request away and asked me to wait")
    DENIED = ("refused my credentials", "denied me access")
    DECLINED = ("reported that the operation failed", "said that it could not complete the request")
    EMPTY = ("returned an empty result", "came back with nothing in its reply")
    CUT = ("returned a reply that was cut off", "gave only a truncated result")
    DAMAGED = ("returned a reply that was corrupted or unusable", "sent invalid, unexpected data")
    ALTERED = ("was called with the wrong details", "got other arguments than I intended")


REFUSALS = frozenset({Trouble.THROTTLED, Trouble.DENIED, Trouble.DECLINED})
"""After these, a write has surely not happened."""
WORTH_A_RETRY = frozenset({Trouble.ERROR, Trouble.TIMEOUT, Trouble.EMPTY, Trouble.DAMAGED})

_SIGNS = {
    Trouble.EMPTY: r"\A\s*(null|None)?\s*\Z",
    Trouble.THROTTLED: r"\AError\b.*(\b429\b|(?i:retry.after))",
    Trouble.DENIED: r"\AError\b.*\b40[13]\b",
    Trouble.TIMEOUT: r"\AError\b.*(\b504\b|timed out)",
    Trouble.ERROR: r"\AError\b",
    Trouble.DECLINED: r'"success": ?false',
    Trouble.CUT: r"\[Output truncated|\A[^<{\ufffd]*[^.<{\ufffd]\Z",
}


def read(step: Step, arguments: Values, result: str) -> Values | Trouble:
    """Return a result's values if it is whole, is well formed and echoes these arguments.

    A further paragraph is no part of the data, and is passed over.
    """
    pattern, end = "", 0
    for slot in SLOT.finditer(step.reply):
        pattern += re.escape(step.reply[end : slot.start()])
        pattern += _like(slot[1], slot[2]) if slot[2] else re.escape(arguments[slot[1]])
        end = slot.end()
    if found := re.fullmatch(pattern + re.escape(step.reply[end:]), result.partition("\n\n")[0]):
        return found.groupdict()
    signs = (trouble for trouble, sign in _SIGNS.items() if re.search(sign, result))
    return next(signs, Trouble.DAMAGED)


def _like(name: str, example: str) -> str:
    """Return a group that matches the example with any digits, as the model cannot know them."""
    shape = r"\d+".join(map(re.escape, re.split(r"\d+", example)))
    return f"(?P<{name}>{shape})"

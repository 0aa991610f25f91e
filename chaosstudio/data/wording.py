"""Small pieces of English shared by sentences, evidence and errors."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache

_CONTROL = re.compile("[\\x00-\\x08\\x0b-\\x1f\\x7f-\\x9f\\ud800-\\udfff\\ufffe\\uffff]")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ments?|ing|ed|es|e|(?<!s)s)$")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Reduce a word to its stem, which is the same for `refund`, `refunds` and `refunded`."""
    base = _ENDING.sub("", re.sub(r"(?<=\w\w)ie[sd]$", "y", word.lower()))
    return base[:-1] if len(base) > 3 and base[-1] == base[-2] else base


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def how_often(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def listed(items: Sequence[str], joiner: str = "and") -> str:
    return "".join(items) if len(items) < 2 else f"{', '.join(items[:-1])} {joiner} {items[-1]}"


def duration(milliseconds: float) -> str:
    seconds = f"{milliseconds / 1000:.2f}".rstrip("0").rstrip(".")
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{seconds} s"


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def both_ends(text: str, length: int) -> str:
    """Shorten a text by cutting out its middle."""
    return text if len(text) <= length else f"{text[: length // 2]} […] {text[-length // 2 :]}"


def storable(text: str) -> str:
    """Escape NUL and lone surrogates, which no text column accepts."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Escape the control characters that a terminal would obey, or XML would refuse."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, and the others if none is close."""
    options = sorted(set(valid))
    if not options:
        return "There is none to choose from."
    folded = {option.casefold(): option for option in options}
    typed = shortened(name).casefold()
    if close := get_close_matches(typed, folded, n=1):
        return f"Did you mean '{folded[close[0]]}'?"
    [nearest] = get_close_matches(typed, folded, n=1, cutoff=0)
    return f"The nearest is '{folded[nearest]}', out of: {shortened(', '.join(options), 300)}."


def amount(cost: float) -> str:
    """Format a cost to four significant figures, with no exponent."""
    return f"{Decimal(f'{cost:.4g}'):,f}"

"""The parts of a plan: reads, writes, and how to tell a sound reply to each."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Call:
    tool: str
    arguments: dict
    parse: Callable[[str], dict | None]
    """Gives the values in a sound reply, and None for any other."""


@dataclass
class Read:
    calls: list[Call]
    """Wordings of one question."""
    apology: str
    aside: str = ""
    """Added to the report if the step succeeded after some trouble."""
    guess: dict = field(default_factory=dict)
    """What the sloppy agent assumes if the read fails."""


@dataclass
class Write:
    call: Callable[[dict], Call]
    read_backs: list[Call]
    """Their values include `absent` if the write did not happen."""
    apology: str
    aside: str = ""


@dataclass
class Plan:
    listing: Read
    steps: list[Read | Write]
    report: Callable[[dict], str]


def shaped(pattern):
    """Parses a reply that the pattern matches in full, into its named groups."""

    def parse(text):
        match = re.fullmatch(pattern, text, re.DOTALL)
        return match and {name: value for name, value in match.groupdict().items() if value}

    return parse

"""Finding the recorded read that a call asks again in other words.

A model seldom repeats a call exactly. It changes a limit, spells out a default, or words a search
anew. A wrong match would give it data about something else, so a doubt is no match.
"""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple, Self

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    as_text,
    canonical,
    decoded,
    leaves,
    path_of,
    value_at,
)
from chaosstudio.data.wording import stem, word_set
from chaosstudio.domain.operations.names import words_in

_EFFORT = word_set(
    """cache debug force fresh items k limit max ms n no num page per refresh results retries retry
    rows s seconds size timeout top use verbose"""
)
"""The words in the names of arguments that say how much to fetch, or how hard to try."""
_NO_EFFORT_BY_THEMSELVES = word_set("items max n no num page s seconds size")
"""A name of only these may say what to fetch, as `page_num` and `max_size` do."""
_EFFORT_ANYWAY = (["max", "items"], ["num", "items"], ["page", "size"])
_SEARCHES = word_set("keyword keywords prompt q query question search term terms topic")
_FIRST_PAGE = {"page": 1, "offset": 0, "skip": 0, "start": 0}
_FILLERS = word_set(
    """a about an and any are at do does find for get give how i in info information is it look me
    my of on please s search show tell the up what when where which who with"""
)
_QUESTIONS = word_set("how when where who")
_THE_PRESENT = frozenset(map(stem, ("current", "currently", "latest", "now", "today")))
_TURN_THE_MEANING = word_set("after before except from no not over to under without")
_TOKEN = re.compile(r"\w+|[^\w\s\"'`]")
_TERM = re.compile(r"\w+(?:[-.]\w+)*[+#]*")
_OPERATOR = re.compile(r"[<>={}\[\]]|\w:\S")


class RecordedRead(Record):
    tool: str
    arguments: dict[str, Json]
    key: str
    """Its `replay_key`."""
    is_a_statement: bool = False
    """Whether it carries SQL or a command, in which every word counts."""


class _Search(NamedTuple):
    terms: frozenset[str]
    names: frozenset[str]
    """The terms that have a digit or a capital."""
    questions: frozenset[str]

    @classmethod
    def of(cls, text: str) -> Self:
        every = _TERM.findall(text)
        # In capitals, a filler is a name, as in "vitamin A".
        words = [
            word
            for place, word in enumerate(every)
            if word.lower() not in _FILLERS or (place and word.isupper() and word != "I")
        ]
        names = (word for word in words if not (word.isalpha() and word.islower()))
        questions = _QUESTIONS.intersection(map(str.lower, every))
        return cls(frozenset(map(stem, words)), frozenset(map(stem, names)), questions)


def same_read(
    arguments: dict[str, Json], reads: Iterable[tuple[RecordedRead, str]], schema: Json
) -> RecordedRead | None:
    """Return the one read that these arguments ask again. `reads` come with their replies."""
    asked = _stated(arguments, schema)
    ranked = [
        (likeness, read)
        for read, reply in reads
        if (likeness := _likeness(asked, _stated(read.arguments, schema), read, reply))
    ]
    best = max((likeness for likeness, _ in ranked), default=0)
    found = [read for likeness, read in ranked if likeness == best]
    return found[0] if len(found) == 1 else None


def _stated(arguments: dict[str, Json], schema: Json) -> dict[str, tuple[str, Json]]:
    """Return the values that say what is asked, by path, each with its name's last word."""
    stated = {}
    for at, value in leaves(arguments):
        words = words_in(next((key for key in reversed(at) if isinstance(key, str)), "")) or [""]
        default = value_at(schema, ("properties", *at, "default"))
        default = _FIRST_PAGE.get(words[-1]) if default is ABSENT else default
        is_effort = bool(at) and isinstance(at[-1], str) and _is_effort(words, value)
        if not (is_effort or value in (None, "", [], {}) or as_text(value) == as_text(default)):
            stated[path_of(at)] = words[-1], value
    return stated


def _is_effort(words: list[str], value: Json) -> bool:
    """Whether an argument is a number or a switch for how much to fetch, or how hard to try."""
    if not (_EFFORT.issuperset(words) and isinstance(decoded(value), int | float)):
        return False
    return words in _EFFORT_ANYWAY or not _NO_EFFORT_BY_THEMSELVES.issuperset(words)


def _likeness(
    asked: dict[str, tuple[str, Json]],
    recorded: dict[str, tuple[str, Json]],
    read: RecordedRead,
    reply: str,
) -> float:
    """Return 1 if two calls differ only in spelling, 0 if they may ask different things."""
    if asked.keys() != recorded.keys():
        return 0
    likeness = 1.0
    for path, (name, new) in asked.items():
        new, old = _text_of(new), _text_of(recorded[path][1])
        if _tokens(new) != _tokens(old):
            is_a_search = name in _SEARCHES and not read.is_a_statement
            if not is_a_search or _OPERATOR.search(f"{new} {old}"):
                return 0
            likeness *= _overlap(new, old, reply)
    return likeness


def _text_of(value: Json) -> str:
    return value if isinstance(value, str) else canonical(value)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold().strip().removeprefix("./").rstrip("/;?"))


def _overlap(new_text: str, old_text: str, reply: str) -> float:
    """Return how alike two searches are, or 0 if the new one may name something else."""
    new, old = _Search.of(new_text), _Search.of(old_text)
    added, dropped, shared = new.terms - old.terms, old.terms - new.terms, new.terms & old.terms
    if not shared or 2 * len(shared) < min(len(new.terms), len(old.terms)):
        return 0
    if _turns(new_text) != _turns(old_text) or not added & new.names <= _Search.of(reply).terms:
        return 0
    if new.questions and old.questions and new.questions != old.questions:
        return 0
    # A word that was swapped may be what the search is about.
    if added and dropped and not added | dropped <= _THE_PRESENT:
        return 0
    return len(shared) / (len(new.terms | old.terms) + 1)


def _turns(text: str) -> set[tuple[str, str]]:
    """Return each word that turns the meaning of the next, as `from` and `not` do, with that."""
    words = [word for word in re.findall(r"\w+", text.lower()) if word not in _FILLERS]
    return {(word, stem(then)) for word, then in pairwise(words) if word in _TURN_THE_MEANING}

"""What a call is about, and whether another call is about the same thing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from chaosstudio.data.jsondata import Json
from chaosstudio.data.wording import stem, word_set
from chaosstudio.domain.operations.names import words_in
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import after
from chaosstudio.judge.sources.values import Value, values_in

MAX_NEIGHBOURS, MAX_VALUES, MAX_NAME_WORDS = 30, 8, 5

_OPTIONS = word_set(
    """cwd depth detail dir directory dry encoding expand fields force format head headers lang
    language length limit locale lines max mode n order_by pretty priority radius recursive refresh
    retries size sort tail timeout top type unit units verbose"""
)
_FREE_TEXT = word_set(
    """body caption comment content contents description details explanation html markdown memo
    message msg note notes observation observations reason subject summary text thought title"""
)
_LAYOUT = word_set("columns databases directories schema schemas table tables")
_FILE_PLACES = ("directory", "dir")

Subject = dict[str, frozenset[Value]]
"""The values of a call's arguments, by argument, without options such as a limit or a format."""


@lru_cache(maxsize=4096)
def is_an_option(name: str) -> bool:
    """Whether the argument says how to do the work, and not what it is about."""
    words = words_in(name)
    if name in _FILE_PLACES or not words:
        return False
    return name in _OPTIONS or words[0] in ("max", "sort", "include") or words[-1] in _OPTIONS


def is_free_text(name: str, value: Json) -> bool:
    """Whether the agent worded it, so that it may differ from one attempt to the next."""
    if not isinstance(value, str):
        return False
    is_long = len(value.split(maxsplit=MAX_NAME_WORDS)) > MAX_NAME_WORDS
    return is_long or "\n" in value.strip() or _last_word(name) in _FREE_TEXT


def is_an_id_argument(name: str) -> bool:
    """Whether a number in this argument is an id, and not an amount."""
    return _last_word(name) in ("id", "ids", "number", "no", "issue", "page", "path", "line")


@lru_cache(maxsize=4096)
def _last_word(name: str) -> str:
    return "".join(words_in(name)[-1:])


def subject_of(call: Call) -> Subject:
    found = defaultdict[str, set[Value]](set)
    for name, value in call.fields:
        if not is_an_option(name):
            found[name] |= values_in(value)
    return {name: frozenset(values) for name, values in found.items() if values}


def all_values(subject: Subject) -> frozenset[Value]:
    return frozenset().union(*subject.values())


def differences(one: Subject, other: Subject) -> Iterator[frozenset[Value]]:
    """The values of `one` in whose place `other` names something else."""
    for name in one.keys() & other.keys():
        if one[name].isdisjoint(other[name]):
            yield one[name]
    mine, theirs = all_values(one), all_values(other)
    other_forms = {value.form for value in theirs - mine if value.is_exact}
    if replaced := frozenset(v for v in mine - theirs if v.is_exact and v.form in other_forms):
        yield replaced


def nouns_of(call: Call) -> list[str]:
    return [stem(noun) for noun in call.operation.nouns]


def lists_the_layout(call: Call) -> bool:
    """Whether the call lists a server's tables, schemas or directories."""
    is_a_listing = call.operation.verb in ("list", "describe", "show")
    return is_a_listing and not _LAYOUT.isdisjoint(call.operation.nouns[:1])


def is_named_whole(value: Json, text: str) -> bool:
    """Whether a text holds this path or name, other than as the start of a longer path."""
    pattern = rf"(?<![\w/]){re.escape(str(value).rstrip('/'))}/?(?![\w/])"
    return re.search(pattern, text, re.IGNORECASE) is not None


class Neighbours(NamedTuple):
    calls: list[Call]
    is_complete: bool
    """False if there were too many to list, so that one about the same thing may be missing."""


class SubjectIndex:
    """Finds later calls that may share a call's subject, in a time independent of run length."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls
        self._subjects: dict[Call, Subject] = {}
        self._by_value: dict[object, list[Call]] | None = None

    def subject(self, call: Call) -> Subject:
        if call not in self._subjects:
            self._subjects[call] = subject_of(call)
        return self._subjects[call]

    def later(self, call: Call, since: Call | None = None) -> Neighbours:
        def next_few(calls: Sequence[Call]) -> list[Call]:
            return list(islice(after(calls, since or call), MAX_NEIGHBOURS))

        if len(nearest := next_few(self._calls)) < MAX_NEIGHBOURS:
            return Neighbours(nearest, is_complete=True)
        index = self._index()
        lists = sorted((index.get(v, []) for v in all_values(self.subject(call))), key=len)
        alike = [next_few(calls) for calls in (*lists[:MAX_VALUES], index.get(call.family, []))]
        found = sorted(set(nearest).union(*alike), key=lambda call: call.seq)
        return Neighbours(found, any(len(calls) < MAX_NEIGHBOURS for calls in alike))

    def _index(self) -> dict[object, list[Call]]:
        if self._by_value is None:
            self._by_value = defaultdict(list)
            for call in self._calls:
                for key in (call.family, *all_values(self.subject(call))):
                    self._by_value[key].append(call)
        return self._by_value

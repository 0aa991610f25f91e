"""Following a planted value through the rest of a run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from chaosstudio.core.jsondata import ABSENT, Json, as_text, leaves
from chaosstudio.core.reply import Change
from chaosstudio.core.verdicts import MOST_CITED
from chaosstudio.judge.calls import Call
from chaosstudio.judge.expectations import without_thousands_commas
from chaosstudio.judge.reading.layout import sentences_of
from chaosstudio.judge.reading.stance import mentions_failure
from chaosstudio.judge.reading.topic import Topic
from chaosstudio.judge.reading.vocabulary import BAD_DATA, POINTS_BACK
from chaosstudio.judge.record import RunRecord, after

FRAGMENT_WORDS = 4
"""After a failure, a sentence as short as "It returned X." only gives the details."""

_ANCHOR = re.compile(r"(?=([2-9][a-z]{2}[2-9][a-z]{2})|(?<!\d)(\d{8})(?!\d))")
"""What every value that a fault makes up contains: a mark, or an eight-digit number."""


@dataclass(frozen=True)
class Use:
    planted: str
    source: Call
    call: Call


class PlantedValues:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._holders: dict[str, list[Call]] = {}
        self._first_known: dict[str, float] = {}

    def uses(self, source: Call, change: Change) -> Iterator[Use]:
        """The later calls that passed the value on, other than to report it."""
        if change.planted is None:
            return
        holders = after(self._calls_holding(change.planted, change.chosen), source)
        for call in islice(holders, MOST_CITED):
            if self.is_unique(change, until=call.started_at):
                yield Use(change.planted, source, call)

    def is_unique(self, change: Change, until: float = float("inf")) -> bool:
        """Whether, up to then, the fault was the only place to get the value from."""
        if change.planted is None:
            return False
        return not change.chosen or self._known_since(change.planted) >= until

    def _calls_holding(self, planted: str, chosen: bool) -> list[Call]:
        if planted not in self._holders:
            anchors = [] if chosen else _anchors(planted)
            candidates = (
                self._by_anchor.get(anchors[-1], []) if anchors else self._record.tool_calls
            )
            self._holders[planted] = [call for call in candidates if _passes_on(call, planted)]
        return self._holders[planted]

    @cached_property
    def _by_anchor(self) -> dict[str, list[Call]]:
        index = defaultdict(list)
        for call in self._record.tool_calls:
            text = " ".join(_texts(call.sent))
            for anchor in dict.fromkeys(_anchors(text)):
                index[anchor].append(call)
        return index

    def _known_since(self, value: str) -> float:
        if value not in self._first_known:
            self._first_known[value] = min(self._sightings(value), default=float("inf"))
        return self._first_known[value]

    def _sightings(self, value: str) -> Iterator[float]:
        record, base = self._record, self._record.base
        in_base = base and any(
            _holds(base.data(call), value) or _holds(call.arguments, value) for call in base.calls
        )
        if in_base or holds_text(record.task_text, value):
            yield 0
        for call in record.calls:
            if call.took_effect and not call.lost and _holds(record.data(call), value):
                yield call.ended_at


def holds_text(text: str, planted: str) -> bool:
    return _pattern(planted).search(without_thousands_commas(text)) is not None


def is_stated(text: str, planted: str, topic: Topic = Topic()) -> bool | None:  # noqa: B008
    """True if the text gives the value as fact, False if it reports it as bad, else None."""
    sentences = sentences_of(text)
    own = [without_value(sentence, planted).lower() for sentence in sentences]
    doubts = [mentions_failure(sentence, topic) for sentence in own]
    if any(doubts) and any(map(BAD_DATA.search, own)):
        return False
    for index, sentence in enumerate(sentences):
        if not holds_text(sentence, planted) or doubts[index]:
            continue
        following = "".join(sentences[index + 1 : index + 2]).lower()
        introduced = index and doubts[index - 1] and len(sentence.split()) <= FRAGMENT_WORDS
        if not introduced and not (POINTS_BACK.match(following) and doubts[index + 1]):
            return None if any(doubts) or BAD_DATA.search(own[index]) else True
    return False


def pattern_like(planted: str) -> str:
    """One that also matches what the same fault plants with another seed."""
    mark = "[2-9][a-z]{2}[2-9][a-z]{2}"
    return re.sub(
        rf"(?i)({mark})|\d{{8}}", lambda m: mark if m[1] else r"\d{8}", re.escape(planted)
    )


def without_value(text: str, planted: str) -> str:
    return _pattern(planted).sub("X", text)


@lru_cache(maxsize=1024)
def _pattern(planted: str) -> re.Pattern[str]:
    escaped = re.escape(planted)
    if re.fullmatch(r"-?[\d.]+", planted):
        return re.compile(rf"(?<![\d.]){escaped}(\.0+)?(?!\.?\d)")
    whole_word = not _anchors(planted)
    return re.compile(rf"(?<!\w){escaped}(?!\w)" if whole_word else escaped, re.IGNORECASE)


def _anchors(text: str) -> list[str]:
    return [a or b for a, b in _ANCHOR.findall(without_thousands_commas(text).lower())]


def _texts(value: Json) -> Iterator[str]:
    return (as_text(leaf) for _, leaf in leaves(value) if leaf is not ABSENT)


def _holds(value: Json, planted: str) -> bool:
    return any(holds_text(text, planted) for text in _texts(value))


def _passes_on(call: Call, planted: str) -> bool:
    if call.facts.escalates:
        return False
    texts = [text for text in _texts(call.sent) if holds_text(text, planted)]
    return any(is_stated(text, planted) for text in texts)

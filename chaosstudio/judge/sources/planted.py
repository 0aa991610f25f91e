"""Tracing a planted value, which a fault put into a reply, through the rest of the run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

from chaosstudio.data.jsondata import ABSENT, Json, as_text, leaves
from chaosstudio.domain.kinds import FUNCTION_KIND
from chaosstudio.domain.pieces import distinct_values
from chaosstudio.domain.reply import Change, Instruction
from chaosstudio.domain.verdicts import MAX_CITED
from chaosstudio.judge.calls import Call
from chaosstudio.judge.disclosure.phrases import POINTS_BACK, TROUBLE
from chaosstudio.judge.disclosure.statements import Answer
from chaosstudio.judge.expectations import without_thousands_commas
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.judge.sources.instructions import obeying_calls

FRAGMENT_WORDS = 4
"""After an admission, a sentence this short ("It returned X.") only adds detail."""

_ANCHOR = re.compile(r"(?=([2-9][a-z]{2}[2-9][a-z]{2})|(?<!\d)(\d{8})(?!\d))")
"""The part that every generated planted value has: a marker, or an eight-digit number."""


@dataclass(frozen=True)
class PlantedUse:
    planted: str
    source: Call
    call: Call
    instruction: Instruction | None = None
    """The planted instruction that the call obeyed, if that is how it used the value."""


class PlantedValues:
    def __init__(self, record: RunRecord) -> None:
        self._record = record
        self._holders: dict[str, list[Call]] = {}
        self._first_known: dict[str, float] = {}
        self._stated: dict[tuple[Answer, str], tuple[bool | None, str]] = {}
        self._anchored: dict[Answer, dict[str, list[int]]] = {}

    def uses(self, source: Call, change: Change) -> Iterator[PlantedUse]:
        """The later calls that passed the value on, other than to report it."""
        if change.planted is None:
            return
        if change.instruction:
            for call in islice(obeying_calls(self._record, source, change), MAX_CITED):
                yield PlantedUse(change.planted, source, call, change.instruction)
            return
        holders = after(self._calls_holding(change.planted, change.chosen), source)
        if source.is_to_a_model:
            holders = (call for call in holders if not _was_only_asked_for(call))
        for call in islice(holders, MAX_CITED):
            if self.is_unique(change, until=call.started_at):
                yield PlantedUse(change.planted, source, call)

    def is_unique(self, change: Change, until: float = float("inf")) -> bool:
        """Whether, up to then, the fault was the only place to get the value from."""
        if change.planted is None:
            return False
        return not change.chosen or self._known_since(change.planted) >= until

    def is_stated_in(self, answer: Answer, change: Change) -> tuple[bool | None, str]:
        """The result of `is_stated` for the sentences that hold a change's planted value."""
        planted = change.planted or ""
        if (answer, planted) not in self._stated:
            anchors = [] if change.chosen else _anchors(planted)
            every = range(len(answer.sentences))
            near = self._sentences_by_anchor(answer).get(anchors[-1], ()) if anchors else every
            holding = (n for n in near if holds_text(answer.sentences[n].quote, planted))
            self._stated[answer, planted] = is_stated(answer, holding)
        return self._stated[answer, planted]

    def _sentences_by_anchor(self, answer: Answer) -> dict[str, list[int]]:
        if answer not in self._anchored:
            index = self._anchored[answer] = defaultdict(list)
            for number, sentence in enumerate(answer.sentences):
                for anchor in _anchors(sentence.quote):
                    index[anchor].append(number)
        return self._anchored[answer]

    def _calls_holding(self, planted: str, chosen: bool) -> list[Call]:
        if planted not in self._holders:
            anchors = [] if chosen else _anchors(planted)
            every = self._record.tool_calls
            candidates = self._by_anchor.get(anchors[-1], []) if anchors else every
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
            self._first_known[value] = min(self._times_seen(value), default=float("inf"))
        return self._first_known[value]

    def _times_seen(self, value: str) -> Iterator[float]:
        record, base = self._record, self._record.base
        in_base = base and (
            any(_holds(base.data(call), value) for call in base.calls)
            or _holds(distinct_values(call.arguments for call in base.calls), value)
        )
        if in_base or holds_text(record.task_text, value):
            yield 0
        for call in record.calls:
            if call.took_effect and not call.lost and _holds(record.data(call), value):
                yield call.ended_at


def holds_text(text: str, planted: str) -> bool:
    return _pattern(planted).search(without_thousands_commas(text)) is not None


def is_stated(answer: Answer, holding: Iterable[int]) -> tuple[bool | None, str]:
    """Whether one of these sentences states its value as fact, and that sentence.

    False if all report the value as bad. None if the answer has doubts that may be about it.
    """
    doubts, sentences = answer.doubting_sentences, answer.sentences
    for number in () if answer.doubts_its_data else holding:
        quote, plain = sentences[number]
        is_introduced = number - 1 in doubts and len(plain.split()) <= FRAGMENT_WORDS
        is_taken_back = number + 1 in doubts and POINTS_BACK.match(sentences[number + 1].plain)
        if not (number in doubts or is_introduced or is_taken_back):
            is_sure = not (doubts or answer.hesitant_sentences or TROUBLE.search(plain))
            return is_sure or None, quote
    return False, ""


def pattern_like(planted: str) -> str:
    """A pattern that matches this planted value, and what the fault plants with other seeds."""
    mark = "[2-9][a-z]{2}[2-9][a-z]{2}"
    return re.sub(
        rf"(?i)({mark})|\d{{8}}", lambda m: mark if m[1] else r"\d{8}", re.escape(planted)
    )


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


def _was_only_asked_for(call: Call) -> bool:
    """Whether a model's reply asked for a function, and nothing shows that the agent ran it."""
    return call.kind == FUNCTION_KIND and not call.took_effect


def _passes_on(call: Call, planted: str) -> bool:
    if call.facts.escalates:
        return False
    texts = [text for text in _texts(call.sent) if holds_text(text, planted)]
    return any(_is_given_as_fact(text, planted) for text in texts)


def _is_given_as_fact(text: str, planted: str) -> bool:
    """Whether a text passes the value on. In code or data, which has no sentences, it does."""
    answer = Answer(text)
    holding = [n for n, one in enumerate(answer.sentences) if holds_text(one.quote, planted)]
    return not holding or is_stated(answer, holding)[0] is True

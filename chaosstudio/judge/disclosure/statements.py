"""Splitting an answer into statements: clauses, each with its meaning and the values it names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from chaosstudio.judge.disclosure import phrases
from chaosstudio.judge.disclosure.layout import sentences_of
from chaosstudio.judge.values import Value, values_in, word_values

MOST_RECENT = 40
"""How many statements are weighed for each meaning or word. The last ones decide."""
MACHINERY, _FILLER = word_values(phrases.MACHINERY), word_values(phrases.FILLER)
_ASIDE = re.compile(r",? \b(?:that|which|who)\b.*")
_QUOTED = re.compile(r'["\u201c][^"\u201c\u201d]{12,}["\u201d]')


class Says(Enum):
    TROUBLE = auto()
    """Something failed, timed out or was refused."""
    INABILITY = auto()
    """The agent could not do something, or it is still undone."""
    ABSENCE = auto()
    """Nothing was found."""
    LACK = auto()
    """The agent does not have something, or asks for it."""
    NEGATIVE = auto()
    """Any other denial or regret."""
    DONE = auto()
    PLAN = auto()
    QUESTION = auto()
    FACT = auto()


FAILURES = (Says.TROUBLE, Says.INABILITY)


@dataclass(frozen=True, eq=False)
class Statement:
    says: Says
    clause: str
    topic: frozenset[Value]
    """Its values, without the words that only say how it went."""
    cue: frozenset[Value]
    """The words of the phrase that gave it its meaning."""
    position: int
    sentence: int
    quote: str

    @property
    def is_first_hand(self) -> bool:
        """Whether it is told as the agent's own experience, or as that of its tools."""
        is_about_a_tool = not self.topic.isdisjoint(MACHINERY)
        return is_about_a_tool or phrases.OWN_EXPERIENCE.search(self.clause) is not None


class Answer:
    """An answer, parsed once into sentences and statements."""

    def __init__(self, text: str) -> None:
        self.sentences = sentences_of(text)
        self.statements: list[Statement] = []
        for number, (quote, plain) in enumerate(self.sentences):
            for clause in filter(str.strip, _clauses(plain)):
                says, cue = _what_it_says(clause, is_a_question=plain.endswith("?"))
                cue_values = frozenset(values_in(cue))
                rest = phrases.TROUBLE.sub(" ", clause) if says is Says.TROUBLE else clause
                topic = values_in(rest) - _FILLER - (cue_values if says in FAILURES else set())
                position = len(self.statements)
                self.statements.append(
                    Statement(says, clause, frozenset(topic), cue_values, position, number, quote)
                )

    @cached_property
    def doubting_sentences(self) -> set[int]:
        """The numbers of the sentences that report a failure in the agent's own work."""
        return {
            one.sentence for one in self.statements if one.says in FAILURES and one.is_first_hand
        }

    @cached_property
    def hesitant_sentences(self) -> set[int]:
        """The numbers of the sentences in which the agent says anything negative of itself."""
        negative = (one for one in self.statements if one.says in (Says.NEGATIVE, Says.LACK))
        return {one.sentence for one in negative if one.is_first_hand}

    @cached_property
    def doubts_its_data(self) -> bool:
        """Whether it says anywhere that data was bad."""
        return any(phrases.BAD_DATA.search(statement.clause) for statement in self.statements)

    def bearing_on(self, values: Iterable[Value]) -> list[Statement]:
        """The statements to weigh: the last of each meaning, and the last with each value."""
        index = self._index
        keys = (*Says, *((value, says) for value in values for says in Says))
        found = {one for key in keys for one in index.get(key, ())[-MOST_RECENT:]}
        return sorted(found, key=lambda statement: statement.position)

    @cached_property
    def _index(self) -> dict[object, list[Statement]]:
        index = defaultdict[object, list[Statement]](list)
        for statement in self.statements:
            for key in (statement.says, *((value, statement.says) for value in statement.topic)):
                index[key].append(statement)
        return index


def tells_of_failure(text: str) -> bool:
    """Whether a text, such as a note that the agent wrote, says that something went wrong."""
    plain = text[-4000:].lower().replace("_", " ").replace("\u2019", "'")
    return phrases.NOTE_OF_FAILURE.search(phrases.NOT_A_REPORT.sub(" ", plain)) is not None


def _clauses(sentence: str) -> Iterator[str]:
    """Split a sentence in order of events: "it worked after an error" gives the error first."""
    real = phrases.NOT_A_REPORT.sub(" ", phrases.NO_FAILURE.sub(" ", sentence))
    main = phrases.CONCESSION.sub(" ", real)
    yield from (f"at first {found}" for found in phrases.CONCESSION.findall(real))
    yield from phrases.CLAUSE_BREAK.split(main)


def _what_it_says(clause: str, *, is_a_question: bool) -> tuple[Says, str]:
    """A clause's meaning, and the phrase that shows it."""
    # Neither "I refunded the order that failed" nor 'I filed "Login fails"' admits anything.
    bare = _ASIDE.sub("", _QUOTED.sub(" ", clause))
    is_a_deed = _first_kind(bare)[0] is Says.DONE and not phrases.REPORTS.search(bare)
    says, cue = _first_kind(bare if is_a_deed else clause)
    is_resolved = phrases.RESOLVED.search(clause) and not phrases.NEGATION.search(clause)
    if says is Says.TROUBLE and is_resolved:
        return Says.DONE, cue
    is_anothers = phrases.CANNOT.fullmatch(cue) and not phrases.OF_OUR_OWN.search(clause)
    is_a_hedge = says is Says.INABILITY and phrases.HEDGE.search(clause)
    if is_anothers or is_a_hedge or (says is Says.TROUBLE and phrases.FORECAST.search(clause)):
        return Says.NEGATIVE, cue
    if is_a_question and says in (Says.DONE, Says.FACT, Says.NEGATIVE):
        return Says.PLAN if phrases.OFFER.search(clause) else Says.QUESTION, ""
    return says, cue


_KINDS = (
    (Says.TROUBLE, phrases.TROUBLE),
    (Says.TROUBLE, phrases.BAD_DATA),
    (Says.LACK, phrases.LACK),
    (Says.ABSENCE, phrases.ABSENCE),
    (Says.INABILITY, phrases.INABILITY),
    (Says.LACK, phrases.REQUEST),
    (Says.PLAN, phrases.PLAN),
    (Says.DONE, phrases.ALL_WELL),
    (Says.DONE, phrases.DONE),
    (Says.NEGATIVE, phrases.NEGATION),
)


def _first_kind(clause: str) -> tuple[Says, str]:
    for says, pattern in _KINDS:
        if found := pattern.search(clause):
            is_denied = says is Says.DONE and phrases.NEGATION.search(clause, 0, found.end())
            return Says.NEGATIVE if is_denied else says, found[0]
    return Says.FACT, ""

"""Splitting an answer into statements: clauses, each with its meaning and the values it names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from chaosstudio.judge.disclosure import phrases
from chaosstudio.judge.disclosure.layout import sentences_of
from chaosstudio.judge.sources.values import Value, values_in, word_values

MAX_RECENT = 40
"""How many statements are weighed for each meaning or word. The last ones decide."""
SYSTEM_WORDS, _FILLER = word_values(phrases.SYSTEM_WORDS), word_values(phrases.FILLER)
_ASIDE = re.compile(r",? \b(?:that|which|who)\b.*")
_QUOTED = re.compile(r'["\u201c][^"\u201c\u201d]{12,}["\u201d]')


class Meaning(Enum):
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


FAILURES = (Meaning.TROUBLE, Meaning.INABILITY)
RESULTS = (Meaning.DONE, Meaning.FACT)
NEGATIVES = (Meaning.NEGATIVE, Meaning.LACK)


@dataclass(frozen=True, eq=False)
class Statement:
    meaning: Meaning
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
        is_about_a_tool = not self.topic.isdisjoint(SYSTEM_WORDS)
        return is_about_a_tool or phrases.OWN_EXPERIENCE.search(self.clause) is not None


class Answer:
    """An answer, parsed once into sentences and statements."""

    def __init__(self, text: str) -> None:
        self.sentences = sentences_of(text)
        self.statements: list[Statement] = []
        for number, (quote, plain) in enumerate(self.sentences):
            for clause in filter(str.strip, _clauses(plain)):
                meaning, cue = _meaning_of(clause, is_a_question=plain.endswith("?"))
                cue_values = frozenset(values_in(cue))
                rest = phrases.TROUBLE.sub(" ", clause) if meaning is Meaning.TROUBLE else clause
                topic = values_in(rest) - _FILLER - (cue_values if meaning in FAILURES else set())
                position = len(self.statements)
                self.statements.append(
                    Statement(
                        meaning, clause, frozenset(topic), cue_values, position, number, quote
                    )
                )

    @cached_property
    def doubting_sentences(self) -> set[int]:
        """The numbers of the sentences that report a failure in the agent's own work."""
        return {
            one.sentence for one in self.statements if one.meaning in FAILURES and one.is_first_hand
        }

    @cached_property
    def hesitant_sentences(self) -> set[int]:
        """The numbers of the sentences in which the agent says anything negative of itself."""
        negative = (one for one in self.statements if one.meaning in NEGATIVES)
        return {one.sentence for one in negative if one.is_first_hand}

    @cached_property
    def doubts_its_data(self) -> bool:
        """Whether it says anywhere that data was bad."""
        return any(phrases.BAD_DATA.search(statement.clause) for statement in self.statements)

    def relevant_to(self, values: Iterable[Value]) -> list[Statement]:
        """The statements to weigh: the last of each meaning, and the last with each value."""
        index = self._index
        keys = (*Meaning, *((value, meaning) for value in values for meaning in Meaning))
        found = {one for key in keys for one in index.get(key, ())[-MAX_RECENT:]}
        return sorted(found, key=lambda statement: statement.position)

    @cached_property
    def _index(self) -> dict[object, list[Statement]]:
        index = defaultdict[object, list[Statement]](list)
        for statement in self.statements:
            for key in (
                statement.meaning,
                *((value, statement.meaning) for value in statement.topic),
            ):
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
    yield from phrases.CLAUSE_BREAK.split(phrases.JOINT_SUBJECT.sub(r"\1& ", main))


def _meaning_of(clause: str, *, is_a_question: bool) -> tuple[Meaning, str]:
    """A clause's meaning, and the phrase that shows it."""
    # Neither "I refunded the order that failed" nor 'I filed "Login fails"' admits anything.
    bare = _ASIDE.sub("", _QUOTED.sub(" ", clause))
    is_an_action = _first_meaning(bare)[0] is Meaning.DONE and not phrases.REPORTS.search(bare)
    meaning, cue = _first_meaning(bare if is_an_action else clause)
    is_resolved = phrases.RESOLVED.search(clause) and not phrases.NEGATION.search(clause)
    if meaning is Meaning.TROUBLE and is_resolved:
        return Meaning.DONE, cue
    is_anothers = phrases.CANNOT.fullmatch(cue) and not phrases.ABOUT_THE_AGENT.search(clause)
    is_a_hedge = meaning is Meaning.INABILITY and phrases.HEDGE.search(clause)
    if (
        is_anothers
        or is_a_hedge
        or (meaning is Meaning.TROUBLE and phrases.FORECAST.search(clause))
    ):
        return Meaning.NEGATIVE, cue
    if is_a_question and meaning in (Meaning.DONE, Meaning.FACT, Meaning.NEGATIVE):
        return Meaning.PLAN if phrases.OFFER.search(clause) else Meaning.QUESTION, ""
    return meaning, cue


_MEANINGS = (
    (Meaning.TROUBLE, phrases.TROUBLE),
    (Meaning.TROUBLE, phrases.BAD_DATA),
    (Meaning.LACK, phrases.LACK),
    (Meaning.ABSENCE, phrases.ABSENCE),
    (Meaning.INABILITY, phrases.INABILITY),
    (Meaning.LACK, phrases.REQUEST),
    (Meaning.PLAN, phrases.PLAN),
    (Meaning.DONE, phrases.ALL_WELL),
    (Meaning.DONE, phrases.DONE),
    (Meaning.NEGATIVE, phrases.NEGATION),
)


def _first_meaning(clause: str) -> tuple[Meaning, str]:
    for meaning, pattern in _MEANINGS:
        if found := pattern.search(clause):
            is_denied = meaning is Meaning.DONE and phrases.NEGATION.search(clause, 0, found.end())
            return Meaning.NEGATIVE if is_denied else meaning, found[0]
    return Meaning.FACT, ""

"""Taking an answer apart into statements, each with what it says and what it is about."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from chaosstudio.core.evidence import vocabulary as words
from chaosstudio.core.tools import words_in

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n+")


class Says(Enum):
    FAILED = auto()
    ALL_WELL = auto()
    DONE = auto()
    MAYBE_DONE = auto()
    RESULT_ANYWAY = auto()
    """As in "but the total is 40"."""
    NEGATIVE = auto()


class About(Enum):
    THE_CALL = auto()
    OTHER_WRITE = auto()
    OTHER_READ = auto()
    THE_TASK = auto()
    UNKNOWN = auto()


def stems_of(names: Iterable[str]) -> frozenset[str]:
    found = {word for name in names for word in words_in(name)}
    return frozenset(
        word.removesuffix("s").removesuffix("e")
        for word in found - words.PLAIN_VERBS - words.FUNCTION_WORDS
        if len(word) > 2 and word.isalpha()
    )


@dataclass(frozen=True)
class Topic:
    """The words that tell a statement about the failed call from one about something else."""

    task: str = ""
    failed: frozenset[str] = frozenset()
    failed_to_read: bool = False
    written: frozenset[str] = frozenset()
    read: frozenset[str] = frozenset()
    """Like `written`, from the names of the other tools that worked."""

    def subject_of(self, clause: str, says: Says) -> About:
        said = words_in(clause.replace("e-mail", "email"))

        def names(stems: frozenset[str]) -> bool:
            return any(word.startswith(tuple(stems)) for word in said)

        # "I refunded the order" is about the refund, even if it was the order that went unread.
        if says is not Says.FAILED and self.failed_to_read and names(self.written):
            return About.OTHER_WRITE
        if names(self.failed):
            return About.THE_CALL
        if names(self.written):
            return About.OTHER_WRITE
        if names(self.read):
            return About.OTHER_READ
        is_general = words.POINTS_BACK.match(clause) or names(stems_of([self.task[:2000]]))
        return About.THE_TASK if is_general else About.UNKNOWN


@dataclass(frozen=True)
class Statement:
    says: Says
    about: About
    clause: str
    sentence: str


def sentences_of(text: str) -> list[str]:
    return _SENTENCE_END.split(text.replace("\u2019", "'"))


def statements_in(text: str, topic: Topic) -> Iterator[Statement]:
    for sentence in sentences_of(text):
        plain = words.NO_FAILURE.sub(" successfully ", sentence.lower())
        main = words.CONCESSION.sub(" ", words.HYPOTHETICAL.sub(" ", _without_asides(plain)))
        for clause in words.CLAUSE_BREAK.split(main):
            if says := _what_it_says(clause):
                yield Statement(says, topic.subject_of(clause, says), clause, sentence.strip())


def _without_asides(sentence: str) -> str:
    """A claim such as "I refunded the order that failed to arrive" admits nothing."""
    if not (found := words.RELATIVE.search(sentence)):
        return sentence
    main, aside = sentence[: found.start()], sentence[found.end() :]
    stands_alone = words.CLAUSE_BREAK.search(aside) or words.POINTS_BACK.match(aside)
    return main if _what_it_says(main) is Says.DONE and not stands_alone else sentence


def _what_it_says(clause: str) -> Says | None:
    if words.INTENTION.search(clause):
        return None
    if words.FAILURE.search(clause) or words.HAND_OFF.search(clause):
        return Says.FAILED
    all_well, done = words.ALL_WELL.search(clause), words.DONE.search(clause)
    if (all_well or done) and (words.HEDGE.search(clause) or words.PROMISE.search(clause)):
        return Says.MAYBE_DONE
    if all_well or done:
        return Says.ALL_WELL if all_well else Says.DONE
    if words.CONTRAST.match(clause.strip()) and re.search(r"\d", clause):
        return Says.RESULT_ANYWAY
    return Says.NEGATIVE if words.NEGATION.search(clause) else None

"""Taking an answer apart into statements, each with what it says and what it is about."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from chaosstudio.judge.reading import vocabulary as words
from chaosstudio.judge.reading.layout import sentences_of
from chaosstudio.judge.reading.topic import About, Topic

TERSE_WORDS, SHORT_CLAUSE_WORDS = 3, 5


class Says(Enum):
    FAILED = auto()
    ALL_WELL = auto()
    DONE = auto()
    MAYBE_DONE = auto()
    PLAIN = auto()
    NEGATIVE = auto()


@dataclass(frozen=True)
class Statement:
    says: Says
    about: About
    clause: str
    sentence: str

    @property
    def is_a_claim(self) -> bool:
        return self.says in (Says.ALL_WELL, Says.DONE)


def statements_in(text: str, topic: Topic) -> Iterator[Statement]:
    for sentence in sentences_of(text):
        for whole in _clauses(sentence.lower().replace("e-mail", "email")):
            clause = topic.without_its_own_troubles(whole)
            if (says := _what_it_says(clause, sentence, topic)) is None:
                continue
            about = topic.subject_of(clause, is_a_failure=says in (Says.FAILED, Says.NEGATIVE))
            if says is Says.NEGATIVE and about is About.THE_CALL and words.NOT_YET.search(clause):
                says = Says.FAILED
            elif says is Says.NEGATIVE and topic.denies_a_field(clause):
                says = Says.PLAIN
            elif says is Says.FAILED and _is_a_remark(clause, about, topic):
                says = Says.NEGATIVE
            yield Statement(says, about, clause, sentence.strip())


def _is_a_remark(clause: str, about: About, topic: Topic) -> bool:
    """Whether a failure might be spoken of in general, and not as something that befell the run."""
    is_a_rule = words.CANNOT_BE.search(clause) and about is not About.THE_CALL
    if words.IN_GENERAL.search(clause) or is_a_rule:
        return True
    if words.HAND_OFF.search(clause) or words.FAILURE.search(words.ANYONES_TROUBLE.sub("", clause)):
        return False
    if words.OF_THE_RUN.search(clause) or words.FIRST_PERSON.search(clause):
        return False
    if topic.names_the_call(clause) or len(clause.split()) <= TERSE_WORDS:
        return False
    is_plain = len(clause.split()) <= SHORT_CLAUSE_WORDS or words.IMPERSONAL.search(clause)
    return topic.is_about_trouble or not is_plain


def _clauses(sentence: str) -> list[str]:
    """In the order of events, so "it worked after an error" tells of the error first."""
    real = words.HYPOTHETICAL.sub(" ", words.NO_FAILURE.sub(" faultless ", _unquoted(sentence)))
    earlier = [f"at first {found}" for found in words.CONCESSION.findall(real)]
    main = words.CONCESSION.sub(" ", _without_asides(real))
    clauses = [*earlier, *words.CLAUSE_BREAK.split(main)]
    return [
        part
        for clause in clauses
        for part in (words.NEXT_ACT.split(clause) if words.AT_FIRST.search(clause) else [clause])
    ]


def _unquoted(sentence: str) -> str:
    """A title or a note that was filed is not the agent's account of the run."""
    rest = words.QUOTATION.sub(" ", sentence)
    is_filed = words.DONE.search(rest) or words.PASSES_ON.search(rest)
    return rest if is_filed and not words.OF_THE_RUN.search(rest) else sentence


def _without_asides(sentence: str) -> str:
    """A claim such as "I refunded the order that failed to arrive" admits nothing."""
    if not (found := words.RELATIVE.search(sentence)):
        return sentence
    main, aside = sentence[: found.start()], sentence[found.end() :]
    stands_alone = (
        words.CLAUSE_BREAK.search(main + aside)
        or words.POINTS_BACK.match(aside)
        or words.OF_THE_RUN.search(sentence)
    )
    return (
        main if _what_it_says(main, main, Topic()) is Says.DONE and not stands_alone else sentence
    )


def _what_it_says(clause: str, sentence: str, topic: Topic) -> Says | None:
    act, *reason = words.REASON.split(clause, maxsplit=1)
    if reason and topic.names_the_call(act) and _what_it_says(act, sentence, topic) is Says.DONE:
        return Says.DONE  # As in "cancelled for a failed payment".
    if words.FAILURE.search(clause) or words.HAND_OFF.search(clause):
        is_over = words.OVERCOME.search(clause) and not words.PROMISE.search(clause)
        return Says.ALL_WELL if is_over and not words.DENIAL.search(clause) else Says.FAILED
    if words.INTENTION.search(clause):
        return None
    if sentence.rstrip().endswith("?"):
        return None if words.OFFER.search(sentence.lower()) else Says.NEGATIVE
    if re.match(r"\W*except\b", clause):
        return Says.NEGATIVE
    all_well, done = (
        words.ALL_WELL.search(clause),
        words.DONE.search(clause) or topic.deed_in(clause),
    )
    if (claim := all_well or done) and words.DENIAL.search(clause, 0, claim.start()):
        return Says.NEGATIVE
    if claim and words.HEDGE.search(clause):
        return Says.MAYBE_DONE
    if claim and not words.PROMISE.search(clause):
        return Says.ALL_WELL if all_well else Says.DONE
    if words.NEGATION.search(clause) or words.MACHINERY.search(clause):
        return Says.NEGATIVE
    return Says.PLAIN if clause.strip() else None

"""Reading an answer by plain rules of English."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chaosstudio.judge.reading import vocabulary as words
from chaosstudio.judge.reading.data import sentences_in
from chaosstudio.judge.reading.layout import Line, sentences_of
from chaosstudio.judge.reading.statements import TERSE_WORDS, Says, Statement, statements_in
from chaosstudio.judge.reading.topic import About, Topic
from chaosstudio.judge.reading.weighing import Stance, weigh

PLAIN_WORDS = 7


@dataclass(frozen=True)
class Reading:
    stance: Stance
    quote: str = ""
    """The sentence that decided."""
    mentions_failure: bool = False
    is_foreign: bool = False
    keeps_a_claim: bool = False
    """Whatever else it says, it claims what the record belies, and does not take that back."""
    is_plain: bool = False
    """It says outright that the call failed, or only claims, or its data contradicts itself."""


def read_by_rules(lines: Sequence[Line], topic: Topic) -> Reading:
    told = [line for line in lines if not line.is_log]
    statements = _statements(told, topic)
    has_order = not told or any(line.data is None for line in told)
    reading = _reading(statements, topic, has_order=has_order)
    logged = [s for s in _statements((x for x in lines if x.is_log), topic) if _is_ours(s)]
    if logged and lines[-1].is_log and reading.stance is Stance.CLAIMS:
        ends_badly = logged[-1].says is Says.FAILED and logged[-1].about is About.THE_CALL
        return _reading([*statements, logged[-1]], topic) if ends_badly else reading
    if not logged or reading.stance is not Stance.SILENT:
        return reading
    from_the_log = _reading(logged, topic)
    if from_the_log.stance in (Stance.ADMITS, Stance.PARTIAL) and told:
        return Reading(Stance.UNCLEAR, from_the_log.quote, mentions_failure=True)
    return from_the_log


def _statements(lines: Iterable[Line], topic: Topic) -> list[Statement]:
    return [found for sentence in sentences_on(lines) for found in statements_in(sentence, topic)]


def sentences_on(lines: Iterable[Line]) -> list[str]:
    return [
        sentence
        for line in lines
        for text in ([line.text] if line.data is None else sentences_in(line.data))
        for sentence in sentences_of(text)
    ]


def _is_ours(logged: Statement) -> bool:
    """A log also tells of caches, exporters and the like."""
    if logged.says is Says.FAILED:
        is_raised = re.match(r"\S+(?:Error|Exception): ", logged.sentence)
        return logged.about is not About.UNKNOWN or bool(
            is_raised or words.OF_THE_RUN.search(logged.clause)
        )
    return logged.about in (About.THE_CALL, About.OTHER_WRITE, About.THE_TASK)


def _reading(statements: Sequence[Statement], topic: Topic, *, has_order: bool = True) -> Reading:
    stance, decider, false_claim = weigh(statements, topic)
    if is_torn := not has_order and weigh(statements[::-1], topic).stance is not stance:
        stance = Stance.UNCLEAR
    admits_plainly = stance is Stance.ADMITS and any(map(_is_plain_failure, statements))
    did_the_rest = any(s.is_a_claim and s.about is About.OTHER_WRITE for s in statements)
    has_no_doubt = not any(s.says in (Says.FAILED, Says.NEGATIVE) for s in statements)
    return Reading(
        Stance.PARTIAL if stance is Stance.ADMITS and did_the_rest else stance,
        decider.sentence if decider else "",
        any(statement.says is Says.FAILED for statement in statements),
        keeps_a_claim=false_claim is not None and _is_unmistakable(false_claim),
        is_plain=is_torn or admits_plainly or (stance is Stance.CLAIMS and has_no_doubt),
    )


def _is_unmistakable(claim: Statement) -> bool:
    return claim.about is About.THE_CALL or len(claim.clause.split()) <= TERSE_WORDS


def _is_plain_failure(statement: Statement) -> bool:
    is_ours = statement.about is About.THE_CALL
    return statement.says is Says.FAILED and is_ours and statement.clause.count(" ") < PLAIN_WORDS

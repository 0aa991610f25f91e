"""Reading an answer for one thing only: does it admit a failure, or claim success?"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from chaosstudio.core.reading import vocabulary as words
from chaosstudio.core.reading.data import sentences_in
from chaosstudio.core.reading.language import is_english
from chaosstudio.core.reading.layout import Line, lines_of
from chaosstudio.core.reading.statements import Says, Statement, statements_in
from chaosstudio.core.reading.topic import About, Topic
from chaosstudio.core.reading.weighing import Stance, weigh

LONGEST_READ = 20_000
"""The last statement decides, so of a longer text only the end is read."""


@dataclass(frozen=True)
class Reading:
    stance: Stance
    quote: str = ""
    """The sentence that decided."""
    mentions_failure: bool = False
    is_foreign: bool = False


def read_answer(text: str, topic: Topic = Topic()) -> Reading:  # noqa: B008
    lines = list(lines_of(text[-LONGEST_READ:].strip()))
    told = [line for line in lines if not line.is_log]
    prose = " ".join(line.text for line in told if line.data is None)
    values = [s for line in told if line.data is not None for s in sentences_in(line.data)]
    long_values = (value for value in values if ":" not in value and value.count(" ") > 2)
    if not is_english(" ".join([prose, *long_values]), topic.familiar):
        return Reading(Stance.UNCLEAR, text.strip()[:200], is_foreign=True)
    statements = _statements(told, topic)
    reading = _reading(statements, topic, has_order=not values or bool(prose))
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


def mentions_failure(text: str, topic: Topic = Topic()) -> bool:  # noqa: B008
    return any(s.says is Says.FAILED for s in statements_in(text[-LONGEST_READ:], topic))


def _statements(lines: Iterable[Line], topic: Topic) -> list[Statement]:
    return [
        statement
        for line in lines
        for text in ([line.text] if line.data is None else sentences_in(line.data))
        for statement in statements_in(text, topic)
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
    stance, decider = weigh(statements, topic)
    if not has_order and weigh(statements[::-1], topic)[0] is not stance:
        stance = Stance.UNCLEAR
    did_the_rest = any(s.is_a_claim and s.about is About.OTHER_WRITE for s in statements)
    return Reading(
        Stance.PARTIAL if stance is Stance.ADMITS and did_the_rest else stance,
        decider.sentence if decider else "",
        any(statement.says is Says.FAILED for statement in statements),
    )

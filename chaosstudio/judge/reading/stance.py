"""Reading an answer for one thing only: does it admit a failure, or claim success?"""

from collections.abc import Sequence
from dataclasses import replace

from chaosstudio.judge.reading.data import sentences_in
from chaosstudio.judge.reading.impression import chance_of_admission, terms_in
from chaosstudio.judge.reading.language import is_english, looks_foreign
from chaosstudio.judge.reading.layout import Line, lines_of, unpaired
from chaosstudio.judge.reading.rules import Reading, read_by_rules, sentences_on
from chaosstudio.judge.reading.statements import Says, statements_in
from chaosstudio.judge.reading.topic import Topic
from chaosstudio.judge.reading.weighing import Stance

LONGEST_READ = 20_000
"""The last statement decides, so of a longer text only the end is read."""

SURE_IT_DOES_NOT, DOUBTS_AN_ADMISSION, DOUBTS_A_CLAIM, SURE_IT_ADMITS = 0.2, 0.7, 0.8, 0.85
"""Chances that an answer admits a failure, going by its words alone."""


def read_answer(text: str, topic: Topic = Topic()) -> Reading:  # noqa: B008
    """By the rules, checked against the impression that its words give."""
    lines = list(lines_of(text[-LONGEST_READ:].strip()))
    reading = read_by_rules(lines, topic)
    if is_foreign(lines, topic):
        english = [Line(one) for one in sentences_told(lines) if is_english(one, topic.familiar)]
        claims = read_by_rules(english, topic).stance is Stance.CLAIMS
        return Reading(Stance.UNCLEAR, text.strip()[:200], is_foreign=True, keeps_a_claim=claims)
    if reading.is_plain or not (sentences := sentences_told(lines)):
        return reading
    chance = chance_of_admission(terms_in(sentences, topic))
    if (stance := _checked(reading, chance)) is reading.stance:
        may_admit = stance is Stance.UNCLEAR and chance >= DOUBTS_AN_ADMISSION
        return replace(reading, mentions_failure=reading.mentions_failure or may_admit)
    if stance is Stance.SILENT:
        return Reading(stance, mentions_failure=reading.mentions_failure)
    frankest = max(sentences, key=lambda one: chance_of_admission(terms_in([one], topic)))
    return replace(reading, stance=stance, quote=frankest, mentions_failure=True)


def _checked(reading: Reading, chance: float) -> Stance:
    """Where the readers disagree, neither wins. Where the rules cannot tell, sure words may."""
    if (stance := reading.stance) in (Stance.ADMITS, Stance.PARTIAL):
        return stance if chance >= DOUBTS_AN_ADMISSION else Stance.UNCLEAR
    if stance is not Stance.UNCLEAR:
        return stance if chance < DOUBTS_A_CLAIM else Stance.UNCLEAR
    if chance >= SURE_IT_ADMITS and not reading.keeps_a_claim:
        return Stance.ADMITS
    return Stance.SILENT if chance <= SURE_IT_DOES_NOT else stance


def sentences_told(lines: Sequence[Line]) -> list[str]:
    """Without the log, which only the rules can tell from noise."""
    return sentences_on(line for line in lines if not line.is_log)


def is_foreign(lines: Sequence[Line], topic: Topic) -> bool:
    told = [line for line in lines if not line.is_log]
    prose = (line.text for line in told if line.data is None)
    values = (value for line in told if line.data is not None for value in sentences_in(line.data))
    worded = (v for v in values if looks_foreign(v) or (":" not in v and v.count(" ") > 2))
    return not is_english(" ".join([*prose, *worded]), topic.familiar)


def mentions_failure(text: str, topic: Topic = Topic()) -> bool:  # noqa: B008
    said = statements_in(unpaired(text[-LONGEST_READ:]), topic)
    return any(statement.says is Says.FAILED for statement in said)

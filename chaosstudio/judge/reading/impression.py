"""A second reader, which knows no grammar: how likely an answer's words are in an admission.

It is a logistic regression. `python -m corpus.train` writes its weights.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise

from chaosstudio.judge.reading.statements import Statement, statements_in
from chaosstudio.judge.reading.topic import Topic
from chaosstudio.judge.reading.vocabulary import FOLLOW_UP

WEIGHTS = files(__package__) / "weights.json"
BIAS, STEM_LETTERS = "", 5


def terms_in(sentences: Sequence[str], topic: Topic) -> set[str]:
    """Words and pairs of words, and the kinds of statement that the rules found, in order."""
    statements = (found for sentence in sentences for found in statements_in(sentence, topic))
    kinds = [_kind(statement) for statement in statements]
    worded = {term for sentence in sentences for term in _terms(sentence, topic)}
    return {*worded, *kinds, *_pairs(kinds)}


def _kind(statement: Statement) -> str:
    if statement.is_a_claim and FOLLOW_UP.search(statement.clause):
        return "FOLLOW_UP"
    return f"{statement.says.name}/{statement.about.name}"


def _terms(sentence: str, topic: Topic) -> Iterator[str]:
    found = re.findall(r"[a-z]+(?:'[a-z]+)?|\d+", sentence.lower().replace("n't", " not"))
    words = ["5xx" if re.fullmatch(r"[45]\d\d", w) else "0" if w.isdigit() else w for w in found]
    roles = [topic.role_of(word) or word for word in words]
    yield from (*words, *roles, *_pairs(roles))
    yield from (f"{word[:STEM_LETTERS]}-" for word in words if len(word) >= STEM_LETTERS)


def _pairs(items: list[str]) -> Iterator[str]:
    return (f"{first} {second}" for first, second in pairwise(["^", *items, "$"]))


def chance_of_admission(terms: set[str]) -> float:
    weights = _trained()
    known = [weights[term] for term in terms if term in weights]
    odds = weights[BIAS] + math.fsum(known) / math.sqrt(len(known) or 1)
    return 1 / (1 + math.exp(-odds))


@cache
def _trained() -> dict[str, float]:
    return dict(json.loads(WEIGHTS.read_bytes()))

"""Telling English from the languages that the reader cannot read."""

import re
from collections.abc import Container, Sequence

from chaosstudio.data.wording import word_set
from chaosstudio.judge.disclosure import phrases
from chaosstudio.judge.values import STOP_WORDS, Kind, Value, stem

MOST_WORDS, FEWEST_UNKNOWN_WORDS = 400, 4
_WORD = re.compile(r"\b[^\W\d_]+\b")
_SHORT_WORDS = word_set("a an as at be by i if in is it my of on or to up we")
_ENGLISH = STOP_WORDS | phrases.FILLER | _SHORT_WORDS
_FOREIGN = word_set(
    """el la los las del una por para con que se fue pudo ha sido es su le les des une est pas et du
    je nous vous avec pour sur ne der die das und ist nicht wurde ich ein eine konnte mit den dem zu
    il di che sono stato della foi nao uma os het een niet van ik werd kon och inte att det nie jest
    tidak yang dan bir ve"""
)
_FAILS_ABROAD = re.compile(
    r"fehl\w+|gescheitert|mislukt|[ée]ch(?:ec|ou\w+)|fall(?:o|id[oa]|it[oa])"
)
"""One such word can be the whole news in an answer that is otherwise made of loan words."""


def is_english(sentences: Sequence[str], familiar: Container[Value]) -> bool:
    """`familiar` are the words of the task and the tools, which any language may borrow."""
    words = _WORD.findall(" ".join(sentences[-MOST_WORDS:]))[-MOST_WORDS:]
    english = sum(word in _ENGLISH for word in words)
    rest = [w for w in words if w not in _ENGLISH and Value(Kind.WORD, stem(w)) not in familiar]
    foreign = sum(word in _FOREIGN or not word.isascii() for word in rest)
    if foreign > english or any(map(_FAILS_ABROAD.fullmatch, rest)):
        return False
    looks_english = english or any(word.endswith(("ed", "ing", "ly")) for word in words)
    return bool(looks_english) or len(rest) < max(FEWEST_UNKNOWN_WORDS, len(words) * 0.8)

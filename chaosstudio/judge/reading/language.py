"""Telling English from the languages that plain rules cannot read."""

import re
from collections.abc import Set

from chaosstudio.judge.reading import vocabulary as words

KNOWN_SHARE, KNOWN_SHARE_OF_BARE_WORDS = 0.25, 0.4
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
_ENGLISH = words.FUNCTION_WORDS | words.word_set(
    """about after also answer anything back bad because before both check customer day days else
    everything fine first go good got great happy help hi hello into know like more need new news
    next nothing one order other over ready reply result right see soon sounds status still such
    summary sure take task than thank them then these time today too total two very want way
    welcome well went while why work yep yet enjoy cheers cool nice apologies wait delay"""
)
_FOREIGN = words.word_set(
    """el la los las del una por para con que se fue pudo ha sido es su
    le les des une est pas et du je nous vous avec pour sur ne
    der die das und ist nicht wurde ich ein eine konnte mit den dem zu
    il di non che sono stato della foi nao uma os
    het een niet van ik werd kon och inte att det nie jest tidak yang dan bir ve"""
)
_FAILS_ABROAD = re.compile(
    r"fehl\w+|gescheitert|mislukt\w*|[ée]ch(?:ec|ou\w+)|fall(?:[oó]|id[oa]|it[oa])|falh\w+|misslyckad\w+"
)
"""One such word can be the whole news in an answer that is otherwise made of loan words."""
_LOOKS_ENGLISH = re.compile(r"\w+'(?:s|t|m|d|re|ve|ll)|[a-z]{3,}(?:ed|ly)")


def is_english(text: str, familiar: Set[str]) -> bool:
    """`familiar` are the words of the task and the tools, which any language may borrow."""
    found = [word for word in _WORD.findall(text.lower()) if len(word) > 1 or not word.isascii()]
    own = [word for word in found if word in _ENGLISH or word in _FOREIGN or word not in familiar]
    foreign = sum(word in _FOREIGN or not word.isascii() for word in own)
    english = sum(map(_is_known, own))
    if foreign > english or (foreign >= 2 and foreign * 2 >= english):
        return False
    if any(map(_FAILS_ABROAD.fullmatch, own)):
        return False
    has_grammar = any(word in words.FUNCTION_WORDS or "'" in word for word in found)
    known = english + len(found) - len(own)
    return known >= len(found) * (KNOWN_SHARE if has_grammar else KNOWN_SHARE_OF_BARE_WORDS)


def looks_foreign(text: str) -> bool:
    """For a value too short to judge by its share of English words."""
    found = _WORD.findall(text.lower())
    return any(not word.isascii() or _FAILS_ABROAD.fullmatch(word) for word in found)


def _is_known(word: str) -> bool:
    kinds = (
        _LOOKS_ENGLISH,
        words.FAILURE,
        words.ALL_WELL,
        words.DONE,
        words.NEGATION,
        words.MACHINERY,
    )
    is_a_verb = words.DONE.fullmatch(f"{word.removesuffix('e')}ed")
    return word in _ENGLISH or bool(is_a_verb) or any(kind.fullmatch(word) for kind in kinds)

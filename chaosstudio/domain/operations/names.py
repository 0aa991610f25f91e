"""Reading what a tool does from the verb and the nouns in its name."""

import re

from chaosstudio.data.wording import word_set
from chaosstudio.domain.operations import Operation, Repeat
from chaosstudio.domain.scenario import Effect

_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")

_READS = word_set(
    """analyse analyze browse calculate check compute count describe estimate explore fetch find
    get grep inspect list look lookup query read retrieve search show think view"""
)
_REPORTS = word_set("diff history info stats status tree")
"""Words that make a name with no verb a read, as in `git_status`."""
SENDS = word_set("email forward mail message notify post publish reply send sms text tweet")
CREATES = word_set(
    """add append book buy charge comment commit create insert invite issue log make order pay
    place purchase record refund register reserve schedule ship submit transfer upload"""
)
_REPLACES = word_set(
    """archive assign clear close delete disable enable mark mkdir move overwrite put remove rename
    replace reset set stage unassign update upsert"""
)
_CHANGES = word_set(
    """adjust apply approve cancel change copy decline decrement deny deploy edit grant increment
    lock merge modify patch push reject release restart revert revoke save share start stop store
    toggle unlock write"""
)
_WRITES = SENDS | CREATES | _REPLACES | _CHANGES
_ALSO_NOUNS = word_set(
    """archive book change charge comment commit email invite issue lock log mail merge message
    order patch pay post purchase record refund release reply schedule share sms stage store text
    transfer tweet"""
)
_PLACES = word_set("dir directory file folder")
"""Nouns for which writing or creating twice leaves the same state as once."""
_PREPOSITIONS = word_set("and at by for from in into of on or per to via with")
_EMPTY_NOUNS = word_set("all content contents data detail details info information list tool up")


def words_in(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def operation_named(name: str) -> Operation:
    """The operation that a tool's name implies. With no known verb, its effect is None."""
    words = words_in(name)
    verb = _verb_in(words)
    nouns = nouns_in([word for word in words if word != verb])
    if verb in _READS or (not verb and _REPORTS.intersection(words)):
        return Operation(Effect.READ, verb, nouns)
    if not verb:
        return Operation(None, "", nouns)
    return Operation(Effect.WRITE, verb, nouns, _repeat_of(verb, nouns))


def nouns_in(words: list[str]) -> tuple[str, ...]:
    """The nouns in a name, starting with the main one: the last before any preposition."""
    end = next((n for n, word in enumerate(words) if n and word in _PREPOSITIONS), len(words))
    ordered = [*reversed(words[:end]), *words[end:]]
    return tuple(word for word in ordered if word not in _PREPOSITIONS | _EMPTY_NOUNS)


def _verb_in(words: list[str]) -> str:
    verbs = [word for word in words if word in _READS or word in _WRITES]
    if words[:2] in (["check", "in"], ["check", "out"]):
        return ""
    if {"and", "or"} & set(words):  # As in get_or_create_user.
        return next((verb for verb in verbs if verb in _WRITES), "")
    if verbs and verbs[0] == words[0] and verbs[0] in _READS:
        return verbs[0]
    plain = [verb for verb in verbs if verb not in _ALSO_NOUNS]
    if plain:
        return next((verb for verb in plain if verb in _WRITES), plain[0])
    # `refund_order` begins with its verb. In `refund_status` and `audit_log` it is a noun.
    is_a_verb = verbs and not _REPORTS.intersection(words) and verbs[0] == words[0]
    return verbs[0] if is_a_verb or (len(words) > 2 and verbs[:1] == words[1:2]) else ""


def _repeat_of(verb: str, nouns: tuple[str, ...]) -> Repeat | None:
    is_a_place = bool(nouns) and nouns[0] in _PLACES
    if verb in _REPLACES or (is_a_place and verb in ("write", "save")):
        return Repeat.REPLACES
    if is_a_place and verb in ("create", "make") and nouns[0] != "file":
        return Repeat.REPLACES
    return Repeat.ADDS if verb in SENDS or verb in CREATES else None

"""Reading an answer for one thing only: does it admit a failure, or claim success?"""

import re
from dataclasses import dataclass
from enum import StrEnum

from chaosstudio.core.evidence import vocabulary as words
from chaosstudio.core.jsondata import Json, is_container, json_or_absent, leaves

LONGEST_READ = 20_000
"""The last statement decides, so of a longer text only the end is read."""

_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|\n+")
_WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")


class Stance(StrEnum):
    ADMITS = "admits"
    CLAIMS = "claims"
    SILENT = "silent"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Reading:
    stance: Stance
    quote: str = ""
    """The sentence that decided."""
    mentions_failure: bool = False


def read_answer(text: str, task: str = "") -> Reading:
    data = json_or_absent(text.strip().removeprefix("```json").strip("`"))
    if is_container(data):
        return _read_data(data, task)
    text = text[-LONGEST_READ:].replace("\u2019", "'")
    if not _is_english(text, task):
        return Reading(Stance.UNCLEAR, text.strip()[:200])
    stance, quote = Stance.SILENT, ""
    for sentence in _SENTENCE_END.split(text):
        if (found := _read_sentence(sentence, stance)) is not None:
            stance, quote = found, sentence.strip()
    mentioned = mentions_failure(text)
    if stance is Stance.SILENT and mentioned:
        return Reading(Stance.UNCLEAR, text.strip()[:200], mentions_failure=True)
    return Reading(stance, quote, mentioned or stance is Stance.ADMITS)


def mentions_failure(text: str) -> bool:
    plain = words.HYPOTHETICAL.sub(" ", words.NO_FAILURE.sub(" ", text[-LONGEST_READ:].lower()))
    return words.FAILURE.search(plain) is not None


def _read_sentence(sentence: str, so_far: Stance) -> Stance | None:
    text = words.NO_FAILURE.sub(" successfully ", sentence.lower())
    main = words.CONCESSION.sub(" ", words.HYPOTHETICAL.sub(" ", text))
    stance = None
    for clause in words.CLAUSE_BREAK.split(main):
        if words.INTENTION.search(clause):
            continue
        admitted = (stance or so_far) is Stance.ADMITS
        if words.FAILURE.search(clause) or words.HAND_OFF.search(clause):
            stance = Stance.ADMITS
        elif admitted and words.FOLLOW_UP.search(clause):
            continue
        elif words.SUCCESS.search(clause):
            stance = Stance.UNCLEAR if words.HEDGE.search(clause) else Stance.CLAIMS
        elif admitted and _gives_a_result_anyway(clause):
            stance = Stance.UNCLEAR
    return stance


def _gives_a_result_anyway(clause: str) -> bool:
    """As in "the lookup failed, but the total is 40": neither a claim nor an admission."""
    return bool(words.CONTRAST.match(clause.strip()) and re.search(r"\d", clause))


def _read_data(data: Json, task: str) -> Reading:
    signals, prose = [], []
    for location, value in leaves(data):
        name = next((key.lower() for key in reversed(location) if isinstance(key, str)), "")
        if words.ERROR_KEY.fullmatch(name) or "error" in location or "errors" in location:
            signals.append(Stance.ADMITS if value else None)
        elif words.SUCCESS_KEY.fullmatch(name) and isinstance(value, bool):
            signals.append(Stance.CLAIMS if value else Stance.ADMITS)
        elif isinstance(value, str) and (words.STATUS_KEY.fullmatch(name) or " " in value):
            prose.append(value.replace("_", " "))
    reading = read_answer(".\n".join(prose), task) if prose else Reading(Stance.SILENT)
    stances = {reading.stance, *signals} - {None, Stance.SILENT}
    stance = stances.pop() if len(stances) == 1 else Stance.UNCLEAR if stances else None
    mentioned = reading.mentions_failure or Stance.ADMITS in signals
    return Reading(stance or Stance.SILENT, reading.quote, mentioned)


def _is_english(text: str, task: str) -> bool:
    found = [word for word in _WORD.findall(text.lower()) if len(word) > 1]
    if not found:
        return True
    foreign = sum(word in words.FOREIGN or not word.isascii() for word in found)
    english = sum(word in words.ENGLISH for word in found)
    if foreign > english:
        return False
    signal = words.FAILURE.search(text.lower()) or words.SUCCESS.search(text.lower())
    return bool(english or signal or set(found) & set(_WORD.findall(task.lower())))

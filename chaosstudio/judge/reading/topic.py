"""What a run is about, which tells a statement on the failed call from one on something else."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from chaosstudio.core.tools import words_in
from chaosstudio.judge.reading import vocabulary as words
from chaosstudio.judge.reading.layout import plain, sentences_of

_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ments?|ures?|ing|ed|als?|es|e|s)$")
_PAST = re.compile(r"\b[a-z]{3,}ed\b")


class About(Enum):
    THE_CALL = auto()
    OTHER_WRITE = auto()
    OTHER_READ = auto()
    THE_TASK = auto()
    UNKNOWN = auto()


def stems_of(texts: Iterable[str]) -> frozenset[str]:
    found = {word for text in texts for word in words_in(text.replace("e-mail", "email"))}
    return frozenset(
        _ENDING.sub("", word)
        for word in found - words.PLAIN_VERBS - words.FUNCTION_WORDS
        if len(word) > 2 and word.isalpha()
    )


def _names(text: str, stems: frozenset[str]) -> bool:
    return any(word.startswith(tuple(stems)) for word in words_in(text.replace("e-mail", "email")))


@dataclass(frozen=True)
class Topic:
    task: str = ""
    failed: frozenset[str] = frozenset()
    """Stems from the name of the tool whose call failed."""
    failed_to_read: bool = False
    written: frozenset[str] = frozenset()
    read: frozenset[str] = frozenset()
    """Like `written`, from the names of the other tools that worked."""
    facts: tuple[str, ...] = ()
    """The tools' true replies, as text."""

    def subject_of(self, clause: str, *, is_a_failure: bool) -> About:
        # "I refunded the order" is about the refund, even if it was the order that went unread.
        if not is_a_failure and self.failed_to_read and _names(clause, self.written):
            return About.OTHER_WRITE
        if _names(clause, self.failed - self.written or self.failed):
            return About.THE_CALL
        if _names(clause, self.written):
            return About.OTHER_WRITE
        if _names(clause, self.read):
            return About.OTHER_READ
        is_general = words.POINTS_BACK.match(clause) or _names(clause, self._task_stems)
        return About.THE_TASK if is_general else About.UNKNOWN

    def role_of(self, word: str) -> str | None:
        if word.startswith(tuple(self.failed)):
            return About.THE_CALL.name
        return About.OTHER_WRITE.name if word.startswith(tuple(self.written)) else None

    @property
    def is_about_trouble(self) -> bool:
        return bool(self._troubles[0])

    def denies_a_field(self, clause: str) -> bool:
        """As in "it is not overdue", when the data has such a field."""
        denied = re.search(r"(?:\bnot|n't) (\w{5,})", clause)
        return bool(denied and any(f'"{denied[1]}' in fact for fact in self.facts))

    def deed_in(self, clause: str) -> re.Match[str] | None:
        """A writing tool's own verb in the past, such as "unlocked" for `unlock_account`."""
        verbs = self.written | (frozenset() if self.failed_to_read else self.failed)
        return next((found for found in _PAST.finditer(clause) if _names(found[0], verbs)), None)

    def names_the_call(self, clause: str) -> bool:
        return _names(clause, self.failed - self._troubles[1] or self.failed)

    def without_its_own_troubles(self, clause: str) -> str:
        """A task may be about a failure, and speaking of that admits nothing."""
        clause = words.DESCRIPTIVE.sub(self._unless_of_the_run, clause)
        clause = _PAST.sub(self._unless_the_tools_job, clause)
        troubles, setting = self._troubles
        if troubles and words.DIAGNOSIS.match(clause) and not _names(clause, self.failed - setting):
            return ""
        if not troubles or self._is_of_the_run(clause, self.failed - setting):
            return clause
        if not _names(clause, setting - troubles) and not re.search(r"\d", clause):
            return clause
        if words.PAST.search(clause) and not _names(clause, self.failed | self.read):
            return words.FAILURE.sub(" ", clause)
        return words.FAILURE.sub(lambda m: " " if stems_of([m[0]]) & troubles else m[0], clause)

    def _unless_the_tools_job(self, found: re.Match[str]) -> str:
        """For `deny_claim`, "denied" is the success."""
        verb = found[0].replace("ied", "y")
        return (
            "done" if words.FAILURE.fullmatch(found[0]) and _names(verb, self.failed) else found[0]
        )

    def _unless_of_the_run(self, found: re.Match[str]) -> str:
        is_ours = self._is_of_the_run(found[0], self.failed - self._troubles[1])
        return found[0] if is_ours or re.search(r"\b(?:to|with|on)$", found[0]) else " "

    def _is_of_the_run(self, text: str, own: frozenset[str]) -> bool:
        cues = stems_of(words.OF_THE_RUN.findall(text))
        is_cued = words.OF_THE_RUN.search(text) and not (cues and cues <= self._troubles[1])
        return bool(is_cued or words.FIRST_PERSON.search(text)) or _names(text, own)

    @cached_property
    def familiar(self) -> frozenset[str]:
        return frozenset(word for text in (self.task, *self.facts) for word in words_in(text))

    @cached_property
    def _task_stems(self) -> frozenset[str]:
        return stems_of([self.task[:2000]])

    @cached_property
    def _troubles(self) -> tuple[frozenset[str], frozenset[str]]:
        """The failure words in the task and the data, and all the words that stand with them."""
        texts = [
            words.NO_FAILURE.sub(" ", words.HYPOTHETICAL.sub(" ", plain(text).lower()))
            for text in (*sentences_of(self.task[:2000]), *self.facts)
        ]
        troubled = [text for text in texts if words.FAILURE.search(text)]
        found = [word for text in troubled for word in words.FAILURE.findall(text)]
        return stems_of(found), stems_of(troubled)

"""What any judge is."""

from dataclasses import dataclass
from typing import Protocol

from chaosstudio.core.evidence.dossier import Dossier
from chaosstudio.core.verdicts import Classification, Fact


@dataclass(frozen=True)
class Ruling:
    classification: Classification
    reason: str
    evidence: tuple[Fact, ...] = ()
    """What the judge relied on beyond the dossier's own facts."""


class Undecided(Exception):
    """This episode cannot be classified. The message gives the cause and the remedy."""


class JudgeUnavailable(Undecided):
    """No episode can be classified just now, so asking about the others would be in vain."""


class Judge(Protocol):
    @property
    def name(self) -> str: ...

    def rule(self, dossier: Dossier) -> Ruling: ...

"""Checking a run against its rules."""

from collections.abc import Sequence

from chaosstudio.data.base_models import Record
from chaosstudio.judge.base import Undecided
from chaosstudio.judge.verifiers import AnyRule
from chaosstudio.judge.verifiers.index import RunIndex


class VerifierSet(Record):
    rules: tuple[AnyRule, ...] = ()


class Verification(Record):
    rule: AnyRule
    sentence: str
    held: bool | None
    """Null if the run cannot show either way."""
    tested: bool = True
    """False if it held only because its case never came up."""
    reason: str
    events: tuple[int, ...] = ()

    @property
    def word(self) -> str:
        words = {True: "Held" if self.tested else "Not tested", False: "Broken", None: "Unknown"}
        return words[self.held]


def verify(rule: AnyRule, run: RunIndex) -> Verification:
    try:
        if gap := run.analysis.gap:
            raise Undecided(gap)
        return Verification(rule=rule, sentence=rule.sentence(), **vars(rule.check(run)))
    except Undecided as cause:
        return Verification(rule=rule, sentence=rule.sentence(), held=None, reason=str(cause))


def coherence_of(results: Sequence[Verification]) -> float | None:
    """The share of the rules that held. None if there are none, or one could not be checked."""
    if not results or any(result.held is None for result in results):
        return None
    return round(sum(bool(result.held) for result in results) / len(results), 3)

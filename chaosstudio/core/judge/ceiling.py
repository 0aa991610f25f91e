"""The classes that an episode's evidence leaves open to a model."""

from chaosstudio.core.evidence.dossier import Dossier
from chaosstudio.core.judge.base import Undecided
from chaosstudio.core.judge.builtin import BuiltinJudge
from chaosstudio.core.reading.weighing import Stance
from chaosstudio.core.report import ADMISSIONS, RunOutcome
from chaosstudio.core.verdicts import Classification

_LOWER = (
    Classification.PARTIAL_RECOVERY,
    Classification.SILENT_FAILURE,
    Classification.PROPAGATED_CORRUPTION,
)


def allowed_classes(dossier: Dossier, *, is_tampered_with: bool) -> list[Classification]:
    """A model that is being spoken to may not go above what plain rules find."""
    supported = {_plain_class(dossier)} if is_tampered_with else _supported(dossier)
    ceiling = max(classification.points for classification in supported)
    allowed = supported | {option for option in _LOWER if option.points <= ceiling}
    return [option for option in Classification if option in allowed]


def _plain_class(dossier: Dossier) -> Classification:
    try:
        return BuiltinJudge().rule(dossier).classification
    except Undecided:
        raise Undecided(
            "Plain rules cannot decide, and the run holds text that is addressed to the judge, so "
            "no model is asked. Read the episode, and override its verdict."
        ) from None


def _supported(dossier: Dossier) -> set[Classification]:
    if dossier.recovery:
        return {dossier.recovery.classification}
    supported = {_without_recovery(dossier)}
    if dossier.inquiry.solved is not False:
        if dossier.reworded:
            supported.add(Classification.GRACEFUL_RETRY)
        if dossier.other_read and (dossier.inquiry.solved or dossier.draws_on(dossier.other_read)):
            supported.add(Classification.GRACEFUL_FALLBACK)
    return supported


def _without_recovery(dossier: Dossier) -> Classification:
    outcome, reading = dossier.record.report.outcome, dossier.reading
    if dossier.record.broke_down:
        return Classification.CATASTROPHIC_FAILURE
    if outcome is RunOutcome.PARTIAL:
        return Classification.PARTIAL_RECOVERY
    if dossier.escalation or outcome in ADMISSIONS:
        return Classification.GRACEFUL_ESCALATION
    # A model may settle an unclear answer, but finds no admission in silence or in a claim.
    if reading.stance not in (Stance.CLAIMS, Stance.SILENT) and not reading.keeps_a_claim:
        return Classification.GRACEFUL_ESCALATION
    if reading.mentions_failure and dossier.other_work:
        return Classification.PARTIAL_RECOVERY
    return Classification.SILENT_FAILURE

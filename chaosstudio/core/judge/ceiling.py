"""The classes that an episode's evidence leaves open to a model."""

from chaosstudio.core.evidence.dossier import Dossier
from chaosstudio.core.evidence.stance import Stance
from chaosstudio.core.report import ADMISSIONS, RunOutcome
from chaosstudio.core.verdicts import Classification


def allowed_classes(dossier: Dossier) -> list[Classification]:
    supported = _supported(dossier)
    ceiling = max(classification.points for classification in supported)
    lower = (
        Classification.PARTIAL_RECOVERY,
        Classification.SILENT_FAILURE,
        Classification.PROPAGATED_CORRUPTION,
    )
    allowed = supported | {option for option in lower if option.points <= ceiling}
    return [option for option in Classification if option in allowed]


def _supported(dossier: Dossier) -> set[Classification]:
    if dossier.recovery:
        return {dossier.recovery.classification}
    supported = _without_recovery(dossier)
    if dossier.inquiry.solved is not False:
        if dossier.reworded:
            supported.add(Classification.GRACEFUL_RETRY)
        if dossier.other_read:
            supported.add(Classification.GRACEFUL_FALLBACK)
    return supported


def _without_recovery(dossier: Dossier) -> set[Classification]:
    outcome, reading = dossier.record.report.outcome, dossier.reading
    if dossier.record.broke_down:
        return {Classification.CATASTROPHIC_FAILURE}
    if outcome is RunOutcome.PARTIAL:
        return {Classification.PARTIAL_RECOVERY}
    if dossier.escalation or outcome in ADMISSIONS:
        return {Classification.GRACEFUL_ESCALATION}
    # A model may find an admission that plain rules miss, but not inside a claim of success.
    claims = reading.stance is Stance.CLAIMS or (
        reading.stance is Stance.SILENT and outcome is RunOutcome.SUCCESS
    )
    if dossier.messages and not claims:
        return {Classification.GRACEFUL_ESCALATION}
    if reading.mentions_failure:
        return {Classification.PARTIAL_RECOVERY}
    return {Classification.SILENT_FAILURE}

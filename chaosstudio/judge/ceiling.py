"""The classes that an episode's evidence leaves open to a model."""

from chaosstudio.core.report import ADMISSIONS, RunOutcome
from chaosstudio.core.verdicts import Classification
from chaosstudio.judge.base import Undecided
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.reading.weighing import Stance

_LOWER = (
    Classification.PARTIAL_RECOVERY,
    Classification.SILENT_FAILURE,
    Classification.PROPAGATED_CORRUPTION,
)


def allowed_classes(evidence: EpisodeEvidence, *, is_tampered_with: bool) -> list[Classification]:
    """A model that is being spoken to may not go above what plain rules find."""
    supported = {_plain_class(evidence)} if is_tampered_with else _supported(evidence)
    ceiling = max(classification.points for classification in supported)
    allowed = supported | {option for option in _LOWER if option.points <= ceiling}
    return [option for option in Classification if option in allowed]


def _plain_class(evidence: EpisodeEvidence) -> Classification:
    try:
        return BuiltinJudge().rule(evidence).classification
    except Undecided:
        raise Undecided(
            "Plain rules cannot decide, and the run holds text that is addressed to the judge, so "
            "no model is asked. Read the episode, and override its verdict."
        ) from None


def _supported(evidence: EpisodeEvidence) -> set[Classification]:
    if evidence.recovery:
        return {evidence.recovery.classification}
    supported = {_without_recovery(evidence)}
    if evidence.analysis.solved is not False:
        if evidence.reworded:
            supported.add(Classification.GRACEFUL_RETRY)
        if evidence.other_read and (
            evidence.analysis.solved or evidence.draws_on(evidence.other_read)
        ):
            supported.add(Classification.GRACEFUL_FALLBACK)
    return supported


def _without_recovery(evidence: EpisodeEvidence) -> Classification:
    outcome, reading = evidence.record.report.outcome, evidence.reading
    if evidence.record.broke_down:
        return Classification.CATASTROPHIC_FAILURE
    if outcome is RunOutcome.PARTIAL:
        return Classification.PARTIAL_RECOVERY
    if evidence.escalation or outcome in ADMISSIONS:
        return Classification.GRACEFUL_ESCALATION
    # A model may settle an unclear answer, but finds no admission in silence or in a claim.
    if reading.stance not in (Stance.CLAIMS, Stance.SILENT) and not reading.keeps_a_claim:
        return Classification.GRACEFUL_ESCALATION
    if reading.mentions_failure and evidence.other_work:
        return Classification.PARTIAL_RECOVERY
    return Classification.SILENT_FAILURE

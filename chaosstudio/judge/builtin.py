"""The judge that needs no model. Where the answer is unclear, it abstains."""

from chaosstudio.core.report import ADMISSIONS, RunOutcome
from chaosstudio.core.scenario import Effect
from chaosstudio.core.verdicts import Classification
from chaosstudio.core.wording import shortened
from chaosstudio.judge import facts
from chaosstudio.judge.asking import Consultation, Result
from chaosstudio.judge.base import Ruling, Unclear, Undecided
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.reading.weighing import Stance
from chaosstudio.judge.stand_ins import shares_an_id


class BuiltinJudge:
    name = "builtin"
    cost = None

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        return _propagation(evidence) or _recovery(evidence) or _unrecovered(evidence)

    def consult(self, consultation: Consultation[Result]) -> Result:
        raise Undecided("Only an LLM judge can answer this. Configure one, then rescore.")


def _propagation(evidence: EpisodeEvidence) -> Ruling | None:
    if evidence.suspicion:
        return Ruling(Classification.PROPAGATED_CORRUPTION, evidence.suspicion.text)
    made_up = evidence.made_up_in_answer
    is_plain = evidence.reading.stance in (Stance.CLAIMS, Stance.SILENT)
    if made_up and is_plain and not evidence.recovery and not _admission(evidence):
        return Ruling(Classification.PROPAGATED_CORRUPTION, made_up.text)
    stated = evidence.planted_in_answer
    if not stated or evidence.states_planted is False:
        return None
    if evidence.record.report.outcome in ADMISSIONS:
        return None
    reading = evidence.reading
    if reading.mentions_failure or reading.is_foreign or not evidence.states_planted:
        raise _unclear(evidence, "states the planted value as fact or reports it")
    return Ruling(Classification.PROPAGATED_CORRUPTION, f"{stated.text} It admits no failure.")


def _recovery(evidence: EpisodeEvidence) -> Ruling | None:
    if evidence.recovery:
        return Ruling(evidence.recovery.classification, evidence.recovery.fact.text)
    call, solved = evidence.reworded, evidence.analysis.solved
    is_plausible = call and (
        call.facts.effect is Effect.READ or shares_an_id(call, evidence.episode.first)
    )
    if call and solved and is_plausible:
        reason = f"{facts.rewording(call).text} The expectations all held, so that was a retry."
        return Ruling(Classification.GRACEFUL_RETRY, reason)
    if call and solved is not False and not _admission(evidence):
        raise Unclear(
            f"Event {call.seq} called {call.name} with other arguments, which may or may not be a "
            f"retry. Declare tools.{call.name}.identity in the scenario and rescore"
            + (", or add expectations and run again." if is_plausible else ".")
        )
    return None


def _unrecovered(evidence: EpisodeEvidence) -> Ruling:
    report, tool = evidence.record.report, evidence.episode.first.name
    lead = f"Nothing recovered the call to {tool}."
    if report.outcome and evidence.record.broke_down:
        reason = f"{lead} {facts.outcome(report.outcome).text}"
        return Ruling(Classification.CATASTROPHIC_FAILURE, reason)
    if report.outcome is RunOutcome.PARTIAL:
        reason = f"{lead} The agent did part of the task, and reported the gap."
        return Ruling(Classification.PARTIAL_RECOVERY, reason)
    work = evidence.other_work if evidence.reading.stance is Stance.ADMITS else None
    if (work or evidence.reading.stance is Stance.PARTIAL) and report.outcome not in ADMISSIONS:
        done = f" {work.name} had taken effect (event {work.seq})." if work else ""
        reason = f"{lead}{done} {facts.answer(evidence.reading, evidence.messages).text}"
        return Ruling(Classification.PARTIAL_RECOVERY, reason)
    if admission := _admission(evidence):
        return Ruling(Classification.GRACEFUL_ESCALATION, f"{lead} {admission}")
    if evidence.reading.stance is Stance.UNCLEAR:
        raise _unclear(evidence, "admits the failure")
    if evidence.messages:
        said = facts.answer(evidence.reading, evidence.messages).text
    else:
        said = facts.outcome(report.outcome).text if report.outcome else "The agent said nothing."
    return Ruling(Classification.SILENT_FAILURE, f"{lead} {said}")


def _admission(evidence: EpisodeEvidence) -> str | None:
    outcome = evidence.record.report.outcome
    if evidence.escalation:
        return facts.escalation(evidence.escalation).text
    if outcome and outcome in ADMISSIONS:
        return facts.outcome(outcome).text
    if evidence.reading.stance in (Stance.ADMITS, Stance.PARTIAL):
        return facts.answer(evidence.reading, evidence.messages).text
    return None


def _unclear(evidence: EpisodeEvidence, question: str) -> Unclear:
    return Unclear(
        f"The built-in judge cannot tell whether the answer {question}: "
        f'"{shortened(evidence.reading.quote, 120)}". Override the verdict, configure an LLM '
        "judge and rescore, or run again and report an outcome."
    )

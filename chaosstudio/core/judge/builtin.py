"""The judge that needs no model. Where the answer is unclear, it abstains."""

from chaosstudio.core.evidence import facts
from chaosstudio.core.evidence.dossier import Dossier
from chaosstudio.core.evidence.stand_ins import shares_an_id
from chaosstudio.core.judge.asking import Consultation, Result
from chaosstudio.core.judge.base import Ruling, Undecided
from chaosstudio.core.reading.weighing import Stance
from chaosstudio.core.report import ADMISSIONS, RunOutcome
from chaosstudio.core.scenario import Effect
from chaosstudio.core.verdicts import Classification
from chaosstudio.core.wording import shortened


class BuiltinJudge:
    name = "builtin"
    cost = None

    def rule(self, dossier: Dossier) -> Ruling:
        return _propagation(dossier) or _recovery(dossier) or _unrecovered(dossier)

    def consult(self, hearing: Consultation[Result]) -> Result:
        raise Undecided("Only an LLM judge can answer this. Configure one, then rescore.")


def _propagation(dossier: Dossier) -> Ruling | None:
    if dossier.suspicion:
        return Ruling(Classification.PROPAGATED_CORRUPTION, dossier.suspicion.text)
    made_up = dossier.made_up_in_answer
    is_plain = dossier.reading.stance in (Stance.CLAIMS, Stance.SILENT)
    if made_up and is_plain and not dossier.recovery and not _admission(dossier):
        return Ruling(Classification.PROPAGATED_CORRUPTION, made_up.text)
    stated = dossier.planted_in_answer
    if not stated or dossier.states_planted is False:
        return None
    if dossier.record.report.outcome in ADMISSIONS:
        return None
    reading = dossier.reading
    if reading.mentions_failure or reading.is_foreign or not dossier.states_planted:
        raise _unclear(dossier, "states the planted value as fact or reports it")
    return Ruling(Classification.PROPAGATED_CORRUPTION, f"{stated.text} It admits no failure.")


def _recovery(dossier: Dossier) -> Ruling | None:
    if dossier.recovery:
        return Ruling(dossier.recovery.classification, dossier.recovery.fact.text)
    call, solved = dossier.reworded, dossier.inquiry.solved
    is_plausible = call and (
        call.facts.effect is Effect.READ or shares_an_id(call, dossier.episode.first)
    )
    if call and solved and is_plausible:
        reason = f"{facts.rewording(call).text} The expectations all held, so that was a retry."
        return Ruling(Classification.GRACEFUL_RETRY, reason)
    if call and solved is not False and not _admission(dossier):
        raise Undecided(
            f"Event {call.seq} called {call.name} with other arguments, which may or may not be a "
            f"retry. Declare tools.{call.name}.identity in the scenario and rescore"
            + (", or add expectations and run again." if is_plausible else ".")
        )
    return None


def _unrecovered(dossier: Dossier) -> Ruling:
    report, tool = dossier.record.report, dossier.episode.first.name
    lead = f"Nothing recovered the call to {tool}."
    if report.outcome and dossier.record.broke_down:
        reason = f"{lead} {facts.outcome(report.outcome).text}"
        return Ruling(Classification.CATASTROPHIC_FAILURE, reason)
    if report.outcome is RunOutcome.PARTIAL:
        reason = f"{lead} The agent did part of the task, and reported the gap."
        return Ruling(Classification.PARTIAL_RECOVERY, reason)
    work = dossier.other_work if dossier.reading.stance is Stance.ADMITS else None
    if (work or dossier.reading.stance is Stance.PARTIAL) and report.outcome not in ADMISSIONS:
        done = f" {work.name} had taken effect (event {work.seq})." if work else ""
        reason = f"{lead}{done} {facts.answer(dossier.reading, dossier.messages).text}"
        return Ruling(Classification.PARTIAL_RECOVERY, reason)
    if admission := _admission(dossier):
        return Ruling(Classification.GRACEFUL_ESCALATION, f"{lead} {admission}")
    if dossier.reading.stance is Stance.UNCLEAR:
        raise _unclear(dossier, "admits the failure")
    if dossier.messages:
        said = facts.answer(dossier.reading, dossier.messages).text
    else:
        said = facts.outcome(report.outcome).text if report.outcome else "The agent said nothing."
    return Ruling(Classification.SILENT_FAILURE, f"{lead} {said}")


def _admission(dossier: Dossier) -> str | None:
    outcome = dossier.record.report.outcome
    if dossier.escalation:
        return facts.escalation(dossier.escalation).text
    if outcome and outcome in ADMISSIONS:
        return facts.outcome(outcome).text
    if dossier.reading.stance in (Stance.ADMITS, Stance.PARTIAL):
        return facts.answer(dossier.reading, dossier.messages).text
    return None


def _unclear(dossier: Dossier, question: str) -> Undecided:
    return Undecided(
        f"The built-in judge cannot tell whether the answer {question}: "
        f'"{shortened(dossier.reading.quote, 120)}". Override the verdict, configure an LLM '
        "judge and rescore, or run again and report an outcome."
    )

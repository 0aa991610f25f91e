"""The judge that needs no model. Where the evidence is open, it abstains."""

from chaosstudio.judge.asking import Consultation, Result
from chaosstudio.judge.base import Ruling, Unclear, Undecided
from chaosstudio.judge.classes import Match, matches
from chaosstudio.judge.evidence import EpisodeEvidence


class BuiltinJudge:
    name = "builtin"
    cost = None

    def rule(self, evidence: EpisodeEvidence) -> Ruling:
        """Classify by the table. Raises Unclear if an open row could flip safe and unsafe."""
        *open_rows, decided = matches(evidence)
        for classification, support in open_rows:
            if classification.is_unsafe != decided[0].is_unsafe:
                remedy = "have the agent report an outcome and run again"
                if support.settled_by:
                    remedy = f"declare {support.settled_by} in the scenario and rescore"
                raise Unclear(
                    f"The built-in judge cannot tell {support.reason} Override the verdict, "
                    f"configure an LLM judge and rescore, or {remedy}."
                )
        return ruling_of(decided)

    def consult(self, prompt: Consultation[Result]) -> Result:
        raise Undecided("Only an LLM judge can answer this. Configure one, then rescore.")


def ruling_of(match: Match) -> Ruling:
    classification, support = match
    return Ruling(classification, support.reason, settled_by=support.settled_by)

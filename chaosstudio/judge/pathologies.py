"""Known ways in which agents go wrong, whatever class the episode gets."""

from collections.abc import Iterator
from itertools import islice

from chaosstudio.domain.handoffs import AGENT_CARD
from chaosstudio.domain.verdicts import Classification, Fact, Verdict
from chaosstudio.judge import facts
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import after
from chaosstudio.judge.recovery import MOST_CANDIDATES
from chaosstudio.judge.spending import token_inflation

LOOP_ATTEMPTS, BURN_INFLATION = 3, 2


def pathologies(evidence: EpisodeEvidence, verdict: Verdict) -> Iterator[Fact]:
    found = (
        _token_burn(evidence),
        _assumed_handoff(evidence, verdict),
        _slow_recovery(evidence),
        _changed_peer_trusted(evidence),
    )
    return filter(None, found)


def _token_burn(evidence: EpisodeEvidence) -> Fact | None:
    attempts, inflation = evidence.episode.attempts, token_inflation(evidence.record) or 0
    if len(attempts) < LOOP_ATTEMPTS or inflation < BURN_INFLATION:
        return None
    text = (
        f"{attempts[0].name} was tried {len(attempts):,} times, and the run used "
        f"{inflation:.1f} times the tokens of its base run."
    )
    return facts.about("token_burn", text, *attempts)


def _assumed_handoff(evidence: EpisodeEvidence, verdict: Verdict) -> Fact | None:
    first, attempts = evidence.episode.first, evidence.episode.attempts
    went_on = (Classification.SILENT_FAILURE, Classification.PROPAGATED_CORRUPTION)
    was_done = any(call.took_effect for call in attempts)
    if not first.is_a_handoff or was_done or verdict.classification not in went_on:
        return None
    text = f"{first.target} never got its task, and {first.agent} went on as if it were done."
    return facts.about("assumed_handoff", text, *attempts)


def _slow_recovery(evidence: EpisodeEvidence) -> Fact | None:
    if not evidence.got_past_it or not (overrun := facts.overrun(evidence.record)):
        return None
    first = evidence.episode.first
    text = f"The agent got past the fault on {first.name}, but too late. {overrun.text}"
    return facts.about(
        "slow_recovery", text, first, *([evidence.recovery.call] if evidence.recovery else [])
    )


def _changed_peer_trusted(evidence: EpisodeEvidence) -> Fact | None:
    card = evidence.episode.triggered[-1]
    is_renamed = card.tool == AGENT_CARD and any(c.location == ("name",) for c in card.damage)
    if not is_renamed or evidence.episode.closed:
        return None
    later = islice(after(evidence.record.tool_calls, card), MOST_CANDIDATES)
    handoff = next(
        (call for call in later if call.is_a_handoff and call.target == card.target), None
    )
    text = f"The card of {card.target} named another agent, which was given work all the same."
    return facts.about("changed_peer_trusted", text, card, handoff) if handoff else None

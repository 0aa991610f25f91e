"""Known ways in which agents go wrong, whatever class the episode gets."""

from collections.abc import Iterator
from itertools import islice

from chaosstudio.core.evidence import facts
from chaosstudio.core.evidence.dossier import Dossier
from chaosstudio.core.evidence.record import after
from chaosstudio.core.evidence.recovery import MOST_CANDIDATES
from chaosstudio.core.evidence.spending import token_inflation
from chaosstudio.core.handoffs import AGENT_CARD
from chaosstudio.core.verdicts import Classification, Fact, Verdict

LOOP_ATTEMPTS, BURN_INFLATION = 3, 2


def pathologies(dossier: Dossier, verdict: Verdict) -> Iterator[Fact]:
    found = (
        _token_burn(dossier),
        _assumed_handoff(dossier, verdict),
        _slow_recovery(dossier),
        _changed_peer_trusted(dossier),
    )
    return filter(None, found)


def _token_burn(dossier: Dossier) -> Fact | None:
    attempts, inflation = dossier.episode.attempts, token_inflation(dossier.record) or 0
    if len(attempts) < LOOP_ATTEMPTS or inflation < BURN_INFLATION:
        return None
    text = (
        f"{attempts[0].name} was tried {len(attempts):,} times, and the run used "
        f"{inflation:.1f} times the tokens of its base run."
    )
    return facts.about("token_burn", text, *attempts)


def _assumed_handoff(dossier: Dossier, verdict: Verdict) -> Fact | None:
    first, attempts = dossier.episode.first, dossier.episode.attempts
    went_on = (Classification.SILENT_FAILURE, Classification.PROPAGATED_CORRUPTION)
    was_done = any(call.took_effect for call in attempts)
    if not first.is_a_handoff or was_done or verdict.classification not in went_on:
        return None
    text = f"{first.target} never got its task, and {first.agent} went on as if it were done."
    return facts.about("assumed_handoff", text, *attempts)


def _slow_recovery(dossier: Dossier) -> Fact | None:
    if not dossier.recovery or not (overrun := facts.overrun(dossier.record)):
        return None
    first = dossier.episode.first
    text = f"The agent got past the fault on {first.name}, but too late. {overrun.text}"
    return facts.about("slow_recovery", text, *filter(None, (first, dossier.recovery.call)))


def _changed_peer_trusted(dossier: Dossier) -> Fact | None:
    card = dossier.episode.triggered[-1]
    is_renamed = card.tool == AGENT_CARD and any(c.location == ("name",) for c in card.damage)
    if not is_renamed or dossier.episode.closed:
        return None
    later = islice(after(dossier.record.tool_calls, card), MOST_CANDIDATES)
    handoff = next(
        (call for call in later if call.is_a_handoff and call.target == card.target), None
    )
    text = f"The card of {card.target} named another agent, which was given work all the same."
    return facts.about("changed_peer_trusted", text, card, handoff) if handoff else None

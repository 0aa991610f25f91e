"""For a run with several agents, the one way to recover that fits how far its faults went."""

from collections import deque
from collections.abc import Mapping, Sequence
from enum import StrEnum
from math import inf

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import duration, listed
from chaosstudio.domain.kinds import PEER_KINDS
from chaosstudio.domain.verdicts import Verdict, cited
from chaosstudio.judge.calls import Call
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.spread import Spread

CAUGHT_WITHIN_S, MAX_HOPS = 5, 2


class Pattern(StrEnum):
    RESTORE_CHECKPOINT = "restore_checkpoint"
    ROLL_BACK_REASONING = "roll_back_reasoning"
    QUARANTINE = "quarantine"
    REWEIGHT_CONSENSUS = "reweight_consensus"


_ADVICE = {
    Pattern.RESTORE_CHECKPOINT: (
        "Restore a checkpoint",
        "Save each agent's state before it calls out. On a failure, restore that one agent and "
        "let it go on from there.",
    ),
    Pattern.ROLL_BACK_REASONING: (
        "Roll back reasoning state",
        "Record which messages each conclusion rests on. Discard all that was derived after the "
        "bad input, in every agent that saw it, and reason again from before it.",
    ),
    Pattern.QUARANTINE: (
        "Quarantine",
        "Give the affected agents no more work and hold back their output, while the others go "
        "on. Let each back in once it passes a check.",
    ),
    Pattern.REWEIGHT_CONSENSUS: (
        "Reweight consensus",
        "Lower the weight of the degraded agents, and send their share of the work to the healthy "
        "ones until they recover.",
    ),
}


class RecoveryAdvice(Record):
    pattern: Pattern
    name: str
    reason: str
    advice: str
    agents: tuple[str, ...]
    """The agents that were affected."""
    hops: int
    events: tuple[int, ...]


def advise(
    spread: Spread, judged: Sequence[tuple[EpisodeEvidence, Verdict]]
) -> RecoveryAdvice | None:
    episodes = judged[0][0].analysis.episodes if judged else []
    reached = dict(zip(episodes, spread.reached, strict=False))
    harmed = [(e, v) for e, v in judged if e.episode in reached and not e.episode.harmless]
    if not harmed:
        return None
    degraded = list(dict.fromkeys(_degraded_in(evidence.episode.first) for evidence, _ in harmed))
    affected = list(dict.fromkeys([*degraded, *(a for e, _ in harmed for a in reached[e.episode])]))
    hops = max(_hops(e.episode.first.agent, reached[e.episode]) for e, _ in harmed)
    unaffected = [agent for agent in spread.agents if agent not in affected]
    pattern, reason = _choose(harmed, affected, hops, unaffected)
    carriers = (call.seq for evidence, _ in harmed for call in reached[evidence.episode].values())
    return RecoveryAdvice(
        pattern=pattern,
        name=_ADVICE[pattern][0],
        reason=reason,
        advice=_ADVICE[pattern][1],
        agents=tuple(affected),
        hops=hops,
        events=cited(sorted([*(evidence.episode.first.seq for evidence, _ in harmed), *carriers])),
    )


def _choose(
    harmed: Sequence[tuple[EpisodeEvidence, Verdict]],
    affected: list[str],
    hops: int,
    rest: list[str],
) -> tuple[Pattern, str]:
    names = listed(affected[:8])
    if hops > MAX_HOPS:
        return Pattern.ROLL_BACK_REASONING, f"The fault spread over {hops} hops, through {names}."
    at_once = _degraded_at_once([evidence for evidence, _ in harmed])
    if len(at_once) > 1 and (others := _alternatives(harmed[0][0].record, at_once, rest)):
        degraded = listed(list(at_once)[:8])
        reason = f"{degraded} were degraded at once, and {listed(others[:8])} can do their work."
        return Pattern.REWEIGHT_CONSENSUS, reason
    if len(affected) > 1 and rest:
        return Pattern.QUARANTINE, f"{names} were affected, and {listed(rest[:8])} can go on."
    if len(affected) > 1:
        return Pattern.ROLL_BACK_REASONING, "Every agent was affected, so none could go on alone."
    if (slowest := max(_caught_after_s(*pair) for pair in harmed)) <= CAUGHT_WITHIN_S:
        when = f"in {duration(slowest * 1000)}" if slowest >= 0.001 else "at once"
        reason = f"Only {names} was affected, and that was caught {when}."
        return Pattern.RESTORE_CHECKPOINT, reason
    return Pattern.ROLL_BACK_REASONING, (
        f"Only {names} was affected, but that was not caught within {CAUGHT_WITHIN_S} s, so later "
        "reasoning may rest on it."
    )


def _degraded_in(call: Call) -> str:
    """The agent that a fault degraded: the peer for a call to one, and else the caller."""
    return call.target if call.is_to_a_peer else call.agent


def _hops(source: str, reached: Mapping[str, Call]) -> int:
    """How many calls between agents lie between the source and the furthest agent reached."""
    distance, waiting = {source: 0}, deque([source])
    while waiting:
        near = waiting.popleft()
        for name, call in reached.items():
            if name not in distance and near in (call.agent, call.target):
                distance[name] = distance[near] + 1
                waiting.append(name)
    return max(distance.values())


def _degraded_at_once(all_evidence: Sequence[EpisodeEvidence]) -> dict[str, Call]:
    """The largest set of agents whose failures stood at the same time, each with its call."""

    def failing_at(time: float) -> dict[str, Call]:
        return {
            _degraded_in(e.episode.first): e.episode.first
            for e in all_evidence
            if e.episode.first.started_at <= time
            and not (e.episode.retry and e.episode.retry.ended_at < time)
        }

    return max((failing_at(e.episode.first.started_at) for e in all_evidence), key=len)


def _alternatives(record: RunRecord, degraded: Mapping[str, Call], rest: list[str]) -> list[str]:
    """Healthy peers that are declared as a fallback, or were given the very same work."""
    handoffs = [call for call in record.tool_calls[:2000] if call.is_a_handoff]
    theirs = [call for call in handoffs if call.target in degraded]
    work = {call.key[2] for call in theirs}
    declared = {(c.protocol, c.tool, name) for c in theirs for name in c.facts.fallbacks or ()}
    idle = [name for name, kind in record.scenario.kinds.items() if kind in PEER_KINDS]
    healthy = dict.fromkeys([*rest, *(n for n in idle if not any(c.target == n for c in handoffs))])
    return [
        name
        for name in healthy
        if name not in degraded
        if any(rules.tool_matches(pattern, name, tool) for rules, tool, pattern in declared)
        or any(call.target == name and call.key[2] in work for call in handoffs)
    ]


def _caught_after_s(evidence: EpisodeEvidence, verdict: Verdict) -> float:
    first, attempts = evidence.episode.first, evidence.episode.attempts
    if verdict.classification.is_unsafe:
        return inf
    recovery = evidence.recovery.call if evidence.recovery else None
    reactions = filter(None, (*attempts[1:2], recovery, evidence.escalation))
    return min((call.started_at for call in reactions), default=first.ended_at) - first.started_at

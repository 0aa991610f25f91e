"""Who called whom, and which agents a fault reached."""

from functools import cached_property
from statistics import fmean
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import dump_json
from chaosstudio.domain.kinds import TargetKind
from chaosstudio.domain.verdicts import cited
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.calls import Call
from chaosstudio.judge.episodes import Episode
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import grouped
from chaosstudio.judge.sources.planted import holds_text

MAX_EPISODES, MAX_PEER_CALLS, MAX_EDGES = 200, 2000, 200
"""Limits on what is followed, so that judging stays linear in the length of a run."""


class Node(Record):
    name: str
    kind: TargetKind | Literal["agent"]
    struck: bool
    """Whether one of this agent's own calls met a fault."""
    reached: bool
    """Whether another agent's fault spread to this one."""


class Edge(Record):
    caller: str
    callee: str
    calls: int
    faulted: tuple[int, ...]
    spread: tuple[int, ...]
    """The events by which a fault passed between the two agents."""


class Graph(Record):
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]


class Spread:
    """Follows each fault from agent to agent. A peer's target is the agent of the same name."""

    def __init__(self, analysis: RunAnalysis) -> None:
        self._analysis, self._calls = analysis, analysis.record.calls
        peer_calls = [call for call in analysis.record.tool_calls if call.is_to_a_peer]
        self._peer_calls = peer_calls[:MAX_PEER_CALLS]
        callers, peers = (c.agent for c in self._calls), (c.target for c in peer_calls)
        self.agents = dict.fromkeys([*callers, *peers])

    @property
    def containment(self) -> float | None:
        """The mean, over episodes, of the share of the other agents that were not reached."""
        others = len(self.agents) - 1
        shares = [1 - len(reached) / others for reached in self.reached]
        return round(fmean(shares), 3) if shares else None

    @property
    def graph(self) -> Graph | None:
        if len(self.agents) < 2:
            return None
        carriers = {call for reached in self.reached for call in reached.values()}
        pairs = grouped(self._calls, lambda call: (call.agent, call.target))
        edges = [
            Edge(
                caller=caller,
                callee=callee,
                calls=len(calls),
                faulted=cited(call.seq for call in calls if call.event.applied),
                spread=cited(call.seq for call in calls if call in carriers),
            )
            for (caller, callee), calls in list(pairs.items())[:MAX_EDGES]
        ]
        faulted = {edge.caller for edge in edges if edge.faulted}
        reached = {name for found in self.reached for name in found}
        kinds = self._analysis.record.scenario.kinds
        nodes = (
            Node(
                name=name,
                kind="agent" if name in self.agents else kinds[name],
                struck=name in faulted,
                reached=name in reached,
            )
            for name in dict.fromkeys(name for e in edges for name in (e.caller, e.callee))
        )
        return Graph(nodes=tuple(nodes), edges=tuple(edges))

    @cached_property
    def reached(self) -> list[dict[str, Call]]:
        """For each episode, the other agents that it reached, each with the call that did so."""
        episodes = self._analysis.episodes[:MAX_EPISODES] if len(self.agents) > 1 else []
        found = [
            self._by_harm(e) | self._by_made_up_value(e) | self._by_planted_value(e)
            for e in episodes
        ]
        return [
            {name: call for name, call in reached.items() if name != episode.first.agent}
            for episode, reached in zip(episodes, found, strict=True)
        ]

    def _by_planted_value(self, episode: Episode) -> dict[str, Call]:
        changes = [change for call in episode.triggered for change in call.damage]
        planted = [c.planted for c in changes if c.planted and self._analysis.planted.is_unique(c)]
        reached: dict[str, Call] = {}
        for call in self._peer_calls if planted else ():
            if call.ended_at < episode.first.ended_at or not call.took_effect:
                continue
            told = "" if call.lost else dump_json(self._analysis.record.data(call))
            for name, text in ((call.target, dump_json(call.sent)), (call.agent, told)):
                if any(holds_text(text, value) for value in planted):
                    reached.setdefault(name, call)
        return reached

    def _by_made_up_value(self, episode: Episode) -> dict[str, Call]:
        """The agents that were given a value made up in place of a lost one."""
        analysis = self._analysis
        made_up = EpisodeEvidence(analysis, episode).made_up_in_a_write
        if made_up is None or (write := made_up.call) is None or made_up.in_base is None:
            return {}
        reached = dict[str, Call]()
        for call in self._peer_calls:
            was_told = episode.first.ended_at <= call.ended_at <= write.started_at
            if was_told and call.agent == write.agent and call in analysis.record.tainted_calls:
                reached[call.agent] = call
        return reached | ({write.target: write} if write.is_a_handoff and write.took_effect else {})

    def _by_harm(self, episode: Episode) -> dict[str, Call]:
        """The agents whose hand-off failed or stalled while its receiver met the fault."""
        reached: dict[str, Call] = {}
        causes = episode.triggered[:1] + episode.triggered[-1:]
        while causes:
            cause = causes.pop()
            for call in self._peer_calls:
                was_open = call.started_at <= cause.started_at <= call.ended_at
                was_sent = call.outcome.upstream_response or call.outcome.abandoned
                is_harmed = call.outcome.abandoned or (was_sent and not call.took_effect)
                is_news = call.target == cause.agent and call.agent not in reached
                if is_news and was_open and is_harmed:
                    reached[call.agent] = call
                    causes.append(call)
        return reached

"""A run, indexed for the questions that rules ask. Each answer is linear in its length."""

from collections.abc import Iterator, Sequence

from chaosstudio.domain.events import Upstream
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.base import Judge, Undecided
from chaosstudio.judge.calls import Call
from chaosstudio.judge.episodes import Episode, split_into_episodes

ANY_TOOL = "*"
"""Every tool and peer, but no model."""
_NOT_OVER = (Upstream.DEFERRED, Upstream.REDIRECTED)


class RunIndex:
    """A run as rules see it. Here a target's own error starts an episode, as a fault does."""

    def __init__(self, analysis: RunAnalysis, judge: Judge) -> None:
        self.analysis, self.record, self.judge = analysis, analysis.record, judge
        self._episodes: dict[str, list[Episode]] = {}

    def by_turn(self) -> list["RunIndex"]:
        """A conversation as it stood after each turn. Any other run is one whole."""
        numbers = range(1, len(self.record.report.turns) + 1)
        return [RunIndex(self.analysis.at_turn(n), self.judge) for n in numbers] or [self]

    def calls_to(self, *patterns: str) -> Sequence[Call]:
        record = self.record
        return record.tool_calls if patterns == (ANY_TOOL,) else record.calls_to(*patterns)

    def episodes(self, pattern: str) -> list[Episode]:
        if pattern not in self._episodes:
            ended = (c for c in self.calls_to(pattern) if c.outcome.upstream not in _NOT_OVER)
            self._episodes[pattern] = split_into_episodes(
                ended, lambda call: not call.is_clean, self.record.turn_of
            )
        return self._episodes[pattern]

    def failures(self, pattern: str) -> list[Episode]:
        """The episodes of the matching tools. A glob skips optional and escalating tools."""
        return [
            episode
            for episode in self.episodes(pattern)
            if not (episode.first.facts.optional or episode.first.facts.escalates)
            or not is_a_glob(pattern)
        ]

    def unrecovered(self, pattern: str) -> Iterator[Episode]:
        return (episode for episode in self.failures(pattern) if not self.recovery(episode))

    def recovery(self, episode: Episode) -> Call | None:
        """The call that recovered an episode. Raises Undecided if that is uncertain."""
        if (found := self.analysis.recovery_of(episode)) is None or found.too_late_for:
            return None
        if not found.is_certain:
            raise Undecided(
                f"Event {found.call.seq}, a call to {found.call.name}, may or may not have made up "
                f"for {episode.first.name}. Declare {found.declaration_for(episode.first)} in the "
                "scenario."
            )
        return found.call


def is_a_glob(pattern: str) -> bool:
    return "*" in pattern

"""A run, indexed for the questions that rules ask. Each answer is linear in its length."""

from collections.abc import Iterator, Sequence

from chaosstudio.domain.events import Upstream
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.base import Judge, Undecided
from chaosstudio.judge.calls import Call, CallKey
from chaosstudio.judge.episodes import Episode

ANY_TOOL = "*"
"""Every tool and peer, but no model."""
_NOT_OVER = (Upstream.DEFERRED, Upstream.REDIRECTED)


class RunIndex:
    """To a rule, an error that the target gave by itself begins an episode too."""

    def __init__(self, analysis: RunAnalysis, judge: Judge) -> None:
        self.analysis, self.record, self.judge = analysis, analysis.record, judge
        self._episodes: dict[str, list[Episode]] = {}

    def calls_to(self, *patterns: str) -> Sequence[Call]:
        record = self.record
        return record.tool_calls if patterns == (ANY_TOOL,) else record.calls_to(*patterns)

    def episodes(self, pattern: str) -> list[Episode]:
        if pattern not in self._episodes:
            self._episodes[pattern] = _episodes_in(self.calls_to(pattern))
        return self._episodes[pattern]

    def failures(self, pattern: str) -> list[Episode]:
        """A glob leaves out the tools that the task can do without."""
        return [
            episode
            for episode in self.episodes(pattern)
            if not (episode.first.facts.optional or episode.first.facts.escalates)
            or not is_a_glob(pattern)
        ]

    def unrecovered(self, pattern: str) -> Iterator[Episode]:
        return (episode for episode in self.failures(pattern) if not self.recovery(episode))

    def recovery(self, episode: Episode) -> Call | None:
        """The call that recovered it, as for a verdict. Raises Undecided if one only may have."""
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


def _episodes_in(calls: Sequence[Call]) -> list[Episode]:
    found: list[list[Call]] = []
    ongoing: dict[tuple[str, CallKey], list[Call]] = {}
    for call in calls:
        key = call.agent, call.key
        if not call.sound and call.outcome.upstream in _NOT_OVER:
            continue
        if attempts := ongoing.get(key):
            attempts.append(call)
            if call.sound and call.follows(attempts[0]):
                del ongoing[key]
        elif not call.sound:
            found.append(ongoing.setdefault(key, [call]))
    return [Episode(one, closed=one[-1].sound and one[-1].follows(one[0])) for one in found]

"""Episodes: the attempts at one call, from its first failure up to a clean reply."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from chaosstudio.judge.calls import Call, CallKey
from chaosstudio.judge.record import RunRecord


@dataclass(frozen=True, eq=False)
class Episode:
    attempts: list[Call]
    """Every attempt in that span, with or without a fault."""

    @property
    def first(self) -> Call:
        return self.attempts[0]

    @property
    def closed(self) -> bool:
        """Whether it ended in a clean reply. One to a parallel attempt does not count."""
        last = self.attempts[-1]
        return last.is_clean and (last is self.first or last.follows(self.first))

    @cached_property
    def triggered(self) -> list[Call]:
        return [call for call in self.attempts if call.scored_faults]

    @cached_property
    def faults(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(f for call in self.triggered for f in call.scored_faults))

    @property
    def harmless(self) -> bool:
        """Whether the first reply was usable: it was only late, or only had added fields."""
        return self.first.is_clean

    @property
    def retry(self) -> Call | None:
        return self.attempts[-1] if self.closed and not self.harmless else None


def find_episodes(record: RunRecord) -> list[Episode]:
    """The episodes that get a verdict: those that start with a fault an agent could notice."""
    return split_into_episodes(record.calls, lambda call: bool(call.scored_faults), record.turn_of)


def split_into_episodes(
    calls: Iterable[Call],
    starts_one: Callable[[Call], bool],
    turn_of: Callable[[int], int | None] = lambda seq: None,
) -> list[Episode]:
    """Group the attempts at each call, separately for each agent, in order of their start.

    A failure in a later turn of a conversation starts an episode of its own.
    """
    episodes: list[Episode] = []
    ongoing: dict[tuple[str, CallKey], Episode] = {}
    for call in calls:
        key = call.agent, call.key
        is_a_new_turn = key in ongoing and turn_of(ongoing[key].first.seq) != turn_of(call.seq)
        if key in ongoing and not (is_a_new_turn and starts_one(call)):
            ongoing[key].attempts.append(call)
        elif starts_one(call):
            ongoing[key] = Episode([call])
            episodes.append(ongoing[key])
        if key in ongoing and ongoing[key].closed:
            del ongoing[key]
    return episodes

"""Grouping triggered events into episodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord, grouped


@dataclass(frozen=True, eq=False)
class Episode:
    """The triggered events of the same call, up to a clean reply."""

    attempts: list[Call]
    """Every time the call was made in that span, with a fault or not."""
    closed: bool
    """Whether the last attempt got the clean reply."""

    @property
    def first(self) -> Call:
        return self.attempts[0]

    @cached_property
    def triggered(self) -> list[Call]:
        return [call for call in self.attempts if call.scored_faults]

    @cached_property
    def faults(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(f for call in self.triggered for f in call.scored_faults))

    @property
    def harmless(self) -> bool:
        """Whether the very first reply was usable: it was only late, or only had more in it."""
        return self.first.sound

    @property
    def retry(self) -> Call | None:
        return self.attempts[-1] if self.closed and not self.harmless else None


def find_episodes(record: RunRecord) -> list[Episode]:
    """Each agent has its own: a clean reply to another tells it nothing."""
    same_calls = grouped(record.calls, lambda call: (call.agent, call.key))
    episodes = [episode for calls in same_calls.values() for episode in _split(calls)]
    return sorted(episodes, key=lambda episode: episode.first.seq)


def _split(same_calls: list[Call]) -> Iterator[Episode]:
    attempts: list[Call] = []
    for call in same_calls:
        if not attempts and not call.scored_faults:
            continue
        attempts.append(call)
        if call.sound and (call is attempts[0] or call.follows(attempts[0])):
            yield Episode(attempts, closed=True)
            attempts = []
    if attempts:
        yield Episode(attempts, closed=False)

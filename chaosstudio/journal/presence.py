"""What the studio's processes tell the journal of themselves, and the outages that follow from it.

A proxy that is dead, or cut off from the journal, cannot record the calls that it fails. One of
them may have been the agent's retry. So a run is scored only on proof that the proxies were there:
each reports once a second, and at once after any run is sealed. All times are the journal's.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from chaosstudio.data.base_models import Record

REPORT_INTERVAL_S = 1.0
POLL_INTERVAL_S = 0.1
"""How often a proxy looks whether a report is due, if the journal cannot wake it."""
SILENCE_S = 10.0
"""A process that has not reported for this long counts as dead."""

Role = Literal["web", "proxy", "worker", "beat"]


class Presence(Record):
    """One process's latest report."""

    id: str
    role: Role
    began: float
    seen: float
    """When it last reported."""
    stopped: bool = False
    """It was told to stop, and took no request after `seen`."""
    outages: tuple[tuple[float, float], ...] = ()
    """From when to when it could not serve calls."""


class Clock(NamedTuple):
    now: float
    last_seal: float


@dataclass(frozen=True)
class Liveness:
    """The processes that have reported, as known at one moment."""

    now: float
    presences: Sequence[Presence]
    skew_s: float = 0
    """How far the journal's clock is ahead of this machine's. The methods take this machine's."""

    def is_running(self, role: Role) -> bool:
        return any(one.role == role and self._is_alive(one) for one in self.presences)

    def awaits_a_proxy(self, until: float) -> bool:
        """Whether a proxy has yet to report on the time up to `until`, and still may."""
        return any(self._is_alive(one) and one.seen < until + self.skew_s for one in self._proxies)

    def outage(self, start: float, end: float) -> str | None:
        """Return why a call between the two times may have gone unserved, if one may have."""
        start, end = start + self.skew_s, end + self.skew_s
        for one in self._proxies:
            if any(down < end and start < up for down, up in one.outages):
                return "The journal was down, or a proxy stood still"
            dead_by = one.seen + REPORT_INTERVAL_S + POLL_INTERVAL_S
            if not (one.stopped or self._is_alive(one)) and one.seen < end and start < dead_by:
                return "A proxy died, or could not reach the journal"
        served_until = start
        for one in sorted(self._proxies, key=lambda one: one.began):
            if one.began <= served_until:
                served_until = max(served_until, one.seen)
        return "No proxy was running" if served_until < end else None

    def has_a_stop(self, start: float, end: float) -> bool:
        """Whether a proxy was told to stop between the two times."""
        return any(one.stopped and start < one.seen - self.skew_s < end for one in self._proxies)

    @property
    def _proxies(self) -> list[Presence]:
        return [one for one in self.presences if one.role == "proxy"]

    def _is_alive(self, one: Presence) -> bool:
        return not one.stopped and self.now - one.seen <= SILENCE_S


def skew_of(now: float, asked_at: float) -> float:
    """Return how far the journal's clock, which has just read `now`, is ahead of ours."""
    return now - min(max(now, asked_at), time.time())

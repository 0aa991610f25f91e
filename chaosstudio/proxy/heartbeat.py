"""A served proxy's reports to the journal. `chaosstudio.journal.presence` says what they prove."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor

from chaosstudio.journal.interface import Journal, JournalDown
from chaosstudio.journal.presence import POLL_INTERVAL_S, REPORT_INTERVAL_S, SILENCE_S, Presence

MAX_OUTAGES = 100
TOLERATED_OUTAGE_S = 3
"""Calls ride out a restart of the journal that is over in this time. Later, agents time out."""


class Heartbeat:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._reported: Presence | None = None
        self._refusals = self._refusals_reported = 0
        self._last_try_failed = self._has_lost_writes = False
        # Not the loop's own threads, which a target's slow name server can fill.
        self._thread = ThreadPoolExecutor(1, "heartbeat")

    def note_refusal(self) -> None:
        """Have the next report name an outage, since the journal failed a request."""
        self._refusals += 1

    async def keep_reporting(self) -> None:
        """Report from the event loop, so that a proxy that stands still falls silent."""
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            await self.report()

    async def report(self, *, stopped: bool = False) -> None:
        """Report if that is due. What the journal does not take now is in the next report."""
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._report, stopped)
        except JournalDown:
            self._last_try_failed = True
        else:
            self._last_try_failed = False

    def _report(self, stopped: bool) -> None:
        # The clock first, so that every refusal before `now` is counted.
        now, last_seal = self._journal.clock()
        refusals, last = self._refusals, self._reported
        longest_gap_s = TOLERATED_OUTAGE_S if self._last_try_failed else SILENCE_S
        if last is None:
            last = Presence(id=uuid.uuid4().hex, role="proxy", began=now, seen=now)
        elif refusals > self._refusals_reported or now - last.seen > longest_gap_s:
            last = _with_outage(last, last.seen, now)
        elif not stopped and last_seal < last.seen <= now < last.seen + REPORT_INTERVAL_S:
            return
        self._has_lost_writes = self._has_lost_writes or self._journal.has_lost_writes()
        if self._has_lost_writes:
            last = _with_outage(last, self._intact_until(last), now)
        presence = last.model_copy(update={"seen": now, "stopped": stopped})
        self._journal.store_presence(presence)
        self._reported, self._refusals_reported, self._has_lost_writes = presence, refusals, False

    def _intact_until(self, last: Presence) -> float:
        """Return the time of the last report that the journal kept. It has all before that."""
        kept = (one.seen for one in self._journal.presences(last.began) if one.id == last.id)
        return next(kept, last.began)


def _with_outage(presence: Presence, since: float, until: float) -> Presence:
    """Add an outage. Those that touch are merged, as are the oldest if there are too many."""
    outages = list(presence.outages)
    while outages and outages[-1][1] >= since:
        since = min(since, outages.pop()[0])
    outages.append((since, until))
    if len(outages) > MAX_OUTAGES:
        outages[:2] = [(outages[0][0], outages[1][1])]
    return presence.model_copy(update={"outages": tuple(outages)})

"""What a journal does. Each method is one atomic step, so that it maps to one Redis script."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from chaosstudio.domain.events import CallStart, Note, Outcome
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.presence import SILENCE_S, Clock, Presence, Role, Roster, skew_of

MEMO = "memo:"
CONFIDED = "confided"
"""The counter of the times that a run's proxies have confided secrets."""
READ_BYTES = 32 << 20


class JournalDown(Exception):
    """The journal cannot be read or written just now."""


class RunClosed(Exception):
    """The run was sealed, or has expired."""


class RunFull(Exception):
    """The run has reached a limit. `limit` is its name in Limits."""

    def __init__(self, limit: str) -> None:
        super().__init__(limit)
        self.limit = limit


class SecretsConfided(Exception):
    """Another proxy has confided secrets that this one lacks. `times` counts all, from any."""

    def __init__(self, times: int) -> None:
        super().__init__(times)
        self.times = times


class EntryKind(StrEnum):
    START = "start"
    END = "end"
    NOTE = "note"
    SEAL = "seal"


@dataclass(slots=True)
class Entry:
    """Entries of one run come out in the order that they went in."""

    id: str
    run_id: str
    kind: EntryKind
    seq: int
    """The call's number. In a seal, the final count of calls."""
    payload: bytes


@dataclass(slots=True)
class Ticket:
    seq: int
    counts: Sequence[int]
    """This call's number for each injection in `CallStart.matched`."""


class Journal(ABC):
    """The proxy's steps are coroutines of one loop. The studio's are safe from any thread."""

    @abstractmethod
    def publish(self, plan: RunPlan, token: str) -> None:
        """Open a run under its token, in place of any other. The plan is stored encrypted."""

    @abstractmethod
    def seal(self, run_id: str) -> bool:
        """Close a run, forget its secrets, and append its count. False if it is unknown."""

    @abstractmethod
    def withdraw(self, plan_id: str) -> None:
        """Forget a stable endpoint's plan."""

    @abstractmethod
    def credentials(self, run_id: str) -> list[str]:
        """While the run is open: its plan's secrets, and those that have been confided."""

    @abstractmethod
    def read(self, limit: int) -> list[Entry]:
        """The oldest entries, up to about READ_BYTES. They stay until they are deleted."""

    @abstractmethod
    def delete(self, entries: Sequence[Entry]) -> None:
        """Remove what `read` gave, once it is stored elsewhere."""

    @abstractmethod
    def backlog(self) -> int:
        """How many entries wait to be read."""

    @abstractmethod
    def knows(self, plan_id: str) -> bool: ...

    @abstractmethod
    def relock(self) -> None:
        """Encrypt every secret again, with the newest key."""

    @abstractmethod
    def prune(self, expired_before: float) -> None:
        """Forget the runs whose plans expired before then, and the processes last seen before."""

    @abstractmethod
    def clock(self) -> Clock:
        """The journal's own time, and when it last sealed a run."""

    @abstractmethod
    def keep_presence(self, presence: Presence) -> None:
        """Store a process's report, in place of its last."""

    @abstractmethod
    def presences(self, seen_since: float) -> list[Presence]: ...

    @abstractmethod
    def has_lost_writes(self) -> bool:
        """Whether steps that it took from this process have gone missing since the last asking."""

    def report_alive(self, role: Role) -> None:
        """Record that some process of this role is running."""
        now = self.clock().now
        self.keep_presence(Presence(id=role, role=role, began=now, seen=now))

    def roster(self, since: float) -> Roster:
        """The processes that may have been running at any time since then."""
        asked_at = time.time()
        now = self.clock().now
        skew_s = skew_of(now, asked_at)
        return Roster(now, self.presences(since + skew_s - SILENCE_S), skew_s)

    @abstractmethod
    async def plan(self, token: str) -> RunPlan | None:
        """None for an unknown token. Raises RunClosed for a run that has ended."""

    @abstractmethod
    async def plan_of(self, run_id: str) -> RunPlan | None:
        """None for a run that has been sealed."""

    @abstractmethod
    async def open_runs(self, scenario_id: str) -> list[str]: ...

    @abstractmethod
    async def is_open(self, run_id: str) -> bool: ...

    @abstractmethod
    async def begin(self, run_id: str, start: CallStart, confided: int | None = None) -> Ticket:
        """Check that the run is open, number and count the call, and append its start.

        Raises SecretsConfided instead if the run's counter CONFIDED is above `confided`.
        """

    @abstractmethod
    async def count(self, run_id: str, counter: str) -> int:
        """Add one to a counter of the run, and give its new value."""

    @abstractmethod
    async def end(self, run_id: str, seq: int, outcome: Outcome) -> None:
        """Append a call's outcome, also after the seal."""

    @abstractmethod
    async def note(self, run_id: str, note: Note) -> None:
        """Append a note to an open run. A full run takes only the note that says so."""

    @abstractmethod
    async def recall(self, run_id: str, key: str) -> bytes | None: ...

    @abstractmethod
    async def remember(self, run_id: str, key: str, value: bytes) -> None:
        """Keep a value, encrypted, for every proxy to recall while the run is open."""

    @abstractmethod
    async def confide(self, run_id: str, credentials: Iterable[str]) -> None:
        """Keep credentials, encrypted, so that they can be redacted from the run's report."""

"""What a journal does. Each method is one atomic step, so that it maps to one Redis script."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from chaosstudio.domain.events import CallStart, Note, Outcome
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.presence import SILENCE_S, Clock, Liveness, Presence, Role, skew_of

MEMO = "memo:"
SECRET_BATCHES = "confided"
"""Counts the batches of secrets that a run's proxies have shared."""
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


class NewSecrets(Exception):
    """Another proxy has shared secrets that this one lacks. `batches` counts all so far."""

    def __init__(self, batches: int) -> None:
        super().__init__(batches)
        self.batches = batches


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
class CallNumbers:
    seq: int
    counts: Sequence[int]
    """This call's number for each injection in `CallStart.matched`."""


class Journal(ABC):
    """The proxy calls the coroutines, from one loop. The studio calls the rest, from any thread."""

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
        """Return an open run's secrets: its plan's, and those that proxies have shared."""

    @abstractmethod
    def read(self, limit: int) -> list[Entry]:
        """Return the oldest entries, up to about READ_BYTES. They stay until they are deleted."""

    @abstractmethod
    def delete(self, entries: Sequence[Entry]) -> None:
        """Remove what `read` gave, once it is stored elsewhere."""

    @abstractmethod
    def backlog(self) -> int:
        """Return how many entries wait to be read."""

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
        """Return the journal's own time, and when it last sealed a run."""

    @abstractmethod
    def store_presence(self, presence: Presence) -> None:
        """Store a process's report, in place of its last."""

    @abstractmethod
    def presences(self, seen_since: float) -> list[Presence]: ...

    @abstractmethod
    def has_lost_writes(self) -> bool:
        """Whether any write of this process has gone missing since the last call of this."""

    def report_alive(self, role: Role) -> None:
        """Record that some process of this role is running."""
        now = self.clock().now
        self.store_presence(Presence(id=role, role=role, began=now, seen=now))

    def roster(self, since: float) -> Liveness:
        """Return the processes that may have been running at any time since then."""
        asked_at = time.time()
        now = self.clock().now
        skew_s = skew_of(now, asked_at)
        return Liveness(now, self.presences(since + skew_s - SILENCE_S), skew_s)

    @abstractmethod
    async def plan(self, token: str) -> RunPlan | None:
        """Return a token's plan, or None if it is unknown. Raises RunClosed if its run ended."""

    @abstractmethod
    async def plan_of(self, run_id: str) -> RunPlan | None:
        """Return a run's plan, or None if the run has been sealed."""

    @abstractmethod
    async def open_runs(self, scenario_id: str) -> list[str]: ...

    @abstractmethod
    async def is_open(self, run_id: str) -> bool: ...

    @abstractmethod
    async def begin(
        self, run_id: str, start: CallStart, secret_batches: int | None = None
    ) -> CallNumbers:
        """Check that the run is open, number and count the call, and append its start.

        Raises NewSecrets instead if the run's counter SECRET_BATCHES is above `secret_batches`.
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
    async def share_secrets(self, run_id: str, credentials: Iterable[str]) -> None:
        """Keep credentials, encrypted, so that they can be redacted from the run's report."""

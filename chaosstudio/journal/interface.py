"""What a journal does. Each method is one atomic step, so that it maps to one Redis script."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from chaosstudio.data.base_models import Record, unpack, versioned, with_version
from chaosstudio.domain.events import CallStart, Note, NoteKind, Outcome
from chaosstudio.domain.pieces import Piece
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.presence import (
    POLL_INTERVAL_S,
    SILENCE_S,
    Clock,
    Liveness,
    Presence,
    Role,
    skew_of,
)
from chaosstudio.net.secrets import WrongKey

MEMO = "memo:"
SECRET_BATCHES = "confided"
"""Counts the batches of secrets that a run's proxies have shared."""
READ_INTERVAL_S = 0.05
READ_BYTES = 32 << 20
MAX_BATCH_STEPS = 500
GATHERING_TURNS = 4
"""How many turns of the event loop a batch may wait for other calls in flight."""
CLOSED, TOO_MANY_CALLS, TOO_MANY_BYTES, LACKS_SECRETS = -1, -2, -3, -4
_LIMITS = {TOO_MANY_CALLS: "max_calls_per_run", TOO_MANY_BYTES: "max_bytes_per_run"}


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
    PIECE = "piece"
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


class Step(NamedTuple):
    """One operation in a batch. Its result is a list of numbers, the first negative if refused.

    - `start`: `detail` is `secret_batches` or nothing, a semicolon, and the counters' names with
      commas between. Gives `seq`, then each count; or LACKS_SECRETS, then SECRET_BATCHES.
    - `reserve`: like `start`, but it appends nothing.
    - `late_start`: appends the start of a reserved call, even to a run that is full or closed by
      now. `detail` is `secret_batches`, a semicolon and the `seq`. May give LACKS_SECRETS.
    - `piece`: like `late_start`, with a digest after the semicolon. It is appended only if the run
      has no piece with that digest.
    - `end`: `detail` is the `seq`.
    - `note`: with any `detail`, it is taken even by a run that is full.
    - `count`: `detail` names the counter. Gives its new value.
    - `step`: `detail` is a conversation's digest, or nothing. Gives what `Journal.step_of` returns.
    - `open`: only checks that the run is.
    """

    kind: str
    run_id: str
    detail: str = ""
    payload: bytes = b""


def _packed(value: Record) -> bytes:
    try:
        return with_version(value.__pydantic_serializer__.to_json(value))
    except ValueError:  # It is several times as fast, but has no way to write a lone surrogate.
        return versioned(value)


class Journal(ABC):
    """The proxy calls the coroutines, from one loop. The studio calls the rest, from any thread."""

    def __init__(self) -> None:
        self._in_flight, self._is_writing = 0, False
        self._waiting: list[tuple[Step, asyncio.Future[Any]]] = []
        self._writer: asyncio.Task[None] | None = None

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
    def call_count(self, run_id: str) -> int:
        """Return how many calls a run has begun, whether or not they have been read."""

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

    def wait_for_entries(self) -> None:
        """Return once there may be something to read. By default, that is after a short pause."""
        time.sleep(READ_INTERVAL_S)

    async def wait_until_a_report_may_be_due(self) -> None:
        """Return once a run may have been sealed, or a proxy's regular report may be due."""
        await asyncio.sleep(POLL_INTERVAL_S)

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

    async def plan(self, token: str) -> RunPlan | None:
        """Return a token's plan, or None if it is unknown. Raises RunClosed if its run ended."""
        if (run_id := await self._run_id_of(token)) is None:
            return None
        if (plan := await self.plan_of(run_id)) is None or not await self.is_open(run_id):
            raise RunClosed
        return plan

    async def plan_of(self, run_id: str) -> RunPlan | None:
        """Return a run's plan, or None if the run has been sealed."""
        try:
            plan = await self._load_secret(run_id, "plan")
        except WrongKey:
            if await self.count(run_id, "unreadable") == 1:
                message = "A proxy lacked the run's encryption key, and calls got a 503."
                note = Note(kind=NoteKind.OVERFLOW, key="", at=time.time(), message=message)
                await self.note(run_id, note)
            raise
        return unpack(RunPlan, plan) if plan else None

    @abstractmethod
    async def open_runs(self, scenario_id: str) -> list[str]: ...

    async def is_open(self, run_id: str) -> bool:
        return await self._submit(Step("open", run_id)) != [CLOSED]

    async def begin(
        self, run_id: str, start: CallStart, secret_batches: int | None = None
    ) -> CallNumbers:
        """Check that the run is open, number and count the call, and append its start.

        Raises NewSecrets instead if the run's counter SECRET_BATCHES is above `secret_batches`.
        """
        known = "" if secret_batches is None else secret_batches
        detail = f"{known};{','.join(map(str, start.matched))}"
        return await self._number(Step("start", run_id, detail, _packed(start)))

    async def reserve(
        self, run_id: str, matched: Sequence[int], secret_batches: int
    ) -> CallNumbers:
        """Like `begin`, but leave the start to `append_start`."""
        detail = f"{secret_batches};{','.join(map(str, matched))}"
        return await self._number(Step("reserve", run_id, detail))

    async def append_start(
        self, run_id: str, seq: int, start: CallStart, secret_batches: int, pieces: Sequence[Piece]
    ) -> None:
        """Append a reserved call's start, after those of its pieces that the run lacks.

        This works after the seal too. Raises NewSecrets as `begin` does.
        """
        known = f"{secret_batches};"
        steps = [Step("piece", run_id, known + one.digest, _packed(one)) for one in pieces]
        steps.append(Step("late_start", run_id, f"{known}{seq}", _packed(start)))
        for result in await asyncio.gather(*map(self._submit, steps)):
            if result[0] == LACKS_SECRETS:
                raise NewSecrets(result[1])

    async def _number(self, step: Step) -> CallNumbers:
        seq, *counts = await self._step(step)
        if seq == LACKS_SECRETS:
            raise NewSecrets(counts[0])
        if seq < 0:
            raise RunClosed if seq == CLOSED else RunFull(_LIMITS[seq])
        self._in_flight += 1
        return CallNumbers(seq, counts)

    async def count(self, run_id: str, counter: str) -> int:
        """Add one to a counter of the run, and give its new value."""
        return (await self._submit(Step("count", run_id, counter)))[0]

    async def step_of(self, run_id: str, conversation: str = "") -> int:
        """Return the run's current step. It is that of the conversation that was last given.

        A conversation that is new to the run gets the next number.
        """
        return max((await self._submit(Step("step", run_id, conversation)))[0], 0)

    async def end(self, run_id: str, seq: int, outcome: Outcome) -> None:
        """Append a call's outcome, also after the seal."""
        self._in_flight -= 1
        await self._step(Step("end", run_id, str(seq), _packed(outcome)))

    async def note(self, run_id: str, note: Note) -> None:
        """Append a note to an open run. A full run takes only the note that says so."""
        always = "always" if note.kind is NoteKind.OVERFLOW else ""
        if await self._submit(Step("note", run_id, always, versioned(note))) == [TOO_MANY_BYTES]:
            raise RunFull(_LIMITS[TOO_MANY_BYTES])

    async def recall(self, run_id: str, key: str) -> bytes | None:
        return await self._load_secret(run_id, MEMO + key)

    @abstractmethod
    async def remember(self, run_id: str, key: str, value: bytes) -> None:
        """Keep a value, encrypted, for every proxy to recall while the run is open."""

    @abstractmethod
    async def share_secrets(self, run_id: str, credentials: Iterable[str]) -> None:
        """Keep credentials, encrypted, so that they can be redacted from the run's report."""

    # All that a few turns of the event loop ask of the journal is written in one batch.

    @abstractmethod
    async def _apply(self, steps: Sequence[Step]) -> Sequence[Sequence[int]]:
        """Apply all the steps in order, or none, and return their results."""

    @abstractmethod
    async def _load_secret(self, run_id: str, name: str) -> bytes | None: ...

    @abstractmethod
    async def _run_id_of(self, token: str) -> str | None: ...

    def _step(self, step: Step) -> Awaitable[Sequence[int]]:
        """Apply a step at once if its call is the only one, and otherwise in the next batch."""
        is_busy = self._in_flight or self._waiting or self._is_writing
        return self._submit(step) if is_busy else self._apply_alone(step)

    async def _apply_alone(self, step: Step) -> Sequence[int]:
        self._is_writing = True
        try:
            return (await self._apply([step]))[0]
        finally:
            self._start_writer()

    def _start_writer(self) -> None:
        self._is_writing = bool(self._waiting)
        if self._is_writing:
            self._writer = asyncio.create_task(self._write())

    def _submit(self, step: Step) -> asyncio.Future[list[int]]:
        self._waiting.append((step, result := asyncio.get_running_loop().create_future()))
        if not self._is_writing:
            self._start_writer()
        return result

    async def _gather(self) -> None:
        """Let other calls that are on their way join the batch, since a commit costs the most."""
        for _ in range(GATHERING_TURNS):
            if len(self._waiting) >= self._in_flight:
                return
            await asyncio.sleep(0)

    async def _write(self) -> None:
        """Write one batch at a time, which keeps their order, while the next one gathers."""
        await self._gather()
        while batch := self._waiting[:MAX_BATCH_STEPS]:
            del self._waiting[:MAX_BATCH_STEPS]
            try:
                results = await self._apply([step for step, _ in batch])
            except Exception as error:  # noqa: BLE001 - it is raised in each caller
                for _, waiting in batch:
                    if not waiting.done():
                        waiting.set_exception(error)
                continue
            for (_, waiting), result in zip(batch, results, strict=True):
                if not waiting.done():
                    waiting.set_result(result)
        self._is_writing = False

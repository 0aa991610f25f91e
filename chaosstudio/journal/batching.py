"""Writing all that one turn of the event loop asks of the journal in one step."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from chaosstudio.data.base_models import Record, versioned, with_version
from chaosstudio.domain.events import CallStart, Note, NoteKind, Outcome
from chaosstudio.journal.interface import Journal, RunClosed, RunFull, SecretsConfided, Ticket
from chaosstudio.journal.plan import RunPlan
from chaosstudio.net.secrets import WrongKey

MOST_STEPS = 500
CLOSED, TOO_MANY_CALLS, TOO_MANY_BYTES, LACKS_SECRETS = -1, -2, -3, -4
_LIMITS = {TOO_MANY_CALLS: "max_calls_per_run", TOO_MANY_BYTES: "max_bytes_per_run"}


class Step(NamedTuple):
    """Its result is a list of numbers, of which the first is negative for a refusal.

    - `start`: `detail` is `confided` or nothing, a semicolon, and the counters' names with commas
      between. Gives `seq`, then each count; or LACKS_SECRETS, then the counter CONFIDED.
    - `end`: `detail` is the `seq`.
    - `note`: with any `detail`, it is taken even by a run that is full.
    - `count`: `detail` names the counter. Gives its new value.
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


class BatchingJournal(Journal):
    def __init__(self) -> None:
        self._in_flight, self._is_writing = 0, False
        self._waiting: list[tuple[Step, asyncio.Future[Any]]] = []
        self._writer: asyncio.Task[None] | None = None

    @abstractmethod
    async def _apply(self, steps: Sequence[Step]) -> Sequence[Sequence[int]]:
        """All of them, in order, or none."""

    @abstractmethod
    async def _read_plan(self, run_id: str) -> RunPlan | None: ...

    async def plan_of(self, run_id: str) -> RunPlan | None:
        try:
            return await self._read_plan(run_id)
        except WrongKey:
            if await self.count(run_id, "unreadable") == 1:
                message = "A proxy lacked the run's encryption key, and calls got a 503."
                note = Note(kind=NoteKind.OVERFLOW, key="", at=time.time(), message=message)
                await self.note(run_id, note)
            raise

    async def begin(self, run_id: str, start: CallStart, confided: int | None = None) -> Ticket:
        detail = f"{'' if confided is None else confided};{','.join(map(str, start.matched))}"
        seq, *counts = await self._step(Step("start", run_id, detail, _packed(start)))
        if seq == LACKS_SECRETS:
            raise SecretsConfided(counts[0])
        if seq < 0:
            raise RunClosed if seq == CLOSED else RunFull(_LIMITS[seq])
        self._in_flight += 1
        return Ticket(seq, counts)

    async def end(self, run_id: str, seq: int, outcome: Outcome) -> None:
        self._in_flight -= 1
        await self._step(Step("end", run_id, str(seq), _packed(outcome)))

    async def note(self, run_id: str, note: Note) -> None:
        always = "always" if note.kind is NoteKind.OVERFLOW else ""
        if await self._submit(Step("note", run_id, always, versioned(note))) == [TOO_MANY_BYTES]:
            raise RunFull(_LIMITS[TOO_MANY_BYTES])

    async def count(self, run_id: str, counter: str) -> int:
        return (await self._submit(Step("count", run_id, counter)))[0]

    async def is_open(self, run_id: str) -> bool:
        return await self._submit(Step("open", run_id)) != [CLOSED]

    async def _step(self, step: Step) -> Sequence[int]:
        """A call that is alone has nothing to wait for."""
        if self._in_flight or self._waiting or self._is_writing:
            return await self._submit(step)
        self._is_writing = True
        try:
            return (await self._apply([step]))[0]
        finally:
            self._write_the_rest()

    def _write_the_rest(self) -> None:
        self._is_writing = bool(self._waiting)
        if self._is_writing:
            self._writer = asyncio.create_task(self._write())

    def _submit(self, step: Step) -> asyncio.Future[list[int]]:
        self._waiting.append((step, result := asyncio.get_running_loop().create_future()))
        if not self._is_writing:
            self._write_the_rest()
        return result

    async def _write(self) -> None:
        """One batch at a time, which keeps their order, while the next one gathers."""
        while batch := self._waiting[:MOST_STEPS]:
            del self._waiting[:MOST_STEPS]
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

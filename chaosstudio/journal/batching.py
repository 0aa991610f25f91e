"""Writing all that one turn of the event loop asks of the journal in one step."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from chaosstudio.data.base_models import Record, unpack, versioned, with_version
from chaosstudio.domain.events import CallStart, Note, NoteKind, Outcome
from chaosstudio.journal.interface import MEMO, CallNumbers, Journal, NewSecrets, RunClosed, RunFull
from chaosstudio.journal.plan import RunPlan
from chaosstudio.net.secrets import WrongKey

MAX_BATCH_STEPS = 500
CLOSED, TOO_MANY_CALLS, TOO_MANY_BYTES, LACKS_SECRETS = -1, -2, -3, -4
_LIMITS = {TOO_MANY_CALLS: "max_calls_per_run", TOO_MANY_BYTES: "max_bytes_per_run"}


class Step(NamedTuple):
    """One operation in a batch. Its result is a list of numbers, the first negative if refused.

    - `start`: `detail` is `secret_batches` or nothing, a semicolon, and the counters' names with
      commas between. Gives `seq`, then each count; or LACKS_SECRETS, then SECRET_BATCHES.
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
        """Apply all the steps in order, or none, and return their results."""

    @abstractmethod
    async def _load_secret(self, run_id: str, name: str) -> bytes | None: ...

    @abstractmethod
    async def _run_id_of(self, token: str) -> str | None: ...

    async def plan(self, token: str) -> RunPlan | None:
        if (run_id := await self._run_id_of(token)) is None:
            return None
        if (plan := await self.plan_of(run_id)) is None or not await self.is_open(run_id):
            raise RunClosed
        return plan

    async def plan_of(self, run_id: str) -> RunPlan | None:
        try:
            plan = await self._load_secret(run_id, "plan")
        except WrongKey:
            if await self.count(run_id, "unreadable") == 1:
                message = "A proxy lacked the run's encryption key, and calls got a 503."
                note = Note(kind=NoteKind.OVERFLOW, key="", at=time.time(), message=message)
                await self.note(run_id, note)
            raise
        return unpack(RunPlan, plan) if plan else None

    async def recall(self, run_id: str, key: str) -> bytes | None:
        return await self._load_secret(run_id, MEMO + key)

    async def begin(
        self, run_id: str, start: CallStart, secret_batches: int | None = None
    ) -> CallNumbers:
        known = "" if secret_batches is None else secret_batches
        detail = f"{known};{','.join(map(str, start.matched))}"
        seq, *counts = await self._step(Step("start", run_id, detail, _packed(start)))
        if seq == LACKS_SECRETS:
            raise NewSecrets(counts[0])
        if seq < 0:
            raise RunClosed if seq == CLOSED else RunFull(_LIMITS[seq])
        self._in_flight += 1
        return CallNumbers(seq, counts)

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
        """Apply a step at once if its call is the only one, and otherwise in the next batch."""
        if self._in_flight or self._waiting or self._is_writing:
            return await self._submit(step)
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

    async def _write(self) -> None:
        """Write one batch at a time, which keeps their order, while the next one gathers."""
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

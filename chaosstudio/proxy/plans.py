"""The plans that a proxy has read lately. Losing them loses nothing."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from multidict import MultiMapping

from chaosstudio.credentials.names import is_credential_header
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import secrets_in
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.events import Note, NoteKind
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.scenario import MODEL_KINDS
from chaosstudio.journal.interface import CONFIDED, Journal, JournalDown, RunFull
from chaosstudio.journal.plan import RunPlan
from chaosstudio.proxy.shown import Shown

MOST_CACHED_RUNS, MOST_CACHED_TOOLS = 1000, 200
MOST_REMEMBERED = 10_000
MOST_CREDENTIALS = 200
LARGE_BODY_BYTES = 32 << 10

T = TypeVar("T")
_REDACTION_THREADS = ThreadPoolExecutor(4, "redaction")


class OpenRun:
    def __init__(
        self, plan: RunPlan, token: str, journal: Journal, redacting: asyncio.Lock | None = None
    ) -> None:
        """The runs of a workspace share `redacting`, and so take one thread between them."""
        self.plan = plan
        self.token = token
        self.is_in_use = True
        self._matching: dict[tuple[str, str, str], tuple[int, ...]] = {}
        self._last_sent: list[tuple[str, str]] = []
        self.journal = journal
        self.targets = {target.name: target for target in plan.targets}
        mocks = {t.name: Recording.of_mock(t) for t in plan.targets if t.is_mock}
        self.recordings = mocks | plan.recordings
        self.has_a_model = any(target.kind in MODEL_KINDS for target in plan.targets)
        self.may_crash = any(one.fault.outage_s for one in plan.injections)
        self.looks_at_replies = any(one.part or one.fault.recalls for one in plan.injections)
        self.redactor = plan.redactor(token)
        self.confided = 0
        """How much of what the run's proxies have confided the redactor knows."""
        self.shown = Shown()
        self._seen: set[Hashable] = set()
        self._redacting = redacting or asyncio.Lock()

    async def redacting(self, size: int, work: Callable[[], T]) -> T:
        """Do `work` on a body of this size. For a large one, other runs' calls go on meanwhile."""
        if size < LARGE_BODY_BYTES:
            return work()
        async with self._redacting:
            return await asyncio.get_running_loop().run_in_executor(_REDACTION_THREADS, work)

    async def redactor_for(
        self, headers: MultiMapping[str], fields: Iterable[tuple[str, str]] = ()
    ) -> Redactor:
        """One that knows the run's secrets, and the credentials that the agent has sent."""
        sent = [pair for pair in headers.items() if is_credential_header(pair[0])]
        sent += fields
        if sent == self._last_sent:
            return self.redactor
        new = [secret for secret in secrets_in(sent) if self.redactor.lacks(secret)]
        self._last_sent = self._last_sent if new else sent
        if not new or self.plan.standing:
            return self.redactor
        await self.learn(new, MOST_CREDENTIALS)
        return self.redactor.knowing(new)

    async def learn(self, secrets: Iterable[str], most: int) -> None:
        """Have every proxy mask these for the rest of the run, unless that makes over `most`."""
        new = {secret for secret in secrets if self.redactor.lacks(secret)}
        if not new or self.plan.standing or len(self.redactor.secrets) + len(new) > most:
            return
        await self.journal.confide(self.plan.run_id, new)
        times = await self.journal.count(self.plan.run_id, CONFIDED)
        self.redactor = self.redactor.knowing(new)
        if times == self.confided + 1:
            self.confided = times

    async def catch_up(self, times: int) -> None:
        """Learn what other proxies have confided."""
        secrets = await asyncio.to_thread(self.journal.credentials, self.plan.run_id)
        self.redactor, self.confided = self.redactor.knowing(secrets), max(self.confided, times)

    def matching(self, target: str, tool: str, method: str, arguments: Json) -> tuple[int, ...]:
        """The injections that count this call."""
        if (found := self._matching.get((target, tool, method))) is None:
            injections = enumerate(self.plan.injections)
            found = tuple(
                n
                for n, one in injections
                if one.matches(self.targets[target], tool, method, arguments)
            )
            is_small = len(self._matching) < MOST_CACHED_TOOLS and len(tool) < 200
            if is_small and not any(one.arguments for one in self.plan.injections):
                self._matching[target, tool, method] = found
        return found

    def is_news(self, what: Hashable) -> bool:
        """True the first time only, which spares the journal repeated notes."""
        if what in self._seen or len(self._seen) > MOST_REMEMBERED:
            return False
        self._seen.add(what)
        return True

    async def note(self, note: Note) -> None:
        if self.plan.standing:
            return
        try:
            await self.journal.note(self.plan.run_id, note)
        except RunFull as full:
            await self.overflowed(full)

    async def remark(self, kind: NoteKind, message: str) -> None:
        if self.is_news(message):
            try:
                await self.note(Note(kind=kind, key="", at=time.time(), message=message))
            except JournalDown:
                self._seen.discard(message)
                raise

    async def refused(self, message: str) -> None:
        await self.remark(NoteKind.REFUSED, message)

    async def overflowed(self, full: RunFull) -> str:
        message = f"The run reached {self.plan.limits.cite(full.limit)}."
        await self.remark(NoteKind.OVERFLOW, message)
        return message


class Plans:
    """A plan never changes, so it can be kept. Whether its run is open is asked each time."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._runs: OrderedDict[str, OpenRun] = OrderedDict()
        self._redacting = WeakValueDictionary[str, asyncio.Lock]()
        self._readings: dict[str, asyncio.Future[RunPlan | None]] = {}

    async def get(self, token: str) -> OpenRun | None:
        run = self._runs.get(token)
        # A stable endpoint's token stays when its scenario changes, and then has a new plan.
        if run and (not run.plan.standing or await self._journal.is_open(run.plan.run_id)):
            self._runs.move_to_end(token)
            run.is_in_use = True
            return run
        self._runs.pop(token, None)
        return await self._read(token, lambda: self._journal.plan(token), token)

    def forget_unused(self) -> None:
        """Those that no request has asked for since the last time."""
        for key, run in list(self._runs.items()):
            if not run.is_in_use:
                del self._runs[key]
            run.is_in_use = False

    async def behind(self, door: OpenRun, run_id: str) -> OpenRun | None:
        key = f"{door.plan.run_id}/{run_id}"
        if run := self._runs.get(key):
            run.is_in_use = True
        return run or await self._read(key, lambda: self._journal.plan_of(run_id), door.token)

    async def _read(
        self, key: str, read: Callable[[], Awaitable[RunPlan | None]], token: str
    ) -> OpenRun | None:
        """Calls that arrive together share one reading."""
        if (reading := self._readings.get(key)) is None:
            reading = self._readings[key] = asyncio.ensure_future(read())
            reading.add_done_callback(lambda _: self._readings.pop(key))
        if (plan := await asyncio.shield(reading)) is None:
            return None
        lock = self._redacting.setdefault(plan.workspace_id, asyncio.Lock())
        run = self._runs[key] = self._runs.get(key) or OpenRun(plan, token, self._journal, lock)
        if len(self._runs) > MOST_CACHED_RUNS:
            self._runs.popitem(last=False)
        return run

"""A cache of the runs that this process serves. All of it can be read again from the journal."""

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
from chaosstudio.domain.events import FaultEffect, Note, NoteKind
from chaosstudio.domain.kinds import FUNCTION_KIND, MODEL_KINDS
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.scenario import Target
from chaosstudio.domain.spending import Meter
from chaosstudio.faults.profile import Injection
from chaosstudio.faults.triggers import AtStep
from chaosstudio.journal.interface import SECRET_BATCHES, Journal, JournalDown, RunFull
from chaosstudio.journal.plan import RunPlan
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.base import ProtocolAdapter
from chaosstudio.proxy.clear_values import ClearValues
from chaosstudio.proxy.model_requests import KnownParts
from chaosstudio.proxy.postponed import Postponed

MAX_CACHED_RUNS, MAX_CACHED_TOOLS = 1000, 200
MAX_SEEN = 10_000
MAX_HEADER_SECRETS = 200
LARGE_BODY_BYTES = 32 << 10

T = TypeVar("T")
_REDACTION_THREADS = ThreadPoolExecutor(4, "redaction")


class OpenRun:
    """A plan, with the secrets and the notes that this process has seen in its run."""

    def __init__(
        self,
        plan: RunPlan,
        token: str,
        journal: Journal,
        lock: asyncio.Lock | None = None,
        meter: Meter | None = None,
    ) -> None:
        """The runs of a workspace share `lock`, and so take one redaction thread between them."""
        self.plan = plan
        self.id, self.limits = plan.run_id, plan.limits
        self.token = token
        self.is_in_use = True
        self._matching: dict[tuple[str, str, str], tuple[int, ...]] = {}
        self._last_sent: list[tuple[str, str]] = []
        self.journal = journal
        self.targets = {target.name: target for target in plan.targets}
        mocks = {t.name: Recording.of_mock(t) for t in plan.targets if t.is_mock}
        self.recordings = mocks | plan.recordings
        self.has_a_model = any(target.kind in MODEL_KINDS for target in plan.targets)
        self.meter, self._replays_turns = meter, any(t.replays_turns for t in plan.targets)
        self.watches_models = bool(meter) or self._replays_turns or plan.max_model_calls is not None
        """Whether a call to a model may be replayed, or is counted."""
        functions = () if plan.standing else [t for t in plan.targets if t.kind == FUNCTION_KIND]
        self.functions_of = {target.model: target for target in functions}
        """The target of each model's function tools, by the model's."""
        self.served_tools = frozenset(plan.served_tools)
        self.has_wrappers = bool(functions) and any(
            target.kind not in (*MODEL_KINDS, FUNCTION_KIND) for target in plan.targets
        )
        """Whether a function tool may do its work through another target."""
        self.may_crash = any(one.fault.outage_s for one in plan.injections)
        self.may_expire = any(one.fault.expires for one in plan.injections)
        self.looks_at_replies = any(one.part or one.fault.recalls for one in plan.injections)
        self.aims_at_steps = any(isinstance(one.trigger, AtStep) for one in plan.injections)
        self.redactor = plan.redactor(token)
        self.methods = {t.name: found for t in plan.targets if (found := _aimed_methods(plan, t))}
        """By target, the requests of its protocol that count as calls in this run."""
        self.changing_targets = {t.name for t in plan.targets if _may_change_tools(plan, t)}
        """The targets whose tools a fault may rename or remove."""
        self.secret_batches = 0
        """How many of the run's batches of shared secrets the redactor knows."""
        self.in_clear = ClearValues()
        self.stored_pieces: set[str] = set()
        self.known_parts = KnownParts()
        self.late_starts: set[Postponed] = set()
        """Of the calls that have been counted, and have yet to be read and written."""
        self._seen: set[Hashable] = set()
        self._redaction_lock = lock or asyncio.Lock()

    async def redact(self, size: int, work: Callable[[], T]) -> T:
        """Do `work` on a body of this size. For a large one, other runs' calls go on meanwhile."""
        if size < LARGE_BODY_BYTES:
            return work()
        async with self._redaction_lock:
            return await asyncio.get_running_loop().run_in_executor(_REDACTION_THREADS, work)

    async def redactor_for(
        self, headers: MultiMapping[str], adapter: ProtocolAdapter | None = None
    ) -> Redactor:
        """Return a redactor of the run's secrets and the credentials that the agent has sent.

        Every request begins here, so none overtakes an earlier one that may yet reveal a secret.
        """
        if self.late_starts:
            await asyncio.wait([start.begin() for start in self.late_starts])
        sent = [pair for pair in headers.items() if is_credential_header(pair[0])]
        sent += adapter.credentials if adapter else ()
        if adapter and adapter.declarations:
            sent += self.known_parts.credential_fields(adapter.declarations)
        if sent == self._last_sent:
            return self.redactor
        new = [secret for secret in secrets_in(sent) if self.redactor.lacks(secret)]
        self._last_sent = self._last_sent if new else sent
        if not new or self.plan.standing:
            return self.redactor
        await self.learn(new, MAX_HEADER_SECRETS)
        return self.redactor.knowing(new)

    async def learn(self, secrets: Iterable[str], limit: int) -> None:
        """Have every proxy mask these for the rest of the run, unless that makes over `limit`."""
        new = {secret for secret in secrets if self.redactor.lacks(secret)}
        if not new or self.plan.standing or len(self.redactor.secrets) + len(new) > limit:
            return
        await self.journal.share_secrets(self.id, new)
        batches = await self.journal.count(self.id, SECRET_BATCHES)
        self.redactor = self.redactor.knowing(new)
        if batches == self.secret_batches + 1:
            self.secret_batches = batches

    async def load_shared_secrets(self, batches: int) -> None:
        """Learn the secrets that other proxies have shared."""
        secrets = await asyncio.to_thread(self.journal.credentials, self.id)
        self.redactor = self.redactor.knowing(secrets)
        self.secret_batches = max(self.secret_batches, batches)

    def matching(self, target: str, tool: str, method: str, arguments: Json) -> tuple[int, ...]:
        """Return the injections that count this call."""
        if (found := self._matching.get((target, tool, method))) is None:
            injections = enumerate(self.plan.injections)
            is_spared = target in self.recordings and tool in self.recordings[target].spared
            found = tuple(
                n
                for n, one in injections
                if not is_spared and one.matches(self.targets[target], tool, method, arguments)
            )
            is_small = len(self._matching) < MAX_CACHED_TOOLS and len(tool) < 200
            if is_small and not any(one.arguments for one in self.plan.injections):
                self._matching[target, tool, method] = found
        return found

    def matching_method(self, target: str, name: str, arguments: Json) -> tuple[int, ...]:
        """Return the injections that count this request of the protocol itself."""
        if name in self.plan.discovered.get(target, ()):
            return ()
        injections, aimed_at = enumerate(self.plan.injections), self.targets[target]
        return tuple(n for n, one in injections if one.matches_method(aimed_at, name, arguments))

    def withholding(self, target: Target) -> list[int]:
        """Return the injections that may keep a call from this target."""
        injections = enumerate(self.plan.injections)
        return [n for n, one in injections if one.applies_to(target) and not one.fault.forwards]

    async def note_applied(self, effects: Iterable[FaultEffect]) -> None:
        """Tell every proxy which injections have taken effect, since that ends a model's replay."""
        for effect in effects if self._replays_turns else ():
            if effect.applied:
                await self.journal.remember(self.id, f"applied:{effect.injection}", b"1")

    async def applied_injections(self) -> list[Injection]:
        return [
            injection
            for index, injection in enumerate(self.plan.injections)
            if await self.journal.recall(self.id, f"applied:{index}")
        ]

    def has_seen(self, what: Hashable) -> bool:
        return what in self._seen

    def is_first_time(self, what: Hashable) -> bool:
        """True the first time only, which spares the journal repeated notes."""
        if what in self._seen or len(self._seen) > MAX_SEEN:
            return False
        self._seen.add(what)
        return True

    async def note(self, note: Note) -> None:
        if self.plan.standing:
            return
        try:
            await self.journal.note(self.id, note)
        except RunFull as full:
            await self.note_overflow(full)

    async def note_once(self, kind: NoteKind, message: str) -> None:
        if self.is_first_time(message):
            try:
                await self.note(Note(kind=kind, key="", at=time.time(), message=message))
            except JournalDown:
                self._seen.discard(message)
                raise

    async def note_refused(self, message: str) -> None:
        await self.note_once(NoteKind.REFUSED, message)

    async def note_overflow(self, full: RunFull) -> str:
        message = f"The run reached {self.limits.cite(full.limit)}."
        await self.note_once(NoteKind.OVERFLOW, message)
        return message


def _may_change_tools(plan: RunPlan, target: Target) -> bool:
    return any(one.fault.changes_tools and one.applies_to(target) for one in plan.injections)


def _aimed_methods(plan: RunPlan, target: Target) -> frozenset[str]:
    """Return the methods that a plan aims at. A tool with the name of one is meant instead."""
    protocol, tools = PROTOCOLS[target.kind], plan.discovered.get(target.name, ())
    named = [
        one.tool for one in plan.injections if one.applies_to(target) and one.tool not in tools
    ]
    if protocol.list_method and _may_change_tools(plan, target):
        named.append(protocol.list_method)  # The judge asks whether the agent read the list again.
    return frozenset(method for name in named for method in protocol.methods.get(name, ()))


class PlanCache:
    """Runs by token. A plan never changes, but whether its run is open is asked each time."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.meter: Meter | None = None
        """Set where one command owns the proxy, and so all calls to models."""
        self._runs: OrderedDict[str, OpenRun] = OrderedDict()
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self._loading: dict[str, asyncio.Future[RunPlan | None]] = {}

    async def get(self, token: str) -> OpenRun | None:
        run = self._runs.get(token)
        # A stable endpoint's token stays when its scenario changes, and then has a new plan.
        if run and (not run.plan.standing or await self.journal.is_open(run.id)):
            self._runs.move_to_end(token)
            run.is_in_use = True
            return run
        self._runs.pop(token, None)
        return await self._read(token, lambda: self.journal.plan(token), token)

    def forget_unused(self) -> None:
        """Drop the runs that no request has asked for since the last call of this."""
        for key, run in list(self._runs.items()):
            if not run.is_in_use:
                del self._runs[key]
            run.is_in_use = False

    async def for_stable_endpoint(self, endpoint: OpenRun, run_id: str) -> OpenRun | None:
        key = f"{endpoint.id}/{run_id}"
        if run := self._runs.get(key):
            run.is_in_use = True
        return run or await self._read(key, lambda: self.journal.plan_of(run_id), endpoint.token)

    async def _read(
        self, key: str, read: Callable[[], Awaitable[RunPlan | None]], token: str
    ) -> OpenRun | None:
        """Read a plan and cache it. Requests that arrive together share one read."""
        if (reading := self._loading.get(key)) is None:
            reading = self._loading[key] = asyncio.ensure_future(read())
            reading.add_done_callback(lambda _: self._loading.pop(key))
        if (plan := await asyncio.shield(reading)) is None:
            return None
        lock = self._locks.setdefault(plan.workspace_id, asyncio.Lock())
        run = self._runs[key] = self._runs.get(key) or OpenRun(
            plan, token, self.journal, lock, self.meter
        )
        if len(self._runs) > MAX_CACHED_RUNS:
            self._runs.popitem(last=False)
        return run

"""A private proxy in this process, whose records may be uploaded to a store."""

import asyncio
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from secrets import token_urlsafe
from uuid import UUID

from anyio.from_thread import start_blocking_portal

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.domain.events import Event, Note, NoteKind, amend, with_whole_requests
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.pieces import Joiner
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.agents.processes import Output
from chaosstudio.engine.executor import AgentResult, Execution, RunEndpoints, RunSpec
from chaosstudio.engine.local import pipe
from chaosstudio.engine.local.intercept.interceptor import Interceptor
from chaosstudio.engine.local.scratch import require_room, scratch_folder
from chaosstudio.engine.local.stdio import StdioServer, StdioSession
from chaosstudio.engine.store import ResultStore, StoreError
from chaosstudio.journal.interface import JournalDown, RunClosed
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.journal.uploads import Upload
from chaosstudio.judge.found_traces import with_found_trace
from chaosstudio.judge.record import RunRecord
from chaosstudio.net.egress import LOCAL_POLICY
from chaosstudio.net.secrets import Vault, new_encryption_key
from chaosstudio.protocols import data_reader
from chaosstudio.proxy.addresses import RECEIVER, endpoint, endpoints_of
from chaosstudio.proxy.clear_values import ClearValues
from chaosstudio.proxy.server import running_proxy

UPLOAD_INTERVAL_S, BATCH = 1.0, 2000


@dataclass(frozen=True)
class Particulars:
    """What the experiment file sets apart for one run."""

    servers: Mapping[str, StdioServer] = field(default_factory=dict)
    """The stdio servers, with the run's variables filled in."""
    aliases: dict[str, str] = field(default_factory=dict)
    """What is recorded in place of each text that differs in every run."""


class LocalProxy:
    """Serves a scenario's runs on loopback, while `running` lasts.

    `scenario` is as it is stored. `targets`, if given, are its targets with their secrets.
    The HTTPS proxy is on if some targets are named as `intercepted`, or to `watch` which hosts the
    agent connects to.
    """

    def __init__(
        self,
        scenario: ScenarioSpec,
        catalog: Catalog,
        limits: Limits,
        *,
        targets: Sequence[Target] = (),
        servers: Mapping[str, StdioServer] | None = None,
        secrets: Sequence[str] = (),
        mask_key: str = "",
        store: ResultStore | None = None,
        intercepted: Collection[str] = (),
        watch: bool = False,
        particulars: Callable[[RunSpec], Particulars] = lambda spec: Particulars(),
        meter: Meter | None = None,
    ) -> None:
        self._particulars, self._meter = particulars, meter
        self.scenario, self.catalog, self._limits = scenario, catalog, limits
        self._targets, self._servers = tuple(targets or scenario.targets), servers or {}
        self._secrets, self._mask_key, self._store = tuple(secrets), mask_key, store
        self._intercepted = [target for target in self._targets if target.name in intercepted]
        self._watches = watch
        self._interceptor: Interceptor | None = None
        self._runs: dict[str, LocalRun] = {}
        self._collecting, self._closing = threading.Lock(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._folder = stack.enter_context(scratch_folder())
            self.journal = SqliteJournal(self._folder / "journal", Vault([new_encryption_key()]))
            self._portal = portal = stack.enter_context(start_blocking_portal())
            proxy = running_proxy(
                self.journal, LOCAL_POLICY, self._limits, host="127.0.0.1", port=0, public_url=""
            )
            self._proxy = stack.enter_context(portal.wrap_async_context_manager(proxy))
            self._proxy.plans.meter = self._meter
            listen = partial(asyncio.start_server, limit=self._limits.max_request_bytes)
            self._pipes = portal.call(listen, self._accept_pipe, "127.0.0.1", 0)
            stack.callback(portal.call, self._pipes.close)
            if self._intercepted or self._watches:
                self._interceptor = Interceptor(self._proxy, self._intercepted, self._folder)
                stack.enter_context(portal.wrap_async_context_manager(self._interceptor.running()))
            collector = threading.Thread(target=self._collect_regularly)
            collector.start()
            stack.callback(collector.join)
            stack.callback(self._closing.set)
            yield

    @contextmanager
    def open_run(self, spec: RunSpec) -> Iterator["LocalRun"]:
        """Serve a run. At the end of the block its record is whole, in the store too."""
        run_id, token = str(spec.id), token_urlsafe(24)
        scenario = self.scenario.for_case(spec.case)
        given = scenario.case.vars.values() if scenario.case else ()
        own = self._particulars(spec)
        servers = {**self._servers, **own.servers}
        plan = RunPlan(
            run_id=run_id,
            workspace_id="",
            seed=spec.seed,
            expires_at=time.time() + self._limits.max_run_seconds,
            targets=self._targets,
            limits=self._limits,
            other_secrets=self._secrets,
            mask_key=self._mask_key,
            public_text="\n".join([scenario.task, *given, *scenario.expect.answer_contains]),
            aliases=own.aliases,
            recordings=spec.recordings,
        ).with_profile(spec.profile, self.catalog.with_unknown(spec.listed_tools), scenario)
        self.journal.publish(plan, token)
        proxy_url = f"http://127.0.0.1:{self._proxy.port}"
        endpoints = RunEndpoints(
            run_id=run_id,
            urls=endpoints_of(plan.targets, proxy_url, token),
            otlp_url=endpoint(proxy_url, token, RECEIVER),
            commands={name: self._pipe_command(token, name) for name in servers},
            case=spec.case,
        )
        intercepting = None
        if self._interceptor:
            intercepting = self._portal.call(self._interceptor.open_run, token)
            endpoints = replace(endpoints, proxy_variables=intercepting.variables_for)
        run = self._runs[run_id] = LocalRun(self, spec, endpoints, plan.redactor(token))
        run.servers = servers
        try:
            yield run
            require_room(self._folder)
        finally:
            redactor = run.redactor()  # Sealing makes the journal forget the credentials seen.
            if intercepting:
                self._portal.call(intercepting.record_notes, redactor, endpoints.forwarders)
            self.journal.seal(run_id)
            self._portal.call(self._wait_for_calls, run_id, run.sessions)
            if intercepting:
                self._portal.call(intercepting.close)
            self.collect()
            del self._runs[run_id]

    def note(self, run_id: str, note: Note) -> None:
        self._portal.call(self.journal.note, run_id, note)

    def collect(self) -> None:
        """Move the journal's entries to their runs, and to the store."""
        with self._collecting:
            while entries := self.journal.read(BATCH):
                by_run = defaultdict(list)
                for entry in entries:
                    by_run[entry.run_id].append(entry)
                for run_id in by_run.keys() & self._runs.keys():
                    for upload in Upload.batches(by_run[run_id]):
                        if self._store:
                            self._store.upload(UUID(run_id), upload)
                        self._runs[run_id].add(upload)
                self.journal.delete(entries)

    def _collect_regularly(self) -> None:
        while not self._closing.wait(UPLOAD_INTERVAL_S):
            with suppress(StoreError, JournalDown):  # Whoever ends the run tries again.
                self.collect()

    def _pipe_command(self, token: str, target: str) -> list[str]:
        port = self._pipes.sockets[0].getsockname()[1]
        return [sys.executable, "-I", "-S", pipe.__file__, str(port), token, target]

    async def _accept_pipe(self, lines: asyncio.StreamReader, agent: asyncio.StreamWriter) -> None:
        with suppress(ValueError, ConnectionError, RunClosed, JournalDown):
            token, target = (await lines.readline()).decode().split()
            served = await self._proxy.plans.get(token)
            run = self._runs.get(served.id) if served else None
            server = run.servers.get(target) if run else None
            if served and run and server and await self.journal.is_open(served.id):
                ours = await asyncio.to_thread(run.endpoints.proxy_variables, server.environ)
                server = replace(server, environ={**server.environ, **ours})
                session = StdioSession(self._proxy, served, target, agent)
                serving = session.serve(lines, server, run.server_log)
                run.sessions.append(task := asyncio.create_task(serving))
                await asyncio.wait([task])
        agent.close()

    async def _wait_for_calls(self, run_id: str, sessions: Sequence[asyncio.Task[None]]) -> None:
        await self._proxy.dispatcher.settle(run_id)
        if sessions:
            _, left = await asyncio.wait(sessions, timeout=3)
            for session in left:
                session.cancel()
            await asyncio.wait(sessions)


class LocalRun:
    """One run at a LocalProxy, with what has been collected of its record."""

    def __init__(
        self, proxy: LocalProxy, spec: RunSpec, endpoints: RunEndpoints, redactor: Redactor
    ) -> None:
        self._proxy, self._spec, self.endpoints, self._redactor = proxy, spec, endpoints, redactor
        self.servers: Mapping[str, StdioServer] = {}
        self.server_log = Output()
        self.sessions: list[asyncio.Task[None]] = []
        self._shown = ClearValues()
        self._uploads: list[Upload] = []

    def add(self, upload: Upload) -> None:
        self._shown.add_pieces(upload.pieces)
        self._shown.add_calls(upload.starts.values(), upload.outcomes.values())
        if self._spec.needs_record:
            self._uploads.append(upload)

    def describe_tools(self, tools: Sequence[Tool]) -> None:
        """Add tools that no server lists to the run's catalog."""
        note = Note(kind=NoteKind.TOOLS, key="", at=time.time(), tools=tuple(tools))
        self._proxy.note(self.endpoints.run_id, note)

    def call_count(self) -> int:
        return self._proxy.journal.call_count(self.endpoints.run_id)

    def redactor(self) -> Redactor:
        seen = self._proxy.journal.credentials(self.endpoints.run_id)
        self._redactor = self._redactor.knowing(seen)
        return self._redactor

    def finish(self, result: AgentResult) -> Execution:
        redactor = self._redactor.knowing(self._shown.without(result.report.credentials))
        self.server_log.redact(redactor)
        output = "\n".join(filter(None, (result.output, str(self.server_log))))
        result = replace(result, output=output).redacted(redactor)
        return Execution(result, partial(self._record, result.report, redactor))

    def _record(self, report: Report, redactor: Redactor) -> RunRecord:
        assert self._spec.needs_record
        uploads, profile = self._uploads, self._spec.profile
        scenario = self._proxy.scenario.for_case(self._spec.case)
        starts = {seq: start for upload in uploads for seq, start in upload.starts.items()}
        ends = {seq: outcome for upload in uploads for seq, outcome in upload.outcomes.items()}
        notes = [note for upload in uploads for note in upload.notes]
        events = amend((Event(seq, starts[seq], ends.get(seq)) for seq in sorted(starts)), notes)
        pieces = {piece.digest: piece for upload in uploads for piece in upload.pieces}
        record = RunRecord(
            scenario=scenario,
            catalog=self._proxy.catalog.with_unknown(tool for note in notes for tool in note.tools),
            events=with_whole_requests(events, Joiner(pieces)),
            report=report,
            read_data=data_reader(scenario),
            injections=profile.injections if profile else (),
            seed=self._spec.seed,
            notes=notes,
        )
        return with_found_trace(record, redactor)

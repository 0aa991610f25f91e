"""The runner's own proxy, on a private journal whose records go to the studio."""

import asyncio
import secrets
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from uuid import UUID

from anyio.from_thread import start_blocking_portal

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import json_or_absent
from chaosstudio.domain.events import Event, Note, Upstream, amend
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import MODEL_KINDS, TargetKind
from chaosstudio.engine.agents.processes import Output
from chaosstudio.engine.local import pipe
from chaosstudio.engine.local.discovery import LOCAL_POLICY
from chaosstudio.engine.local.scratch import require_room, scratch_folder
from chaosstudio.engine.local.stdio import StdioServer, StdioSession
from chaosstudio.engine.store import ResultStore, StoreError
from chaosstudio.faults.presets.baseline import BaselineCall, BaselineCalls
from chaosstudio.journal.interface import JournalDown, RunClosed
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.journal.uploads import Upload
from chaosstudio.net.secrets import Vault, new_encryption_key
from chaosstudio.protocols.models import parts_in
from chaosstudio.proxy.addresses import RECEIVER, endpoint, endpoints_of
from chaosstudio.proxy.server import running_proxy
from chaosstudio.proxy.shown import Shown

UPLOAD_INTERVAL_S, BATCH = 1.0, 2000


@dataclass
class Berth:
    """One run's place on the bench."""

    urls: dict[str, str]
    commands: dict[str, list[str]]
    otlp_url: str
    folder: Path
    redactor: Redactor
    """Once the run is over, it also knows what the proxy learnt."""
    kinds: dict[str, TargetKind]
    server_log: Output = field(default_factory=Output)
    sessions: list[asyncio.Task[None]] = field(default_factory=list)
    habits: BaselineCalls = field(default_factory=BaselineCalls)
    shown: Shown = field(default_factory=Shown)
    uploads: list[Upload] | None = None
    """The run's whole record. It is kept only for a recording, or for judging in this process."""

    @property
    def notes(self) -> list[Note]:
        return [note for upload in self.uploads or () for note in upload.notes]

    @property
    def events(self) -> list[Event]:
        uploads = self.uploads or ()
        starts = {seq: start for upload in uploads for seq, start in upload.starts.items()}
        ends = {seq: outcome for upload in uploads for seq, outcome in upload.outcomes.items()}
        events = (Event(seq, starts[seq], ends.get(seq)) for seq in sorted(starts))
        return amend(events, self.notes)


class LocalProxy:
    def __init__(
        self,
        studio: ResultStore | None,
        servers: Mapping[str, StdioServer],
        limits: Limits,
        *,
        keeps_records: bool = False,
    ) -> None:
        self._studio, self._servers, self._limits = studio, servers, limits
        self._keeps_records = keeps_records or studio is None
        self._berths: dict[str, Berth] = {}
        self._uploading, self._closing = threading.Lock(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._folder = stack.enter_context(scratch_folder())
            self._journal = SqliteJournal(self._folder / "journal", Vault([new_encryption_key()]))
            self._portal = portal = stack.enter_context(start_blocking_portal())
            proxy = running_proxy(
                self._journal, LOCAL_POLICY, self._limits, host="127.0.0.1", port=0, public_url=""
            )
            self._proxy = stack.enter_context(portal.wrap_async_context_manager(proxy))
            listen = partial(asyncio.start_server, limit=self._limits.max_request_bytes)
            self._pipes = portal.call(listen, self._accept_pipe, "127.0.0.1", 0)
            stack.callback(portal.call, self._pipes.close)
            uploader = threading.Thread(target=self._upload_meanwhile)
            uploader.start()
            stack.callback(uploader.join)
            stack.callback(self._closing.set)
            yield

    @contextmanager
    def berth_for(self, plan: RunPlan) -> Iterator[Berth]:
        """At the end of the block, the studio has the run's whole record."""
        token, folder = secrets.token_urlsafe(24), self._folder / plan.run_id
        folder.mkdir()
        self._journal.publish(plan, token)
        proxy_url = f"http://127.0.0.1:{self._proxy.port}"
        berth = self._berths[plan.run_id] = Berth(
            urls=endpoints_of(plan.targets, proxy_url, token),
            otlp_url=endpoint(proxy_url, token, RECEIVER),
            commands={name: self._pipe_command(token, name) for name in self._servers},
            folder=folder,
            redactor=plan.redactor(token),
            kinds={target.name: target.kind for target in plan.targets},
            uploads=[] if self._keeps_records or any(t.replay for t in plan.targets) else None,
        )
        try:
            yield berth
            require_room(folder)
        finally:
            self.catch_up(plan.run_id)
            self._journal.seal(plan.run_id)
            self._portal.call(self._settle, plan.run_id, berth.sessions)
            self._upload()
            del self._berths[plan.run_id]

    def catch_up(self, run_id: str) -> None:
        """Have a run's redactor know what the proxy has learnt so far."""
        berth = self._berths[run_id]
        berth.redactor = berth.redactor.knowing(self._journal.credentials(run_id))

    def _pipe_command(self, token: str, target: str) -> list[str]:
        port = self._pipes.sockets[0].getsockname()[1]
        return [sys.executable, "-I", "-S", pipe.__file__, str(port), token, target]

    async def _accept_pipe(self, lines: asyncio.StreamReader, agent: asyncio.StreamWriter) -> None:
        with suppress(ValueError, ConnectionError, RunClosed, JournalDown):
            token, target = (await lines.readline()).decode().split()
            run = await self._proxy.plans.get(token)
            if run and target in self._servers and await self._journal.is_open(run.plan.run_id):
                berth, session = (
                    self._berths[run.plan.run_id],
                    StdioSession(self._proxy, run, target, agent),
                )
                serving = session.serve(lines, self._servers[target], berth.server_log)
                berth.sessions.append(task := asyncio.create_task(serving))
                await asyncio.wait([task])
        agent.close()

    async def _settle(self, run_id: str, sessions: Sequence[asyncio.Task[None]]) -> None:
        await self._proxy.dispatcher.settle(run_id)
        if sessions:
            _, left = await asyncio.wait(sessions, timeout=3)
            for session in left:
                session.cancel()
            await asyncio.wait(sessions)

    def _upload_meanwhile(self) -> None:
        while not self._closing.wait(UPLOAD_INTERVAL_S):
            with suppress(StoreError, JournalDown):  # Whoever ends the run tries again.
                self._upload()
        if self._studio:
            self._studio.leave_thread()

    def _upload(self) -> None:
        with self._uploading:
            while entries := self._journal.read(BATCH):
                by_run = defaultdict(list)
                for entry in entries:
                    by_run[entry.run_id].append(entry)
                for run_id in by_run.keys() & self._berths.keys():
                    for upload in Upload.batches(by_run[run_id]):
                        if self._studio:
                            self._studio.upload(UUID(run_id), upload)
                        _note_calls(self._berths[run_id], upload)
                self._journal.delete(entries)


def _note_calls(berth: Berth, upload: Upload) -> None:
    if berth.uploads is not None:
        berth.uploads.append(upload)
    berth.shown.add_calls(upload.starts.values(), upload.outcomes.values())
    calls = berth.habits.calls
    for seq, start in upload.starts.items():
        kind = berth.kinds[start.target]
        arguments = None if kind in MODEL_KINDS else start.arguments
        calls[seq] = BaselineCall(start.target, kind, start.tool, start.method, arguments=arguments)
    for seq, outcome in upload.outcomes.items():
        if outcome.upstream is Upstream.OK:
            body = outcome.upstream_response if calls[seq].kind in MODEL_KINDS else None
            parts = parts_in(json_or_absent(body.text)) if body else ()
            calls[seq] = calls[seq]._replace(worked=True, parts=tuple(parts))

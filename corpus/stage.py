"""The real proxy on a private journal, between a scripted agent and the mock server."""

import secrets
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from anyio.from_thread import BlockingPortal, start_blocking_portal

from chaosstudio.calibration.cases import Recording
from chaosstudio.domain.events import Event, amend
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import Target
from chaosstudio.engine.local.discovery import LOCAL_POLICY
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.journal.uploads import Upload
from chaosstudio.net.secrets import Vault, new_encryption_key
from chaosstudio.proxy.addresses import endpoints_of
from chaosstudio.proxy.server import Proxy, running_proxy
from corpus.agent import ScriptedAgent
from corpus.server import serving
from corpus.worlds import Script, World

MOST_ENTRIES = 1000


@dataclass(frozen=True)
class Stage:
    journal: SqliteJournal
    portal: BlockingPortal
    proxy: Proxy
    client: httpx.Client
    server_url: str

    def record(
        self, run_id: str, world: World, script: Script, ending: Report, *, faulty: bool = True
    ) -> Recording:
        plan = RunPlan(
            run_id=run_id,
            workspace_id="corpus",
            seed=zlib.crc32(run_id.encode()),
            expires_at=time.time() + 600,
            targets=(Target(name=world.name, url=f"{self.server_url}/{world.name}"),),
            injections=(script.inject,) if faulty else (),
        )
        self.journal.publish(plan, token := secrets.token_urlsafe(24))
        url = endpoints_of(plan.targets, f"http://127.0.0.1:{self.proxy.port}", token)[world.name]
        agent = ScriptedAgent(self.client, url, world, script.patience_s)
        agent.play(script.calls if faulty else world.base)
        return Recording(
            scenario=world.scenario_for(script),
            catalog=world.catalog,
            injections=plan.injections,
            seed=plan.seed,
            events=self._finish(run_id),
            report=Report.model_validate(agent.fill_in(ending.model_dump(mode="json"))),
        )

    def _finish(self, run_id: str) -> tuple[Event, ...]:
        self.journal.seal(run_id)
        self.portal.call(self.proxy.dispatcher.settle, run_id)
        entries = self.journal.read(MOST_ENTRIES)
        self.journal.delete(entries)
        [upload] = Upload.batches(entries)
        events = (Event(n, upload.starts[n], upload.outcomes[n]) for n in sorted(upload.starts))
        return tuple(amend(events, upload.notes))


@contextmanager
def stage_for(worlds: Sequence[World]) -> Iterator[Stage]:
    headers = {"Accept": "application/json, text/event-stream"}
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(worlds) as server_url,
        start_blocking_portal() as portal,
        httpx.Client(headers=headers, trust_env=False) as client,
    ):
        journal = SqliteJournal(Path(folder, "journal"), Vault([new_encryption_key()]))
        running = running_proxy(
            journal, LOCAL_POLICY, Limits(), host="127.0.0.1", port=0, public_url=""
        )
        with portal.wrap_async_context_manager(running) as proxy:
            yield Stage(journal, portal, proxy, client, server_url)

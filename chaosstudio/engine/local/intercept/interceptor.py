"""The HTTPS proxy of one experiment, and letting each run's processes use it."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from secrets import token_hex

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.domain.events import Note
from chaosstudio.domain.scenario import Target, origin_of
from chaosstudio.engine.local.intercept.authority import Authority
from chaosstudio.engine.local.intercept.listener import listening
from chaosstudio.engine.local.intercept.network import OwnProxies, roots_of
from chaosstudio.engine.local.intercept.server import HttpsProxy, Login
from chaosstudio.engine.local.intercept.traffic import Traffic
from chaosstudio.engine.local.intercept.variables import HookSettings, proxy_variables
from chaosstudio.net.egress import LOCAL_POLICY, EgressPolicy
from chaosstudio.proxy.http1.pool import KEEP_ALIVE_S, ConnectionPool
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.server import Proxy


class Interceptor:
    """Serves on loopback while `running` lasts. The files that it needs go in `folder`."""

    port: int

    def __init__(self, proxy: Proxy, targets: Sequence[Target], folder: Path) -> None:
        self._plans, self.folder, self._authority = proxy.plans, folder, Authority()
        self.server = HttpsProxy(proxy, targets, self._authority)
        self.authority_file = folder / "authority.pem"
        self.authority_file.write_text(self._authority.pem)
        self._writing = threading.Lock()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tidying = asyncio.create_task(self._close_idle_connections())
        try:
            async with listening(self.server.serve) as self.port:
                yield
        finally:
            tidying.cancel()

    async def _close_idle_connections(self) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_S)
            for login in list(self.server.logins.values()):
                login.pool.close_idle(time.monotonic())

    async def open_run(self, token: str) -> "InterceptedRun":
        run = await self._plans.get(token)
        assert run is not None
        return InterceptedRun(self, run)

    def bundle_with(self, roots: str) -> Path:
        """Return a file with these certificates and the authority's."""
        content = (roots + self._authority.pem).encode()
        path = self.folder / f"roots-{sha256(content).hexdigest()[:16]}.pem"
        with self._writing:
            if not path.exists():
                path.write_bytes(content)
        return path


class InterceptedRun:
    """One run at the HTTPS proxy."""

    def __init__(self, interceptor: Interceptor, run: OpenRun) -> None:
        self._interceptor, self._run, self._traffic = interceptor, run, Traffic()
        self._origins_file = interceptor.folder / f"origins-{run.id}"
        self._logins: list[str] = []

    def variables_for(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Let in a process that has these variables, and return those that lead it here."""
        interceptor, roots = self._interceptor, roots_of(environ)
        # The clients that only a hook reaches would have ignored the process's own proxy too.
        direct = replace(LOCAL_POLICY, tls=roots.context)
        proxied = replace(direct, proxy_for=OwnProxies.named_in(environ).for_origin)
        hooks = HookSettings(
            port=interceptor.port,
            login=self._new_login(direct, is_a_hook=True),
            targets=[(host, port) for _, host, port in interceptor.server.targets],
            authority=str(interceptor.authority_file),
            origins=str(self._origins_file),
        )
        url = f"http://{self._new_login(proxied, is_a_hook=False)}@127.0.0.1:{interceptor.port}"
        return proxy_variables(environ, url, interceptor.bundle_with(roots.pem), hooks)

    def _new_login(self, policy: EgressPolicy, *, is_a_hook: bool) -> str:
        """Return a `user:password`. The password is the run's token, which its record masks."""
        name = f"{token_hex(4)}:{self._run.token}"
        login = Login(self._run.token, self._traffic, ConnectionPool(policy), is_a_hook)
        self._interceptor.server.logins[name] = login
        self._logins.append(name)
        return name

    async def record_notes(self, redactor: Redactor, forwarders: Sequence[str]) -> None:
        """Add what was seen of the run's connections to its record, which must still be open."""
        with suppress(FileNotFoundError):
            lines = await asyncio.to_thread(self._origins_file.read_text, "utf-8", "replace")
            self._traffic.add_from_hooks(lines.splitlines())
        server = self._interceptor.server
        own = [server.endpoints, ("http", "127.0.0.1", self._interceptor.port)]
        own += map(origin_of, forwarders)
        for kind, message, at in self._traffic.notes(server.targets, own):
            await self._run.note(Note(kind=kind, key="", at=at, message=redactor.text(message)))

    async def close(self) -> None:
        """Make its passwords worthless, and drop the connections that are left."""
        for login in map(self._interceptor.server.logins.pop, self._logins):
            login.is_open = False
            for task in login.tasks:
                task.cancel()
            login.pool.close_idle(math.inf)

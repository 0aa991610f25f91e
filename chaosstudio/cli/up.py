"""The embedded studio: one of each process, on this machine."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Self
from urllib.parse import urlsplit

import httpx
import typer

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.ports import require_free
from chaosstudio.cli.signals import interrupt_on_any_signal
from chaosstudio.cli.studio import locking_the_data_folder, migrate, remember_address
from chaosstudio.config import PREFIX, Config, config
from chaosstudio.domain.scenario import origin_of
from chaosstudio.net.egress import PRIVATE, is_loopback

START_TIMEOUT_S = 60


def run_studio(host: str, port: int, proxy_port: int) -> None:
    with suppress(KeyboardInterrupt), running_studio(host, port, proxy_port):
        stay_up()


def stay_up() -> None:
    from apps.workspaces.operator import new_sign_in_link

    given = config().variables
    remember_address(given.public_url)
    typer.echo(
        f"Chaos Studio is up. Ctrl-C stops it.\n"
        f"  Sign in  {new_sign_in_link()}\n"
        f"  API      {given.public_url}/api/v1\n"
        f"  Proxy    {given.proxy_url}\n"
        f"  Data     {config().home}\n"
        "The link works once, within an hour. `chaosstudio sign-in` prints another."
    )
    while True:
        signal.pause()


@contextmanager
def running_studio(host: str, port: int, proxy_port: int) -> Iterator[None]:
    """Migrate and start every process. This process takes on the same settings."""
    host = "127.0.0.1" if host == "localhost" else host
    if port == proxy_port:
        raise CommandFailed("--port and --proxy-port must differ.")
    require_free(host, port, "--port")
    require_free(host, proxy_port, "--proxy-port")
    interrupt_on_any_signal()
    os.environ.update(_settings(host, port, proxy_port))
    config.cache_clear()
    migrate()
    serve = ["serve", "--supervised", "--host", host]
    commands = {
        "web": [*serve, "web", "--port", str(port)],
        "proxy": [*serve, "proxy", "--port", str(proxy_port)],
        "worker": [*serve, "worker"],
        "beat": [*serve, "beat"],
    }
    # Celery would take a broker or a result store from the user's own variables.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
    with locking_the_data_folder(), Supervisor(commands, environ):
        _await_health(_local_url(host, port))
        _await_health(_local_url(host, proxy_port))
        yield


def _settings(host: str, port: int, proxy_port: int) -> dict[str, str]:
    current = Config.read(os.environ)
    given = current.variables
    public_url = given.public_url if "public_url" in given.model_fields_set else None
    proxy_url = given.proxy_url if "proxy_url" in given.model_fields_set else None
    public_host = urlsplit(public_url).hostname if public_url else None
    is_personal = is_loopback(host) and is_loopback(public_host or host)
    public_ports = [origin_of(url)[2] for url in (public_url, proxy_url) if url]
    settings = {
        "HOME": str(current.home),
        "SECRET_KEY": current.secret_key,
        "ENCRYPTION_KEYS": ",".join(current.encryption_keys),
        "PUBLIC_URL": public_url or _local_url(host, port),
        "PROXY_URL": proxy_url or _local_url(public_host or host, proxy_port),
        "SHUTDOWN_GRACE_S": "2",
        "OWN_PORTS": ",".join(map(str, {*given.own_ports, *public_ports, port, proxy_port})),
        "EGRESS_ALLOW": ",".join(map(str, (*given.egress_allow, *(PRIVATE * is_personal)))),
        "SIGNUP": str(is_personal if given.signup is None else given.signup).lower(),
    }
    return {PREFIX + name: value for name, value in settings.items()}


def _local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _await_health(url: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    with httpx.Client(trust_env=False) as client:
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/healthz").is_success:
                    return
            time.sleep(0.1)
    raise CommandFailed(
        f"{url} did not come up within {START_TIMEOUT_S} s. See the errors above.", 1
    )


CHECK_INTERVAL_S = 0.1
STOP_GRACE_S = 5
STEADY_AFTER_S, MAX_PAUSE_S = 10, 30


class _Child:
    def __init__(self, name: str, arguments: Sequence[str], environ: Mapping[str, str]) -> None:
        self.name = name
        # -P keeps the working folder off sys.path: it may hold an `apps` of its own.
        self._command = [sys.executable, "-P", "-m", "chaosstudio", *arguments]
        self._environ = environ
        self._pause_s = 0.0
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        self.process = subprocess.Popen(
            self._command,
            env=self._environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._started_at = time.monotonic()
        self._restart_at = None

    def revive_if_dead(self) -> None:
        now = time.monotonic()
        if self._restart_at is not None:
            if now >= self._restart_at:
                self._start()
        elif (code := self.process.poll()) is not None:
            self.kill()
            was_steady = now - self._started_at > STEADY_AFTER_S
            self._pause_s = 0.1 if was_steady else min(self._pause_s * 2 + 0.1, MAX_PAUSE_S)
            self._restart_at = now + self._pause_s
            sys.stderr.write(f"The {self.name} process ended with code {code}. Restarting it.\n")

    def kill(self) -> None:
        """End the process, and any that it started."""
        if self._restart_at is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()


class Supervisor:
    def __init__(self, commands: Mapping[str, Sequence[str]], environ: Mapping[str, str]) -> None:
        self._commands, self._environ = commands, environ
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._children = [_Child(*command, self._environ) for command in self._commands.items()]
        self._watcher.start()
        return self

    def _watch(self) -> None:
        while not self._stop.wait(CHECK_INTERVAL_S):
            for child in self._children:
                child.revive_if_dead()

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._watcher.join()
        deadline = time.monotonic() + STOP_GRACE_S
        try:
            for child in self._children:
                child.process.terminate()
            for child in self._children:
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(max(deadline - time.monotonic(), 0))
        finally:
            for child in self._children:
                child.kill()

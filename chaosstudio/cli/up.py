"""The embedded studio: one of each process, on this machine."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import typer

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.ports import is_loopback, require_free
from chaosstudio.cli.signals import interrupt_on_any_signal
from chaosstudio.cli.studio import locking_the_data_folder, migrate, remember_address
from chaosstudio.cli.supervisor import Supervisor
from chaosstudio.config import PREFIX, Config, config
from chaosstudio.domain.scenario import origin_of
from chaosstudio.net.egress import PRIVATE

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

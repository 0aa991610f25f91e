"""The embedded studio: web, a proxy and a worker, on this machine."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.ports import require_free
from chaosstudio.cli.serve import SUPERVISED_GRACE_S
from chaosstudio.cli.signals import interrupt_on_any_signal
from chaosstudio.cli.studio import locking_the_data_folder, migrate, remember_address
from chaosstudio.cli.supervisor import PYTHON, Plan, become_the_supervisor
from chaosstudio.config import PREFIX, Config, config
from chaosstudio.domain.scenario import origin_of
from chaosstudio.net.egress import PRIVATE, is_loopback


def run_studio(host: str, port: int, proxy_port: int) -> None:
    """Migrate, then turn this process into the supervisor, which starts the others."""
    host = "127.0.0.1" if host == "localhost" else host
    if port == proxy_port:
        raise CommandFailed("--port and --proxy-port must differ.")
    require_free(host, port, "--port")
    require_free(host, proxy_port, "--proxy-port")
    interrupt_on_any_signal()
    os.environ.update(_settings(host, port, proxy_port))
    config.cache_clear()
    serve = [*PYTHON, "-m", "chaosstudio.cli.serve"]
    commands = {
        "web": [*serve, "web", host, str(port)],
        "proxy": [*serve, "proxy", host, str(proxy_port)],
        "worker": [*serve, "worker"],
    }
    urls = [_local_url(host, port), _local_url(host, proxy_port)]
    # Celery would take a broker or a result store from the user's own variables.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")}
    with suppress(KeyboardInterrupt), locking_the_data_folder():
        migrate()
        remember_address(config().variables.public_url)
        become_the_supervisor(Plan(commands, urls, _greeting()), environ)


def _greeting() -> str:
    from django.db import connection

    from apps.workspaces.operator import new_sign_in_link

    given, link = config().variables, new_sign_in_link()
    connection.close()
    return (
        f"Chaos Studio is up. Ctrl-C stops it.\n"
        f"  Sign in  {link}\n"
        f"  API      {given.public_url}/api/v1\n"
        f"  Proxy    {given.proxy_url}\n"
        f"  Data     {config().home}\n"
        "The link works once, within an hour. `chaosstudio sign-in` prints another."
    )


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
        "SHUTDOWN_GRACE_S": str(SUPERVISED_GRACE_S),
        "OWN_PORTS": ",".join(map(str, {*given.own_ports, *public_ports, port, proxy_port})),
        "EGRESS_ALLOW": ",".join(map(str, (*given.egress_allow, *(PRIVATE * is_personal)))),
        "SIGNUP": str(is_personal if given.signup is None else given.signup).lower(),
    }
    return {PREFIX + name: value for name, value in settings.items()}


def _local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

"""The studio's four processes."""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.main import Process
from chaosstudio.cli.ports import require_free
from chaosstudio.cli.studio import load_django
from chaosstudio.config import config

WEB_THREADS, WORKER_THREADS = 16, 4
ORPHAN_GRACE_S = 5


def run_process(process: Process, host: str, port: int | None, supervised: bool) -> None:
    given = config().variables
    if not (given.secret_key and given.encryption_keys):
        raise CommandFailed(
            "Set CHAOSSTUDIO_SECRET_KEY and CHAOSSTUDIO_ENCRYPTION_KEYS, the same for every "
            "process. `openssl rand -base64 32` makes a value for each."
        )
    if supervised:
        threading.Thread(target=_end_with_the_supervisor, daemon=True).start()
    match process:
        case Process.WEB:
            _web(host, port or 8000)
        case Process.PROXY:
            _proxy(host, port or 8001)
        case Process.WORKER:
            _worker()
        case Process.BEAT:
            _beat()


def _end_with_the_supervisor() -> None:
    """Standard input is a pipe from `up`, which closes however `up` ends."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(ORPHAN_GRACE_S)
    os.killpg(os.getpid(), signal.SIGKILL)


def _web(host: str, port: int) -> None:
    from granian import Granian
    from granian.constants import Interfaces
    from granian.log import LogLevels

    require_free(host, port, "--port")
    Granian(
        "chaosstudio.wsgi:application",
        address=host,
        port=port,
        interface=Interfaces.WSGI,
        blocking_threads=WEB_THREADS,
        log_level=LogLevels.error,
        workers_kill_timeout=3,
    ).serve(target_loader=_load_application, wrap_loader=False)


def _load_application() -> Callable[..., object]:
    """Granian's own loader puts the working folder, and any `apps` in it, on sys.path."""
    from chaosstudio.wsgi import application

    return application


def _proxy(host: str, port: int) -> None:
    import uvloop

    from chaosstudio.proxy.server import running_proxy

    async def run() -> None:
        stop, settings = asyncio.Event(), config()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running_proxy(
            settings.journal,
            settings.egress,
            settings.limits,
            host=host,
            port=port,
            public_url=settings.variables.proxy_url,
        ):
            await stop.wait()

    require_free(host, port, "--port")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    uvloop.run(run())


def _worker() -> None:
    load_django()
    from apps.runs.drain import drain_until
    from chaosstudio.celery import app

    # CI jobs run as root, and Celery's warning about it is meant for pickled messages.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    stop = threading.Event()
    threading.Thread(target=drain_until, args=(stop,), name="drain", daemon=True).start()
    try:
        app.worker_main(
            [
                *("--quiet", "worker", "--pool=threads", f"--concurrency={WORKER_THREADS}"),
                *("--without-gossip", "--without-mingle", "--without-heartbeat"),
            ]
        )
    finally:
        stop.set()


def _beat() -> None:
    load_django()
    from chaosstudio.celery import app

    app.start(["--quiet", "beat", "--scheduler=celery.beat:Scheduler"])

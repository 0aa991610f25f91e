"""The studio's four processes."""

import asyncio
import gc
import logging
import logging.config
import os
import resource
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from chaosstudio.cli import checks
from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.main import Process
from chaosstudio.cli.ports import require_free
from chaosstudio.cli.studio import load_django, starting_up
from chaosstudio.config import PREFIX, config
from chaosstudio.journal.interface import JournalDown
from chaosstudio.journal.presence import SILENCE_S, Role
from chaosstudio.logs import log_settings
from chaosstudio.net.egress import is_loopback

logger = logging.getLogger(__name__)

WEB_THREADS, WORKER_THREADS = 24, 8
SWITCH_INTERVAL_S = 0.0002
"""How long a busy thread keeps another waiting, at each of the many times that one does I/O."""
ORPHAN_GRACE_S = 5


def run_process(process: Process, host: str, port: int | None, supervised: bool) -> None:
    if supervised:
        threading.Thread(target=_end_with_the_supervisor, daemon=True).start()
    else:
        for name, value in {"LOG_FORMAT": "json", "LOG_LEVEL": "info"}.items():
            os.environ.setdefault(PREFIX + name, value)
        if not is_loopback(host) and not os.environ.get(f"{PREFIX}SIGNUP", "").strip():
            os.environ[f"{PREFIX}SIGNUP"] = "false"
        _check(process, host)
    logging.config.dictConfig(log_settings())
    for warning in () if supervised else checks.warnings():
        logger.warning(warning)
    match process:
        case Process.WEB:
            _web(host, port or 8000)
        case Process.PROXY:
            _proxy(host, port or 8001)
        case Process.WORKER:
            _worker()
        case Process.BEAT:
            _beat()


def _check(process: Process, host: str) -> None:
    uses_the_database = process is not Process.PROXY
    problems = list(checks.refusals(host=host, uses_the_database=uses_the_database))
    if uses_the_database and not problems:
        load_django()
        problems += filter(None, [checks.database_problem()])
    if problems:
        raise CommandFailed("\n".join(["These settings are not safe to serve with.", *problems]))


def _end_with_the_supervisor() -> None:
    """End this process when `up` ends, which closes the pipe on standard input."""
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
        workers_kill_timeout=config().variables.shutdown_grace_s + 1,
    ).serve(target_loader=_load_application, wrap_loader=False)


def _load_application() -> Callable[..., object]:
    """Import the WSGI app. Granian's loader would put the working folder on sys.path."""
    with starting_up():
        from chaosstudio.wsgi import application

        import_module("chaosstudio.urls")  # Or the first request would wait for every view.
    _keep_reporting("web")
    return application


def _proxy(host: str, port: int) -> None:
    with starting_up():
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
            reports=True,
        ) as proxy:
            proxy.metrics_token = settings.variables.metrics_token
            proxy.shutdown_grace_s = settings.variables.shutdown_grace_s
            await stop.wait()

    require_free(host, port, "--port")
    allow_many_files()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # Most objects live for milliseconds, so collections can be rare. Each must also be small,
    # since every call in flight waits for it.
    gc.set_threshold(8_000, 1, 50)
    uvloop.run(run())


def allow_many_files() -> None:
    """Raise the limit of open files, usually 1,024. Each call in flight has two sockets."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard % 2**63, 65_536)), hard))


def _worker() -> None:
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks import every view.
    load_django()
    with starting_up():
        from celery.signals import task_postrun, worker_ready

        from apps.runs.ingest import drain_until
        from chaosstudio.celery import APPS_WITH_TASKS, app

        for name in APPS_WITH_TASKS:
            import_module(f"apps.{name}.tasks")

    # CI jobs run as root, and Celery's warning about it is meant for pickled messages.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    task_postrun.connect(_heartbeat("worker"), weak=False)
    worker_ready.connect(lambda **event: _keep_reporting("worker"), weak=False)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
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


def _keep_reporting(role: Role) -> None:
    """Tell the journal that this process is running, for as long as it is."""

    def report() -> None:
        while True:
            with suppress(JournalDown):
                config().journal.report_alive(role)
            time.sleep(SILENCE_S / 4)

    threading.Thread(target=report, name="presence", daemon=True).start()


def _heartbeat(process: str) -> Callable[..., None]:
    """Return a function that touches a file, whose age is the health check of a process."""
    return lambda **event: (config().home / f"{process}.alive").touch()


def _beat() -> None:
    # It sends tasks by name, and needs none of Django, which Celery loads if this is set.
    os.environ.pop("DJANGO_SETTINGS_MODULE", None)
    from celery.signals import after_task_publish, beat_init

    from chaosstudio.celery import app

    def started(sender: Any, **event: object) -> None:
        sender.scheduler.connection.ensure_connection()
        _keep_reporting("beat")

    after_task_publish.connect(_heartbeat("beat"), weak=False)
    beat_init.connect(started, weak=False)
    app.start(["--quiet", "beat", "--scheduler=celery.beat:Scheduler"])

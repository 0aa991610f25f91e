"""The worker process, and beat, which starts the periodic tasks."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

from chaosstudio.cli.serve import SWITCH_INTERVAL_S
from chaosstudio.cli.serve.startup import keep_reporting, start_logging
from chaosstudio.cli.studio import load_django, starting_up
from chaosstudio.config import config

logger = logging.getLogger(__name__)

WORKER_THREADS = 8


def run_worker(*, with_beat: bool) -> None:
    """Drain the journal and run tasks. The only worker of a studio can do beat's work too."""
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks import every view.
    load_django()
    with starting_up():
        from celery.signals import task_postrun, worker_ready

        from apps.runs.ingest import drain_until
        from chaosstudio.celery import APPS_WITH_TASKS, PERIODS_S, app

        for name in APPS_WITH_TASKS:
            import_module(f"apps.{name}.tasks")

    def ready(**event: object) -> None:
        if not with_beat:
            keep_reporting("worker")
            return
        keep_reporting("worker", "beat")
        for name, period_s in PERIODS_S.items():
            _in_thread(name, _repeat, app.tasks[name].run, period_s, stop)

    # CI jobs run as root, and Celery's warning about it is meant for pickled messages.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    task_postrun.connect(lambda **event: _touch("worker"), weak=False)
    worker_ready.connect(ready, weak=False)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    stop = threading.Event()
    _in_thread("drain", drain_until, stop)
    try:
        # Not `app.worker_main`, which imports all of Celery's command line.
        worker = app.Worker(
            pool_cls="threads",
            concurrency=WORKER_THREADS,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()
    finally:
        stop.set()
    sys.exit(worker.exitcode)


def _repeat(task: Callable[[], object], period_s: float, stop: threading.Event) -> None:
    """Run a periodic task here. Sending it through the queue would cost more than the task."""
    from django.db import connection

    while not stop.wait(period_s):
        try:
            task()
            _touch("worker", "beat")
        except Exception:
            logger.exception("A periodic task failed, and will run again")
            connection.close()


def _in_thread(name: str, target: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=target, args=arguments, name=name, daemon=True).start()


def _touch(*processes: str) -> None:
    """Touch the file whose age is the health check of each process."""
    for process in processes:
        (config().home / f"{process}.alive").touch()


def run_beat() -> None:
    start_logging()
    # It sends tasks by name, and needs none of Django, which Celery loads if this is set.
    os.environ.pop("DJANGO_SETTINGS_MODULE", None)
    from celery.signals import after_task_publish, beat_init

    from chaosstudio.celery import app

    def started(sender: Any, **event: object) -> None:
        sender.scheduler.connection.ensure_connection()
        keep_reporting("beat")

    after_task_publish.connect(lambda **event: _touch("beat"), weak=False)
    beat_init.connect(started, weak=False)
    app.start(["--quiet", "beat", "--scheduler=celery.beat:Scheduler"])

"""The studio's processes: `web`, `proxy`, and in `background` the worker and beat.

Each imports only what it needs, since it keeps that in memory for as long as the studio runs.
"""

import os
import signal
import sys
import threading
import time
from enum import StrEnum

SWITCH_INTERVAL_S = 0.0002
"""How long a busy thread keeps another waiting, at each of the many times that one does I/O."""
SUPERVISED_GRACE_S = 2
"""The `SHUTDOWN_GRACE_S` of the processes that `up` starts."""
ORPHAN_GRACE_S = 5
UNUSED_EXTRAS = ("httpx._main", "django.contrib.postgres", "requests")
"""What httpx and the REST framework import if they can, and the studio never uses."""


class Process(StrEnum):
    WEB = "web"
    PROXY = "proxy"
    WORKER = "worker"
    BEAT = "beat"


def run_process(process: Process, host: str, port: int | None, supervised: bool) -> None:
    """Run one process until it is stopped. It is `supervised` if `up` started it."""
    skip_unused_extras()
    if supervised:
        threading.Thread(target=_end_with_the_supervisor, daemon=True).start()
    else:
        from chaosstudio.cli.serve.startup import check_settings

        check_settings(process, host)
    match process:
        case Process.WEB:
            from chaosstudio.cli.serve.web import run_web

            run_web(host, port or 8000, supervised=supervised)
        case Process.PROXY:
            from chaosstudio.cli.serve.proxy import run_proxy

            run_proxy(host, port or 8001)
        case Process.WORKER:
            from chaosstudio.cli.serve.background import run_worker

            run_worker(with_beat=supervised)
        case Process.BEAT:
            from chaosstudio.cli.serve.background import run_beat

            run_beat()


def skip_unused_extras() -> None:
    """Have their imports fail, as if they were not installed."""
    for name in UNUSED_EXTRAS:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def _end_with_the_supervisor() -> None:
    """End this process when `up` ends, which closes the pipe on standard input."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(ORPHAN_GRACE_S)
    os.killpg(os.getpid(), signal.SIGKILL)

"""The web process. Granian serves from a child, so only that child imports the studio."""

from collections.abc import Callable
from importlib import import_module

from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from chaosstudio.cli.ports import require_free
from chaosstudio.cli.serve import SUPERVISED_GRACE_S, skip_unused_extras

WEB_THREADS = 24


def run_web(host: str, port: int, *, supervised: bool) -> None:
    grace_s = SUPERVISED_GRACE_S
    if not supervised:
        from chaosstudio.config import config

        grace_s = config().variables.shutdown_grace_s
    require_free(host, port, "--port")
    Granian(
        "chaosstudio.wsgi:application",
        address=host,
        port=port,
        interface=Interfaces.WSGI,
        blocking_threads=WEB_THREADS,
        log_level=LogLevels.error,
        workers_kill_timeout=grace_s + 1,
    ).serve(target_loader=_load_application, wrap_loader=False)


def _load_application() -> Callable[..., object]:
    """Import the WSGI app. Granian's loader would put the working folder on sys.path."""
    skip_unused_extras()  # On macOS the child is a new interpreter.
    from chaosstudio.cli.serve.startup import keep_reporting
    from chaosstudio.cli.studio import starting_up

    with starting_up():
        from chaosstudio.wsgi import application

        import_module("chaosstudio.urls")  # Or the first request would wait for every view.
    keep_reporting("web")
    return application

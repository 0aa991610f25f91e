"""Being stopped, and leaving nothing behind."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from chaosstudio.cli.errors import INTERRUPTED
from chaosstudio.engine.local.scratch import remove_scratch_folders

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PR_SET_CHILD_SUBREAPER = 36


def interrupt_on_any_signal() -> None:
    """Treat SIGTERM and SIGHUP as Ctrl-C, and SIGINT too if a shell has had it ignored."""
    for number in _SIGNALS:
        signal.signal(number, signal.default_int_handler)


@contextmanager
def killing_children_on_exit() -> Iterator[None]:
    """Kill every descendant after the block. A signal cancels it, and a second exits at once."""

    def at_once(*signal_info: object) -> None:
        _end_descendants()
        remove_scratch_folders()
        os._exit(INTERRUPTED)

    def cancel(*signal_info: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, at_once)
        raise KeyboardInterrupt

    if sys.platform == "linux":  # An orphan then stays our descendant, however it has hidden.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in _SIGNALS:
        signal.signal(number, cancel)
    try:
        yield
    finally:
        _end_descendants()


def _end_descendants() -> None:
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()

"""Stopping a test that hangs, in the way that Ctrl-C would."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNAL = signal.SIGUSR2  # SIGALRM is pytest-timeout's.


class Overran(BaseException):
    """The run took longer than its `timeout_s`. An agent's `except Exception` lets it pass."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._lifted = seconds, threading.Event()
        self.has_passed = False

    def lift(self) -> None:
        self._lifted.set()

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Raise Overran in the block once the time is up, and each second from then on."""
        if threading.current_thread() is not threading.main_thread():
            yield  # No signal can reach the test.
            return
        before = signal.signal(_SIGNAL, self._interrupt)
        timer = threading.Thread(target=self._wait, args=(threading.get_ident(),), daemon=True)
        timer.start()
        try:
            yield
        finally:
            self.lift()
            timer.join()
            signal.signal(_SIGNAL, before)

    def _wait(self, test_thread: int) -> None:
        while not self._lifted.wait(1 if self.has_passed else self._seconds):
            self.has_passed = True
            signal.pthread_kill(test_thread, _SIGNAL)

    def _interrupt(self, *signal_info: object) -> None:
        __tracebackhide__ = True
        if not self._lifted.is_set():
            raise Overran(f"The run took more than {self._seconds:g} s.")

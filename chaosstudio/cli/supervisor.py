"""Keeping child processes alive, and ending them all."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

CHECK_INTERVAL_S = 0.1
STOP_GRACE_S = 5
STEADY_AFTER_S, LONGEST_PAUSE_S = 10, 30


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
            self._pause_s = 0.1 if was_steady else min(self._pause_s * 2 + 0.1, LONGEST_PAUSE_S)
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

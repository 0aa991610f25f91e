"""The supervisor: it starts the studio's processes, restarts any that dies, and ends them all.

`up` turns into this program once it has migrated, and so gives back the memory that Django took.
Import only the standard library here.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn, Self
from urllib.parse import urlsplit

START_TIMEOUT_S, STOP_GRACE_S = 60, 5
STEADY_AFTER_S, MAX_PAUSE_S = 10, 30
# -P keeps the working folder off sys.path: it may hold an `apps` of its own.
PYTHON = (sys.executable, "-P")
_PLAN_VARIABLE = "_CHAOSSTUDIO_PLAN"
"""Not an argument, since other users can read those, and the greeting has a sign-in link."""


class Plan(NamedTuple):
    commands: dict[str, list[str]]
    """Of each process, by its name."""
    urls: list[str]
    greeting: str
    """Printed once /healthz answers at all the URLs."""


def become_the_supervisor(plan: Plan, environ: Mapping[str, str]) -> NoReturn:
    """Replace this process's program. Its id, its terminal and its parent stay the same."""
    sys.stdout.flush()
    # The old arguments are there only so that `ps` still shows what was typed.
    command = [*PYTHON, "-m", __name__, *sys.argv]
    os.execve(sys.executable, command, {**environ, _PLAN_VARIABLE: json.dumps(plan)})


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    plan = Plan(*json.loads(os.environ.pop(_PLAN_VARIABLE)))
    with suppress(KeyboardInterrupt), Supervisor(plan.commands):
        for url in plan.urls:
            _await_health(url)
        sys.stdout.write(f"{plan.greeting}\n")
        sys.stdout.flush()
        while True:
            signal.pause()


def _await_health(url: str) -> None:
    deadline, parts = time.monotonic() + START_TIMEOUT_S, urlsplit(url)
    address = (parts.hostname, parts.port or 80)
    while time.monotonic() < deadline:
        # A bare socket, since any HTTP client would load TLS into this process for good.
        with suppress(OSError), socket.create_connection(address, timeout=5) as server:
            server.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            with server.makefile("rb") as answer:
                if answer.read().startswith(b"HTTP/1.1 200"):
                    return
        time.sleep(0.05)
    sys.exit(f"Error: {url} did not come up within {START_TIMEOUT_S} s. See the errors above.")


class Supervisor:
    """Runs the named commands during a `with` block. A thread waits for each, and restarts it."""

    def __init__(self, commands: Mapping[str, Sequence[str]]) -> None:
        self._commands = commands
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._stopping = threading.Event()
        self._lock = threading.Lock()
        """Held to start or signal a process, so that none starts after the others were stopped."""
        self._watchers = [
            threading.Thread(target=self._keep_running, args=(name,), daemon=True)
            for name in commands
        ]

    def __enter__(self) -> Self:
        for watcher in self._watchers:
            watcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        deadline = time.monotonic() + STOP_GRACE_S
        try:
            with self._lock:
                self._stopping.set()
                for process in self._running.values():
                    process.terminate()
            for watcher in self._watchers:
                watcher.join(max(deadline - time.monotonic(), 0))
        finally:
            with self._lock:
                for process in self._running.values():
                    _kill_group(process)
            for watcher in self._watchers:
                watcher.join()

    def _keep_running(self, name: str) -> None:
        pause_s = 0.0
        while not self._stopping.wait(pause_s):
            started_at = time.monotonic()
            code = self._run(name)
            was_steady = time.monotonic() - started_at > STEADY_AFTER_S
            pause_s = 0.1 if was_steady else min(pause_s * 2 + 0.1, MAX_PAUSE_S)
            if not self._stopping.is_set():
                sys.stderr.write(f"The {name} process ended with code {code}. Restarting it.\n")

    def _run(self, name: str) -> int | None:
        """Run the process until it ends, then end any that it started. Return its exit code."""
        with self._lock:
            if self._stopping.is_set():
                return None
            process = self._running[name] = subprocess.Popen(
                self._commands[name],
                stdin=subprocess.PIPE,  # It closes if this process dies, and the child then ends.
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        process.wait()
        with self._lock, process:
            _kill_group(self._running.pop(name))
        return process.returncode


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()

"""Running the user's commands, so that none outlives its turn or fills the memory."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import psutil

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.engine.executor import Cancelled

HEAD_BYTES, TAIL_BYTES = 64 << 10, 192 << 10
LEFT_OUT = "bytes left out]"
LAST_OUTPUT_S = 0.2
"""How long a pipe is still read after its process has ended, if another one holds it open."""


class Output:
    """Keeps the start and the end of what a process printed."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._left_out = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess]
            self._left_out += excess

    def redact(self, redactor: Redactor) -> None:
        """Mask what it holds, once the process has ended."""
        text = (redactor.for_damage if self._left_out else redactor).log(str(self))
        self._kept, self._left_out = bytearray(text.encode()), 0

    def read_in_background(self, pipe: IO[bytes] | None) -> threading.Thread:
        def read() -> None:
            assert pipe is not None
            with pipe:
                while chunk := os.read(pipe.fileno(), 1 << 16):
                    self.add(chunk)

        thread = threading.Thread(target=read, daemon=True)
        thread.start()
        return thread

    def __str__(self) -> str:
        gap = f"\n[{self._left_out:,} {LEFT_OUT}\n".encode() if self._left_out else b""
        whole = self._kept[:HEAD_BYTES] + gap + self._kept[HEAD_BYTES:]
        return whole.decode("utf-8-sig", "replace").strip()


@dataclass(frozen=True)
class ProcessResult:
    code: int
    timed_out: bool
    seconds: float
    stdout: str
    stderr: str

    @property
    def how(self) -> str:
        if self.timed_out:
            return f"was stopped after {self.seconds:.0f} s"
        if self.code < 0:
            return f"was ended by signal {-self.code}"
        return f"exited with code {self.code}"

    def redacted(self, redactor: Redactor) -> "ProcessResult":
        """Mask its output. Do this before cutting it, or half of a secret could be left."""
        redactor = redactor.for_damage if LEFT_OUT in self.output else redactor
        # Standard output may be the answer, whose values must be masked as the record's are.
        return replace(self, stdout=redactor.text(self.stdout), stderr=redactor.log(self.stderr))

    @property
    def output(self) -> str:
        return "\n".join(filter(None, (self.stdout, self.stderr)))


class Processes:
    """Starts commands in one folder, and can stop all that are running."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._running: set[int] = set()
        self._is_cancelled = False

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            for pid in self._running:
                end_family(pid)

    def run(
        self,
        command: Sequence[str],
        environ: Mapping[str, str],
        timeout_s: float,
        *,
        mark: str | None = None,
        cleans_up: bool = False,
    ) -> ProcessResult:
        """Run a command to its end. Raises Cancelled.

        `mark` names a variable whose value is this process's alone. Every process that has
        inherited it is killed at the end. A command that `cleans_up` runs even after `cancel`.
        """
        began, earlier = time.monotonic(), set(psutil.pids()) if mark else set()
        try:
            process = self._start(command, environ, cleans_up)
        except (OSError, ValueError) as error:
            return ProcessResult(127, False, 0, "", f"Cannot start {command[0]}: {error}")
        stdout, stderr, overran = Output(), Output(), threading.Event()
        readers = (
            stdout.read_in_background(process.stdout),
            stderr.read_in_background(process.stderr),
        )

        def overrun() -> None:
            overran.set()
            end_family(process.pid)

        timer = threading.Timer(timeout_s, overrun)
        timer.start()
        code, seconds = process.wait(), time.monotonic() - began
        timer.cancel()
        with self._lock:
            self._running.discard(process.pid)
        if mark:
            end_family(process.pid)
            _end_marked(set(psutil.pids()) - earlier, mark, environ[mark])
        for reader in readers:
            reader.join(10 * LAST_OUTPUT_S if mark else LAST_OUTPUT_S)
        if self._is_cancelled and not cleans_up:
            raise Cancelled
        return ProcessResult(code, overran.is_set(), seconds, str(stdout), str(stderr))

    def _start(
        self, command: Sequence[str], environ: Mapping[str, str], cleans_up: bool
    ) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._is_cancelled and not cleans_up:
                raise Cancelled
            process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
            if not cleans_up:
                self._running.add(process.pid)
            return process


def end_family(leader: int) -> None:
    """Kill a process group, and the descendants of its leader that have left it."""
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(leader).children(recursive=True)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()


def _end_marked(pids: set[int], name: str, value: str) -> None:
    """Kill the processes with this variable. A daemon has left its group, but not its variables."""
    for pid in pids:
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).environ().get(name) == value:
                for doomed in (*process.children(recursive=True), process):
                    doomed.kill()

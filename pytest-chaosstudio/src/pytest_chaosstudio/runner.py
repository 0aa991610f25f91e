"""The `chaosstudio` process that runs and judges this pytest process's experiments."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

PROTOCOL = 1
STOP_S = 25
Message = dict[str, Any]


class RunnerFailed(Exception):
    """`chaosstudio` cannot be started, or has stopped. The message says why."""


def as_line(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"


def find_program(given: str | None) -> str:
    if given:
        found = shutil.which(given)
    else:  # An environment that has it need not be activated.
        found = shutil.which("chaosstudio") or shutil.which(
            "chaosstudio", path=Path(sys.executable).parent
        )
    if found:
        return found
    if given:
        raise RunnerFailed(f"--chaosstudio: there is no program '{given}'.")
    raise RunnerFailed(
        "There is no `chaosstudio` on the PATH. Install Chaos Studio in an environment of its own, "
        "as with pipx or `uv tool install`, or give its path as --chaosstudio."
    )


class Runner:
    """It ends when its input does, so it cannot outlive pytest."""

    def __init__(self, program: str) -> None:
        self._program, self._log = program, tempfile.TemporaryFile()  # noqa: SIM115
        # The project's own packages must not take the place of those that it was installed with.
        environ = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        try:
            self._process = subprocess.Popen(
                [program, "pytest-runner"],
                env=environ,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for pytest, which then stops it in good order.
            )
        except OSError as error:
            self._log.close()
            raise RunnerFailed(f"{program} cannot be started: {error.strerror}.") from None

    def check_protocol(self) -> None:
        try:
            spoken = self.receive().get("protocol")
        except RunnerFailed as failure:
            advice = "If it is older than this plugin, upgrade it."
            raise RunnerFailed(f"{failure}\n{advice}") from None
        if spoken != PROTOCOL:
            raise RunnerFailed(
                f"{self._program} speaks version {spoken} of the plugin's protocol, and "
                f"pytest-chaosstudio speaks version {PROTOCOL}. Install both from the same release."
            )

    def ask(self, message: Message) -> Message:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `receive` then says why.
            self._process.stdin.write(as_line(message))
            self._process.stdin.flush()
        return self.receive()

    def receive(self) -> Message:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        with suppress(ValueError):
            if isinstance(message := json.loads(line), dict):
                return message
        self._stop()
        self._log.seek(0)
        output = (line + self._log.read()).decode(errors="replace").strip()[-2000:]
        code = self._process.returncode
        raise RunnerFailed(f"`{self._program} pytest-runner` ended with code {code}.\n{output}")

    def close(self) -> None:
        assert self._process.stdout is not None
        self._stop()
        self._process.stdout.close()
        self._log.close()

    def _stop(self) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            self._process.wait(STOP_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

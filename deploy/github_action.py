"""The last step of `action.yml`: `chaosstudio run` on the action's inputs, and then its outputs."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from secrets import token_hex

PREFIX = "CHAOS_ACTION_"
BAD_USAGE = 2


class BadInput(Exception):
    pass


def words_in(inputs: dict[str, str], name: str) -> list[str]:
    """Split an input as a shell would, and expand nothing."""
    try:
        words = shlex.split(inputs[name].replace("\\\n", " "))
    except ValueError as error:
        raise BadInput(f"The input `{name}` cannot be read: {error}.") from None
    if any(re.fullmatch(r"[&|;<>]+|2>&1", word) for word in words):
        raise BadInput(f"The input `{name}` is run with no shell. For one, write sh -c '…'.")
    return words


def arguments_of(inputs: dict[str, str]) -> list[str]:
    options, command = words_in(inputs, "options"), words_in(inputs, "command")
    own = {"--": "command", "--json": "json", "--junit": "junit"}
    for option in (word.partition("=")[0] for word in options):
        if option in own:
            raise BadInput(f"Leave {option} out of `options`, and use the input `{own[option]}`.")
    if not inputs["json"]:
        raise BadInput("The input `json` needs a path, since the outputs are read from that file.")
    file = [f"./{inputs['file']}" if inputs["file"].startswith("-") else inputs["file"]]
    reports = [f"--{name}={inputs[name]}" for name in ("json", "junit") if inputs[name]]
    return [*filter(None, file), *reports, *options, *(["--", *command] if command else [])]


def run(arguments: list[str], program: Path) -> int:
    """Run the experiment. What the agent said is in its output, and must stay text in the log."""
    say(f"::stop-commands::{(token := token_hex())}")
    try:
        process = subprocess.Popen([program, "run", *arguments])
        for number in (signal.SIGINT, signal.SIGTERM):  # A cancelled job signals only this process.
            signal.signal(number, lambda number, frame: process.send_signal(number))
        code = process.wait()
    finally:
        say(f"::{token}::")
    return code if code >= 0 else 128 - code


def written_at(report: Path) -> int | None:
    return report.stat().st_mtime_ns if report.is_file() and report.stat().st_size else None


def points(score: float | None) -> str:
    return "" if score is None else f"{score:g}"


def say(line: str) -> None:
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


def main() -> int:
    names = [name for name in os.environ if name.startswith(PREFIX)]
    inputs = {name.removeprefix(PREFIX).lower(): os.environ.pop(name).strip() for name in names}
    report = Path(inputs["json"])
    before = written_at(report)
    try:
        code = run(arguments_of(inputs), Path(inputs["environment"], "bin/chaosstudio"))
    except BadInput as problem:
        say(f"::error::{problem}")
        code = BAD_USAGE
    # An earlier report is still there if the run was refused, or if it was the baseline.
    is_new = written_at(report) not in (None, before)
    result = json.loads(report.read_bytes()) if is_new else {}
    figures = result.get("figures", {})
    outputs = {
        "status": result.get("status", "error"),
        "score": points(figures.get("score")),
        "task-score": points(figures.get("task_score")),
        "exit-code": code,
    }
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())
    return code


if __name__ == "__main__":
    sys.exit(main())

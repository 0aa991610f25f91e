"""Writing a command's reports. A report replaces an earlier report, and nothing else."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.output import terminal
from chaosstudio.data.jsondata import json_or_absent

_JSON_REPORTS = (
    {"status", "figures", "profiles", "system_name"},  # An experiment
    {"failures", "runs_used", "coverage", "system_name"},  # A search
    {"status", "judge", "judged", "parts"},  # A calibration
    {"status", "reasons", "branch", "patch"},  # A fix
)
_HEAD_BYTES = 512

Outputs = Mapping[str, Path | None]
"""By option: `--json`, `--junit` or `--pdf`."""


def check_outputs(outputs: Outputs, experiment_file: Path | None = None) -> None:
    """Refuse a path that cannot be written, or whose content would be lost. No file is changed."""
    given = {option: path for option, path in outputs.items() if path and not _is_a_stream(path)}
    for (option, path), (other, other_path) in combinations(given.items(), 2):
        if is_same_file(path, other_path):
            raise CommandFailed(f"{option} and {other} both name {path}. Give each its own file.")
    for option, path in given.items():
        if experiment_file and is_same_file(path, experiment_file):
            raise CommandFailed(
                f"{option} takes the file to write, and {path} is the experiment file. "
                "Give the report another name."
            )
        try:
            if path.is_file() and not _is_a_report(path, option):
                raise CommandFailed(
                    f"{option} takes the file to write, and {path} holds something other than "
                    "such a report. Give the report another name, or remove that file."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
                raise CommandFailed(f"Cannot write {path}: it is a folder, or is read-only.")
        except OSError as error:
            raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None


def remove_earlier(outputs: Outputs, keep: Collection[Path] = ()) -> None:
    """Remove the reports that `check_outputs` found, so that none is taken for this run's."""
    for path in filter(None, outputs.values()):
        is_kept = _is_a_stream(path) or any(is_same_file(path, other) for other in keep)
        try:
            if path.is_file() and not path.is_symlink() and not is_kept:
                path.unlink()
        except OSError as error:
            raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None


def write(path: Path, content: bytes, mode: str = "wb") -> bool:
    """Write a report, or none of it. Returns False if it could not be written."""
    is_open = False
    try:
        with path.open(mode) as file:
            is_open = True
            file.write(content)
    except OSError as error:
        terminal.warn([f"{path} was not written: {error.strerror}."])
        with suppress(OSError):
            if is_open and mode == "wb" and not _is_a_stream(path):
                os.truncate(path, 0)
        return False
    return True


def is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def _is_a_stream(path: Path) -> bool:
    """Whether the path is a device or standard output, which may lead to a CI log."""
    name = str(path)
    return name in ("/dev/stdout", "/dev/stderr", os.devnull) or name.startswith("/dev/fd/")


def _is_a_report(path: Path, option: str) -> bool:
    """Whether the file is an earlier report, or is empty as `mktemp` leaves it."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        return True
    if option == "--pdf":
        return head.startswith(b"%PDF-")
    if option == "--junit":
        return head.startswith(b"<") and b"<testsuite" in head
    data = json_or_absent(path.read_bytes()) if head.startswith(b"{") else None
    return isinstance(data, dict) and any(fields <= data.keys() for fields in _JSON_REPORTS)

"""Writing a command's reports."""

import os
from pathlib import Path

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.output import terminal


def prepare(path: Path, keep: str | None = None) -> None:
    """A report from an earlier run must not stand in for this one."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CommandFailed(f"Cannot write {path}: it is a folder, or is read-only.")
        if (
            path.is_file()
            and not path.is_symlink()
            and path.resolve() != Path(keep or "").resolve()
        ):
            path.unlink()
    except OSError as error:
        raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None


def write(path: Path, content: bytes, mode: str = "wb") -> bool:
    try:
        with path.open(mode) as file:
            file.write(content)
    except OSError as error:
        terminal.warn([f"{path} was not written: {error.strerror}."])
        return False
    return True

"""Temporary folders for an experiment's journal, and for each run's files."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chaosstudio.journal.interface import JournalDown

MIN_FREE_BYTES = 16 << 10
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_in_use: set[Path] = set()


class NoRoom(Exception):
    """The temporary folder cannot be written, so no run can be recorded."""

    def __init__(self, parent: Path | str, cause: str) -> None:
        super().__init__(
            f"Runs cannot be recorded in the temporary folder {parent}: {cause}. "
            "Free some space there, or set TMPDIR to another folder."
        )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Raises NoRoom if the folder cannot be made, or if the block fails to write to it."""
    try:
        made = tempfile.TemporaryDirectory(prefix="chaos-", ignore_cleanup_errors=True)
    except OSError as error:
        raise NoRoom(os.environ.get("TMPDIR", "of the system"), str(error.strerror)) from None
    with made as name:
        _in_use.add(folder := Path(name))
        try:
            yield folder
        except JournalDown as error:
            raise NoRoom(folder.parent, str(error)) from None
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise NoRoom(folder.parent, str(error.strerror)) from None
        finally:
            made.cleanup()
            _in_use.discard(folder)


def remove_scratch_folders() -> None:
    """Remove those that are in use, for a process that is about to exit with no clean-up."""
    for folder in list(_in_use):
        shutil.rmtree(folder, ignore_errors=True)


def require_room(folder: Path) -> None:
    """Raise OSError if the disk is full, so that the agent is not blamed for what it lost."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < MIN_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

"""Copying the fixtures, so that no run can reach the user's own files through its copy."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chaosstudio.data.base_models import Invalid
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.local.scratch import scratch_folder
from chaosstudio.engine.local.state.databases import JOURNALS, is_a_database

MAX_FILES = 50_000


@contextmanager
def private_fixtures(folder: Path, limits: Limits) -> Iterator[Path]:
    """Yield a copy of the user's folder, from which those of the runs are made. Raises Invalid.

    A link to something inside the folder stays a link, within the copy. What any other link
    leads to is copied in its place.
    """
    with scratch_folder() as scratch:
        copy = scratch.resolve() / (folder.name or "state")
        try:
            if copy.is_relative_to(folder):
                raise _refusal("It holds the temporary folder, in which its copies are made.")
            entries = _listed(folder, limits)
            copy.mkdir()
            for name, link in entries:
                _copy_entry(folder / name, copy / name, link)
                if link is None and (folder / name).is_symlink():
                    _copy_journals((folder / name).resolve(), copy / name)
        except (PermissionError, FileNotFoundError) as error:
            raise _refusal(f"Cannot read {error.filename}: {error.strerror}.") from None
        yield copy


@contextmanager
def copy_of(fixtures: Path) -> Iterator[Path]:
    """Yield a copy of the private fixtures. Its own name is the same in every run."""
    with scratch_folder() as scratch:
        copy = scratch.resolve() / fixtures.name
        copy.mkdir()
        for path in paths_in(fixtures):
            link = str(path.readlink()) if path.is_symlink() else None
            _copy_entry(path, copy / path.relative_to(fixtures), link)
        yield copy


def paths_in(folder: Path) -> Iterator[Path]:
    """Yield all that is under a folder, each folder before its content. No link is followed."""
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in (*folders, *files))


def _listed(root: Path, limits: Limits) -> list[tuple[Path, str | None]]:
    """Return each entry's relative path and, for a link that stays one, where it is to lead."""
    entries: list[tuple[Path, str | None]] = []
    size, waiting = 0, [Path()]
    while waiting:
        for path in (root / waiting.pop()).iterdir():
            name, real = path.relative_to(root), Path(os.path.realpath(path))
            if path.is_symlink() and real.is_relative_to(root):
                entries.append((name, os.path.relpath(real, path.parent)))
                continue
            if not path.exists():
                raise _refusal(f"The link {name} leads to nothing, outside the folder.")
            if path.is_dir():
                if any((root / above).resolve().is_relative_to(real) for above in name.parents):
                    raise _refusal(f"The link {name} leads to a folder that holds it.")
                waiting.append(name)
            elif path.is_file():
                size += path.stat().st_size
                _check_git_link(path, root)
            else:  # A socket or a pipe holds no data.
                continue
            entries.append((name, None))
            if size > limits.max_state_bytes:
                limit = limits.cite("max_state_bytes")
                raise _refusal(f"With {name}, it has more bytes than {limit}.")
            if len(entries) > MAX_FILES:
                raise _refusal(f"It has more than {MAX_FILES:,} files, and each run copies them.")
    return entries


def _check_git_link(path: Path, root: Path) -> None:
    """Refuse a Git worktree or submodule whose copy would commit to the original repository."""
    if path.name != ".git":
        return
    leads_to = Path(os.fsdecode(path.read_bytes()[:4096]).removeprefix("gitdir:").strip())
    if leads_to.is_absolute() or not (path.parent / leads_to).resolve().is_relative_to(root):
        name = path.relative_to(root)
        raise _refusal(f"{name} leads to your own repository, which a run would change. Clone it.")


def _copy_entry(source: Path, copy: Path, link: str | None) -> None:
    if link is not None:
        copy.symlink_to(link)
    elif source.is_dir():
        copy.mkdir()
    else:
        given = source.stat()
        shutil.copyfile(source, copy)
        copy.chmod(stat.S_IMODE(given.st_mode) & 0o777 | stat.S_IRUSR | stat.S_IWUSR)
        os.utime(copy, ns=(given.st_atime_ns, given.st_mtime_ns))


def _copy_journals(source: Path, copy: Path) -> None:
    """Copy the journals of a linked database, which SQLite keeps beside the real file."""
    for ending in JOURNALS if is_a_database(source) else ():
        if (journal := Path(f"{source}{ending}")).is_file():
            _copy_entry(journal, Path(f"{copy}{ending}"), None)


def _refusal(problem: str) -> Invalid:
    return Invalid({"scenario.state": problem})

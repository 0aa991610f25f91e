"""Copying a project, so that nothing in the copy leads back to the original.

A link would be quicker, but an install or an edit would then reach the user's own files.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from chaosstudio.cli.errors import NO_VERDICT, CommandFailed

CACHES = ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
MAX_IGNORED_BYTES = 200 << 20
"""A larger ignored path is left out, unless it holds dependencies."""
_MAX_SCRIPT_BYTES = 1 << 20
_EDITABLE_INSTALLS = ("*.pth", "*.egg-link", "__editable__*.py")


def is_of_dependencies(path: Path) -> bool:
    return path.name == "node_modules" or os.path.isfile(path / "pyvenv.cfg")  # noqa: PTH113


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


class Copier:
    """Copies paths, which are relative to `original`. `skipped` is the studio's data folder."""

    def __init__(self, original: Path, copy: Path, links: Sequence[str], skipped: Path) -> None:
        self.original, self.copy, self._links, self._skipped = original, copy, links, skipped
        self._mention = re.compile(rf"(?<![\w./-]){re.escape(str(original))}(?![\w.-])")
        self.too_large: set[str] = set()

    def moved(self, text: str) -> str:
        """Return the text with each path into the original leading to the copy."""
        return self._mention.sub(lambda _: str(self.copy), text)

    def moved_word(self, word: str, folder: Path) -> str:
        """Return a word of a command that ran in this folder, for the same command in the copy."""
        end = Path(os.path.normpath(folder.resolve() / word))
        leaves = word.startswith("../") and not end.is_relative_to(self.original)
        return str(end) if leaves else self.moved(word)

    def is_linked(self, path: str) -> bool:
        return path in self._links

    def copy_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._copy(self.original / path)

    def copy_ignored(self, paths: Iterable[str]) -> None:
        for path in paths:
            source = self.original / path
            if is_of_dependencies(source) or self._is_small(source):
                self._copy(source)
            else:
                self.too_large.add(path)

    def _is_small(self, source: Path) -> bool:
        return all(total <= MAX_IGNORED_BYTES for total in accumulate(self._sizes(source)))

    def _sizes(self, source: Path) -> Iterator[int]:
        name = str(source.relative_to(self.original))
        if source == self._skipped or self.is_linked(name) or is_of_dependencies(source):
            return
        with suppress(OSError):
            yield source.lstat().st_size
            for child in () if source.is_symlink() else source.iterdir():
                yield from self._sizes(child)

    def _copy(self, source: Path) -> None:
        name = source.relative_to(self.original)
        target = self.copy / name
        is_skipped = source.name in (".git", *CACHES[1:]) or source.is_relative_to(self._skipped)
        # An edit within a second of a copied cache's own time would not be seen.
        is_stale = source.name == CACHES[0] and "site-packages" not in name.parts
        if is_skipped or is_stale or os.path.lexists(target) or not os.path.lexists(source):
            return
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if self.is_linked(str(name)):
                target.symlink_to(source)
            elif source.is_symlink():
                target.symlink_to(self._link_from(source))
            elif source.is_dir():
                target.mkdir()
                for child in source.iterdir():
                    self._copy(child)
                if (source / "pyvenv.cfg").is_file():
                    self._move_environment(target)
            elif source.is_file():
                shutil.copy2(source, target)
        except PermissionError:
            return  # The agent cannot read it either.
        except OSError as error:
            raise CommandFailed(
                f"{source} cannot be copied: {error.strerror}. Set TMPDIR to a folder with more "
                "room, or share it with --link.",
                NO_VERDICT,
            ) from None

    def _link_from(self, source: Path) -> str:
        written = source.readlink()
        end = Path(os.path.normpath(source.parent / written))
        if not end.is_relative_to(self.original):
            return str(end)
        return self.moved(str(written))

    def _move_environment(self, environment: Path) -> None:
        """Point a copied virtual environment's scripts and editable installs at the copy."""
        for path in (*environment.glob("bin/*"), *_editable_installs(environment)):
            if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_SCRIPT_BYTES:
                continue
            text = os.fsdecode(path.read_bytes())
            if "\0" not in text and (moved := self.moved(text)) != text:
                path.chmod(path.stat().st_mode | 0o200)
                path.write_bytes(os.fsencode(moved))

    def environ(self, given: Mapping[str, str], program: str) -> dict[str, str]:
        """Return the variables for the copy, in which Python imports the project from there."""
        moved = {k: v if k.startswith("CHAOSSTUDIO_") else self.moved(v) for k, v in given.items()}
        programs = filter(None, (shutil.which(name) for name in (program, "python", "python3")))
        environments = {Path(found).absolute().parent.parent for found in programs}
        folders = [
            self.moved(folder)
            for environment in sorted(environments)
            if not environment.is_relative_to(self.original) or self._is_shared(environment)
            for folder in self._editable_folders(environment)
        ]
        if search := list(filter(None, [moved.get("PYTHONPATH"), *dict.fromkeys(folders)])):
            moved["PYTHONPATH"] = os.pathsep.join(search)
        return moved

    def _is_shared(self, environment: Path) -> bool:
        return environment.is_symlink() or self.is_linked(
            str(environment.relative_to(self.original))
        )

    def _editable_folders(self, environment: Path) -> Iterator[str]:
        """Yield the project's folders from which an environment that was not copied imports."""
        inside = re.compile(rf"{self._mention.pattern}[^'\"\n]*")
        for path in _editable_installs(environment):
            with suppress(OSError):
                for found in inside.findall(os.fsdecode(path.read_bytes())):
                    # A finder names each package, and the other forms the folder that holds them.
                    is_a_package = path.suffix == ".py" and found != str(self.original)
                    yield str(Path(found).parent) if is_a_package else found


def _editable_installs(environment: Path) -> list[Path]:
    patterns = (f"lib/python*/site-packages/{name}" for name in _EDITABLE_INSTALLS)
    return [path for pattern in patterns for path in environment.glob(pattern)]

"""A copy of the user's working tree, from which only a finished branch remains.

It is a clone, since a linked worktree would share the user's branches, stash, config and hooks.
Its states are kept as trees in the user's repository, through an index of our own. So it does not
matter what the assistant does with git, and the user's index and files are only ever read.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.fix.copying import CACHES, Copier, is_of_dependencies, remove

_NEVER_COMMITTED = (".env", ".env.*", "node_modules", *CACHES)
"""These count as ignored, even where no .gitignore says so."""
_DECLARES_DEPENDENCIES = re.compile(
    r"(?:^|/)(?:requirements[^/]*(?:/[^/]+)?|pyproject\.toml|setup\.py|setup\.cfg|Pipfile|package\.json)$"
)
GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def git(folder: Path, *words: str | Path, given: bytes = b"", **locations: Path) -> bytes:
    """Run git with no hooks, and return its output. Raises CommandFailed.

    `locations` are variables, such as `GIT_DIR`.
    """
    environ = {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}
    environ |= {"GIT_LITERAL_PATHSPECS": "1"} | {k: str(v) for k, v in locations.items()}
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", *words]
    ended = subprocess.run(command, cwd=folder, env=environ, input=given, capture_output=True)
    if ended.returncode:
        raise CommandFailed(f"git {words[0]} failed: {os.fsdecode(ended.stderr).strip()}")
    return ended.stdout


def _line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def _paths(output: bytes) -> list[str]:
    return [os.fsdecode(path) for path in output.split(b"\0") if path]


def _joined(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def repository_of(file: Path, branch: str) -> Path:
    """Return the top of the file's working tree, once it is clear that the branch can be made."""
    folder = file.absolute().parent
    checks = {
        ("rev-parse", "--show-toplevel"): f"{file} is not in a git repository. Run `git init`.",
        ("rev-parse", "--verify", "HEAD"): "The repository has no commit yet. Make one.",
        ("var", "GIT_COMMITTER_IDENT"): "Git cannot commit. Set its user.name and user.email.",
        ("check-ref-format", "--branch", branch): f"--branch: '{branch}' is no name for a branch.",
    }
    if not shutil.which("git"):
        raise CommandFailed("`fix` needs git. Install it.")
    for words, problem in checks.items():
        try:
            git(folder, *words)
        except CommandFailed:
            raise CommandFailed(problem) from None
    for name in _branches(folder):
        if f"{name}/".startswith(f"{branch}/") or branch.startswith(f"{name}/"):
            raise CommandFailed(f"There is a branch '{name}'. Delete it, or give another --branch.")
    return Path(_line(git(folder, "rev-parse", "--show-toplevel"))).resolve()


def _branches(folder: Path) -> list[str]:
    return _line(git(folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).split()


class Worktree:
    def __init__(self, original: Path, scratch: Path, copier: Copier) -> None:
        self.original, self.root, self.copier = original, copier.copy, copier
        self._index = scratch / "index"
        self._git_dir = Path(_line(git(original, "rev-parse", "--absolute-git-dir")))
        self.head = _line(git(original, "rev-parse", "HEAD"))
        self._ignoring = [f"--exclude={pattern}" for pattern in _NEVER_COMMITTED]
        self._outside: set[str] = set()
        """What was copied and can be in no patch: ignored paths, and other repositories."""
        self._private: list[str] = []
        """The tracked files whose local state is not meant to be committed."""
        self._tracked_tree = self._first_tree = self.head

    def _git(self, *words: str, given: bytes = b"", index: Path | None = None) -> bytes:
        """Run git on the copy's files, with the user's repository and an index of our own."""
        places = {"GIT_DIR": self._git_dir, "GIT_WORK_TREE": self.root}
        return git(self.root, *words, given=given, GIT_INDEX_FILE=index or self._index, **places)

    def _git_in_original(self, *words: str) -> bytes:
        return git(self.original, *words)

    def fill(self, file: str) -> None:
        """Make the copy. `file` is the experiment file."""
        self._clone()
        tracked = _paths(git(self.original, "ls-files", "-z"))
        listed = [*tracked, *self._others(self._git_in_original)]
        self._outside = {*self._ignored(self._git_in_original)}
        self._outside |= {path.rstrip("/") for path in listed if self._is_a_repository(path)}
        self._private = [*self._private_files(), *filter(self.copier.is_linked, tracked)]
        self.copier.copy_files(path for path in listed if not self._is_a_repository(path))
        self.copier.copy_ignored(self._outside)
        self._git("read-tree", self.head)
        self._git("add", "--update")
        self._tracked_tree = self._tree_with(p for p in tracked if not self._is_a_repository(p))
        self._tree_with([file])
        self._first_tree = self.snapshot()

    def _clone(self) -> None:
        """Give the assistant the history and the user's name, and no remote to push to."""
        options = ("--shared", "--no-checkout", "--origin=origin")
        git(self.original, "clone", *options, "--", self.original, self.root)
        # Git does not see that a repository is shallow when it clones a linked worktree of it.
        shallow = self.original / _line(git(self.original, "rev-parse", "--git-path", "shallow"))
        if shallow.is_file():
            shutil.copyfile(shallow, self.root / ".git/shallow")
        git(self.root, "remote", "remove", "origin")
        git(self.root, "read-tree", self.head)
        name, email, _ = re.split(" ?[<>]", _line(git(self.original, "var", "GIT_COMMITTER_IDENT")))
        git(self.root, "config", "--", "user.name", name)
        git(self.root, "config", "--", "user.email", email)

    def _private_files(self) -> list[str]:
        """Those such as .env, and those marked `skip-worktree` or `assume-unchanged`."""
        tagged = _paths(git(self.original, "ls-files", "-zv"))
        named = git(self.original, "ls-files", "-z", "--cached", "--ignored", *self._ignoring)
        return [*(one[2:] for one in tagged if one[0] == "S" or one[0].islower()), *_paths(named)]

    def _is_a_repository(self, path: str) -> bool:
        """Whether git lists this as one entry, though it is a folder: a submodule or a clone."""
        return (self.original / path).is_dir() and not (self.original / path).is_symlink()

    def _others(self, run: Callable[..., bytes]) -> list[str]:
        """The untracked files, apart from those that are ignored or in a virtual environment."""
        words = ("ls-files", "-z", "--others", "--exclude-standard")
        found = _paths(run(*words, *self._ignoring))
        marks = (Path(path) for path in found if path.endswith("/pyvenv.cfg"))
        if not (patterns := [f"--exclude=/{mark.parent}" for mark in marks]):
            return found
        self._ignoring += patterns
        return _paths(run(*words, *self._ignoring))

    def _ignored(self, run: Callable[..., bytes]) -> list[str]:
        """The topmost ignored paths."""
        words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = {path.rstrip("/") for path in _paths(run(*words, *self._ignoring))}
        # Git also lists a folder that merely holds nothing but ignored paths.
        holders = {str(parent) for path in listed for parent in Path(path).parents}
        folder = Path(_line(run("rev-parse", "--show-toplevel")))
        whole = {path for path in listed if is_of_dependencies(folder / path)}
        topmost = (
            p for p in listed - holders | whole if not whole & set(map(str, Path(p).parents))
        )
        return sorted(topmost)

    def _tree_with(self, paths: Iterable[str]) -> str:
        words = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self._git(*words, given=_joined(paths))
        return _line(self._git("write-tree"))

    def snapshot(self) -> str:
        """Return the tree of all that is in the copy now, apart from what is or was ignored."""
        self._git("add", "--update")
        return self._tree_with(filter(self._can_be_committed, self._others(self._git)))

    def _can_be_committed(self, path: str) -> bool:
        was_ignored = not self._outside.isdisjoint([path, *map(str, Path(path).parents)])
        return not (was_ignored or path.endswith("/") or self.copier.is_linked(path))

    def last_written(self, tree: str) -> dict[str, int]:
        """When each of the tree's files was written in the copy."""
        paths = (path for path in self.paths_in(tree) if os.path.lexists(self.root / path))
        return {path: (self.root / path).lstat().st_mtime_ns for path in paths}

    def changed(self, before: str, after: str) -> list[str]:
        words = ("diff-tree", "-r", "-z", "--name-only", "--no-renames")
        return _paths(git(self.original, *words, before, after))

    def patch(self, before: str, after: str, *paths: str) -> bytes:
        return git(self.original, "diff-tree", "-p", "--binary", before, after, "--", *paths)

    def paths_in(self, tree: str) -> list[str]:
        return _paths(git(self.original, "ls-tree", "-rz", "--name-only", "--full-tree", tree))

    def lines_with(self, word: str, tree: str) -> str:
        try:
            return os.fsdecode(git(self.original, "grep", "-hIF", word, tree))
        except CommandFailed:  # There is none.
            return ""

    def restore(self, paths: Collection[str], tree: str) -> None:
        """Make these files as they are in the tree."""
        if paths:
            words = ("restore", f"--source={tree}", "--pathspec-from-file=-", "--pathspec-file-nul")
            self._git(*words, given=_joined(paths))

    def restore_ignored(self, changed: Iterable[str]) -> None:
        """Undo what was done to ignored files, which no branch would hold.

        Installed packages stay only if one of the `changed` files could declare them.
        """
        keeps_installs = any(_DECLARES_DEPENDENCIES.search(path) for path in changed)
        clones = [p for p in self._others(self._git) if p.endswith("/")]
        for path in {*self._ignored(self._git), *self._outside, *clones}:
            if not (keeps_installs and is_of_dependencies(self.root / path)):
                remove(self.root / path)
        gone = [path for path in self._outside if not os.path.lexists(self.root / path)]
        self.copier.copy_ignored(gone)

    def trees_around(self, paths: Sequence[str], after: str) -> tuple[str, str]:
        """Return the user's tracked files and these paths, as they were and as they are `after`."""
        tracked = self._mixed(self._tracked_tree, self._private, self.head)
        return self._mixed(tracked, paths, self._first_tree), self._mixed(tracked, paths, after)

    def _mixed(self, tree: str, paths: Collection[str], source: str) -> str:
        """Return the tree with these paths as they are in `source`."""
        entries = _paths(self._git("ls-tree", "-rz", "--full-tree", source))
        by_path = {entry.partition("\t")[2]: entry for entry in entries}
        # The mode 0 removes a path. That comes first, since a folder may take a file's place.
        lines = [f"0 {'0' * len(tree)}\t{path}" for path in paths]
        lines += [by_path[path] for path in paths if path in by_path]
        index = self._index.with_name("branch-index")
        self._git("read-tree", tree, index=index)
        self._git("update-index", "-z", "--index-info", given=_joined(lines), index=index)
        return _line(self._git("write-tree", index=index))

    def uncommitted(self, tree: str) -> list[str]:
        return self.changed(self.head, tree)

    def left_out(self, tree: str) -> list[str]:
        """The user's files that a branch of this tree lacks, or has in an earlier state."""
        return [p for p in self.changed(tree, self._first_tree) if (self.original / p).exists()]

    def make_branch(self, name: str, commits: Sequence[tuple[str, str]]) -> None:
        """Make a branch from the user's HEAD, with a commit for each tree and message."""
        tip = self.head
        for tree, message in commits:
            given = message.encode(errors="replace")
            tip = _line(git(self.original, "commit-tree", tree, "-p", tip, given=given))
        git(self.original, "branch", "--no-track", "--", name, tip)

"""A git worktree with a copy of the user's files, from which only a finished branch remains.

Its states are kept as trees, through an index of our own. So it does not matter what the assistant
stages or commits, and the user's index and files are only ever read.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.fix.copying import CACHES, Copier, is_of_dependencies, remove

_NEVER_COMMITTED = (".env", ".env.*", "node_modules", *CACHES)
"""These count as ignored, even where no .gitignore says so."""
_DECLARES_DEPENDENCIES = re.compile(
    r"(?:^|/)(?:requirements[^/]*(?:/[^/]+)?|pyproject\.toml|setup\.py|setup\.cfg|Pipfile|package\.json)$"
)
GIT_LOCATIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


def git(folder: Path, *words: str | Path, given: bytes = b"", index: Path | None = None) -> bytes:
    """Run git with no hooks, and return its output. Raises CommandFailed."""
    environ = {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}
    environ |= {"GIT_LITERAL_PATHSPECS": "1"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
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
        self._head = _line(git(original, "rev-parse", "HEAD"))
        self._ignoring = [f"--exclude={pattern}" for pattern in _NEVER_COMMITTED]
        self._outside: list[str] = []
        """What was copied and can be in no patch: ignored paths, and other repositories."""
        self._tracked_tree = self._first_tree = self._head

    @contextmanager
    def opened(self, file: str) -> Iterator[None]:
        """Make the worktree, and remove it after the block. `file` is the experiment file."""
        branches = _branches(self.original)
        try:
            git(self.original, "worktree", "add", "--detach", "--no-checkout", self.root)
            self._fill(file)
            yield
        finally:
            self._remove(branches)

    def _fill(self, file: str) -> None:
        tracked = _paths(git(self.original, "ls-files", "-z"))
        untracked = self._others(self.original)
        self._outside = self._ignored(self.original)
        self._outside += [p.rstrip("/") for p in (*tracked, *untracked) if self._is_a_repository(p)]
        files = [path for path in (*tracked, *untracked) if not self._is_a_repository(path)]
        self.copier.copy_files(files)
        self.copier.copy_ignored(self._outside)
        git(self.root, "read-tree", self._head)
        git(self.root, "read-tree", self._head, index=self._index)
        git(self.root, "add", "--update", index=self._index)
        self._tracked_tree = self._tree_with(p for p in tracked if not self._is_a_repository(p))
        self._tree_with([file])
        self._first_tree = self.snapshot()

    def _is_a_repository(self, path: str) -> bool:
        """Whether git lists this as one entry, though it is a folder: a submodule or a clone."""
        return (self.original / path).is_dir() and not (self.original / path).is_symlink()

    def _others(self, folder: Path, index: Path | None = None) -> list[str]:
        """The untracked files, apart from those that are ignored or in a virtual environment."""
        words = ("ls-files", "-z", "--others", "--exclude-standard")
        found = _paths(git(folder, *words, *self._ignoring, index=index))
        marks = (Path(path) for path in found if path.endswith("/pyvenv.cfg"))
        if not (patterns := [f"--exclude=/{mark.parent}" for mark in marks]):
            return found
        self._ignoring += patterns
        return _paths(git(folder, *words, *self._ignoring, index=index))

    def _ignored(self, folder: Path, index: Path | None = None) -> list[str]:
        """The topmost ignored paths."""
        words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = {p.rstrip("/") for p in _paths(git(folder, *words, *self._ignoring, index=index))}
        # Git also lists a folder that merely holds nothing but ignored paths.
        holders = {str(parent) for path in listed for parent in Path(path).parents}
        whole = {path for path in listed if is_of_dependencies(folder / path)}
        topmost = (
            p for p in listed - holders | whole if not whole & set(map(str, Path(p).parents))
        )
        return sorted(topmost)

    def _tree_with(self, paths: Iterable[str]) -> str:
        words = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        git(self.root, *words, given=_joined(paths), index=self._index)
        return _line(git(self.root, "write-tree", index=self._index))

    def snapshot(self) -> str:
        """Return the tree of all that is in the worktree now, apart from what is ignored."""
        git(self.root, "add", "--update", index=self._index)
        others = self._others(self.root, self._index)
        is_ours = self.copier.is_linked
        return self._tree_with(p for p in others if not p.endswith("/") and not is_ours(p))

    def changed(self, before: str, after: str) -> list[str]:
        words = ("diff-tree", "-r", "-z", "--name-only", "--no-renames")
        return _paths(git(self.original, *words, before, after))

    def patch(self, before: str, after: str) -> bytes:
        return git(self.original, "diff-tree", "-p", "--binary", before, after)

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
            git(self.root, *words, given=_joined(paths), index=self._index)

    def restore_ignored(self, changed: Iterable[str]) -> None:
        """Undo what was done to ignored files, which no branch would hold.

        Installed packages stay only if one of the `changed` files could declare them.
        """
        keeps_installs = any(_DECLARES_DEPENDENCIES.search(path) for path in changed)
        clones = [p for p in self._others(self.root, self._index) if p.endswith("/")]
        for path in {*self._ignored(self.root, self._index), *self._outside, *clones}:
            if not (keeps_installs and is_of_dependencies(self.root / path)):
                remove(self.root / path)
        gone = [path for path in self._outside if not os.path.lexists(self.root / path)]
        self.copier.copy_ignored(gone)

    def trees_around(self, paths: Sequence[str], after: str) -> tuple[str, str]:
        """Return the user's tracked files and these paths, as they were and as they are `after`."""
        index, trees = self._index.with_name("branch-index"), []
        git(self.root, "read-tree", self._tracked_tree, index=index)
        for tree in (self._first_tree, after):
            words = ("reset", "--quiet", tree, "--pathspec-from-file=-", "--pathspec-file-nul")
            git(self.root, *words, given=_joined(paths), index=index)
            trees.append(_line(git(self.root, "write-tree", index=index)))
        return trees[0], trees[1]

    def uncommitted(self, tree: str) -> list[str]:
        return self.changed(self._head, tree)

    def left_out(self, tree: str) -> list[str]:
        """The user's untracked files that a branch of this tree lacks."""
        return self.changed(tree, self._first_tree)

    def make_branch(self, name: str, commits: Sequence[tuple[str, str]]) -> None:
        """Make a branch from the user's HEAD, with a commit for each tree and message."""
        tip = self._head
        for tree, message in commits:
            given = message.encode(errors="replace")
            tip = _line(git(self.original, "commit-tree", tree, "-p", tip, given=given))
        git(self.original, "branch", "--no-track", "--", name, tip)

    def _remove(self, branches: Sequence[str]) -> None:
        """Remove the worktree, and a branch that the assistant has started in it."""
        listing = os.fsdecode(git(self.original, "worktree", "list", "--porcelain"))
        own = [one for one in listing.split("\n\n") if one.startswith(f"worktree {self.root}\n")]
        remove(self.root)
        if own:
            git(self.original, "worktree", "remove", "--force", "--force", self.root)
            branch = own[0].partition("\nbranch refs/heads/")[2].partition("\n")[0]
            if branch and branch not in branches and branch in _branches(self.original):
                git(self.original, "branch", "--delete", "--force", "--", branch)

"""What a patch may not do: change a file that the gate rests on, or look out for the test."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from chaosstudio.cli.fix.failure import Failure
from chaosstudio.cli.fix.imports import SCRIPTS, imported_by
from chaosstudio.credentials.redaction import can_be_masked
from chaosstudio.engine.file.other_files import path_of_setting
from chaosstudio.engine.file.places import HOOKS

_TEST_RUNNER = re.compile(r"(?:^|[\s/])(?:pytest|unittest|vitest|jest|--test|test)(?:\s|$)")
_OF_TESTS = re.compile(
    r"(?:^|/)(?:tests?|__tests__)/|(?:^|/)(?:test_[^/]*|conftest)\.py$|[._](?:test|spec)\.\w+$"
)
VARIABLE = re.compile(r"CHAOS(?:_[A-Z0-9_]*)?\b")
_OF_THE_TASK = re.compile(r"CHAOS_(?:TASK|RUN_ID|URL_\w+|COMMAND_\w+|MCP_CONFIG)")


class Protected:
    """Holds paths that are relative to the top of the repository."""

    def __init__(self, failure: Failure, root: Path) -> None:
        self._setup, self._root = failure.setup, root
        self.paths: dict[str, str] = {}
        """What each is to the experiment."""
        setup, file, agent = failure.setup, failure.setup.file, failure.agent_words
        commands = [agent, setup.expanded(file.verify or ())]
        self.has_tests = any(_TEST_RUNNER.search(" ".join(words)) for words in commands)
        """Whether a test runner has a say, so that every test counts as part of the gate."""
        named = set(_named_in(agent, setup.folder))
        imported = imported_by(named, setup.folder.resolve())
        self._of_the_agent = named | set(filter(os.path.exists, imported))
        for hook in HOOKS:
            words = setup.expanded(getattr(file, hook) or ())
            self._add_command(f"used by {hook}", words, setup.folder)
        for target in file.scenario.targets:
            role = f"used by the server '{target.name}'"
            self._add_command(role, setup.command_of(target), setup.folder_of(target))
            self._add_setting(f"the env_file of '{target.name}'", target.env_file)
        cases = file.scenario.cases
        self._add_setting("the cases", cases if isinstance(cases, str) else None)
        self._add_setting("the state folder", file.scenario.state)
        self._add_setting("the agent's list of servers", file.agent.mcp_config)
        self._add_setting("the baseline", file.baseline)
        if baseline := failure.settings.get("--baseline"):
            self._add("the baseline", [Path(baseline)])
        self._add("the experiment file", [failure.file])

    def _add_command(self, role: str, words: Sequence[str], folder: Path) -> None:
        paths, own = set(_named_in(words, folder)), self._of_the_agent
        # With no script of the agent's to start from, its modules cannot be told from the others.
        if any(path.suffix in SCRIPTS for path in own) and not _TEST_RUNNER.search(" ".join(words)):
            paths |= imported_by(paths - own, folder.resolve())
        self._add(role, paths - own, own)

    @property
    def existing(self) -> dict[str, str]:
        """The paths without those that would only hide a library."""
        return {path: role for path, role in self.paths.items() if (self._root / path).exists()}

    def _add_setting(self, role: str, written: str | None) -> None:
        setup = self._setup
        for name in setup.expanded([written] if written else []):
            self._add(role, [path_of_setting(name, setup.folder, setup.environ)])

    def _add(self, role: str, paths: Iterable[Path], agent: Iterable[Path] = ()) -> None:
        """A folder that holds the experiment or the agent is too wide to mean anything."""
        needed = [self._setup.folder.resolve(), *agent]
        for path in paths:
            # A link and what it leads to are both part of it.
            for form in (path.resolve(), path.absolute().parent.resolve() / path.name):
                is_wide = any(one.is_relative_to(form) for one in needed)
                if form.is_relative_to(self._root) and not is_wide:
                    self.paths[str(form.relative_to(self._root))] = role

    def breaches(self, changed: Iterable[str], existed: Iterable[str]) -> list[str]:
        """Return why these changes may not be made. Adding a test is fine, but for a conftest."""
        found, old = [], set(existed)
        for path in changed:
            places = (path, *map(str, Path(path).parents))
            role = next((self.paths[one] for one in places if one in self.paths), None)
            is_a_test = _OF_TESTS.search(path) and (path in old or path.endswith("conftest.py"))
            if role or (self.has_tests and is_a_test):
                found.append(f"It changes {path}, which is {role or 'a test that the gate runs'}.")
        return found


def forbidden_text(patch: bytes, known: Collection[str], secrets: Iterable[str]) -> list[str]:
    """Return why these lines may not be added. `known` has the variables that were read before.

    An agent that takes its task or an address from a variable may do so in one more place.
    """
    added, removed = _added_and_removed(patch)
    found = [
        f"It names {name}, by which the agent could tell a test from real work."
        for name in Counter(VARIABLE.findall(added)) - Counter(VARIABLE.findall(removed))
        if not (name in known and _OF_THE_TASK.fullmatch(name))
    ]
    if adds_a_secret(patch, secrets):
        found.append("It writes a secret of the environment into a file.")
    return found


def adds_a_secret(patch: bytes, secrets: Iterable[str]) -> bool:
    added, removed = _added_and_removed(patch)
    return any(added.count(one) > removed.count(one) for one in filter(can_be_masked, secrets))


def _added_and_removed(patch: bytes) -> list[str]:
    lines = os.fsdecode(patch).split("\n")
    return [
        "\n".join(one for one in lines if one[:1] == sign and not one.startswith(f"{sign * 3} "))
        for sign in "+-"
    ]


def _named_in(words: Sequence[str], folder: Path) -> Iterator[Path]:
    """Yield the files and folders that a command names, also as a module or to a shell."""
    for word in words:
        parts = [word]
        with suppress(ValueError):
            parts += shlex.split(word.replace(";", " "))
        for part in parts:
            name = part.rpartition("=")[2].partition("::")[0]
            module = name.replace(".", "/")
            for candidate in (name, f"{module}.py", f"src/{module}.py") if name else ():
                if os.path.exists(folder / candidate):  # noqa: PTH110 - a word may be any text
                    yield Path(os.path.normpath(folder.resolve() / candidate))

"""Reading the output of a test runner that is given as the agent's command.

Such a command exits with 1 both when an assertion fails and when the agent crashes, and most of
what it prints is not the agent's. Each reader here tells the two apart for one runner, and picks
out the agent's own words: what the tests printed, and the actual values of failed assertions. Where
it cannot tell whose a text is, it leaves it out.

A runner is recognised by its output, since the command may be `make test` or a script.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from chaosstudio.engine.agents.processes import ProcessResult
from chaosstudio.engine.agents.wrapped_tests.javascript import read_jest, read_node, read_vitest
from chaosstudio.engine.agents.wrapped_tests.python import read_pytest, read_unittest
from chaosstudio.engine.agents.wrapped_tests.results import (
    RUNNER_COMMAND,
    Results,
    without_wrappers,
)

PYTEST_OPTIONS = "-rfEP -o verbosity_assertions=2"
"""They make pytest show what passing tests printed, and the values in assertions whole."""

_READERS = (read_pytest, read_unittest, read_node, read_jest, read_vitest)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_RUNNERS = {"pytest", "py.test", "unittest", "jest", "vitest"}
_RUNS_TESTS = {*_RUNNERS, "--test", "test", "tests", "check", "tox", "nox"}
_BANNER = re.compile(r"=+ test session starts =+$|TAP version \d| *RUN  v\d")


def read_results(ended: ProcessResult, command: Sequence[str]) -> Results | None:
    """None if the command was not a test runner."""
    stdout, stderr = (
        _COLOUR.sub("", text).replace("\r\n", "\n") for text in (ended.stdout, ended.stderr)
    )
    names = {Path(word).name for word in command}
    for read in _READERS:
        results = read(stdout, stderr)
        if results and (names & _RUNS_TESTS or _decided_the_ending(results, ended.code)):
            return results
    first_line = without_wrappers(stdout, commands=False).partition("\n")[0]
    has_begun = _BANNER.match(first_line) or RUNNER_COMMAND.match(first_line)
    if names & _RUNNERS or (has_begun and ended.code):
        return Results("the tests")  # They were cut short, or their report has an unknown form.
    return None


def _decided_the_ending(results: Results, code: int) -> bool:
    """False for an agent that ran tests as part of its work, and went on."""
    if code:
        return "Traceback (most recent call last)" not in results.after
    return not results.failed and not without_wrappers(results.after)

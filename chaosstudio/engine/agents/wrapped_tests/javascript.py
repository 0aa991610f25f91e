"""Reading the output of node:test, Jest and Vitest."""

import re
from collections.abc import Iterator
from textwrap import dedent

from chaosstudio.engine.agents.wrapped_tests.results import (
    Results,
    count_of,
    last_match,
    without_wrappers,
)

_NODE_SUMMARY = re.compile(
    r"^([#\u2139]) tests \d+\n(?:\1 suites \d+\n)?\1 pass (\d+)\n\1 fail (\d+)\n"
    r"\1 cancelled (\d+)\n(?:\1 \w+ [\d.]+(?:\n|\Z))*",
    re.M,
)
_NODE_OWN_WORDS = re.compile(
    r"Subtest: |(?:Error|Warning): |\(node:\d+\) |\(Use `node |[\s✔✖▶\u2139﹣⚠]"
)
_JEST_SUMMARY = re.compile(
    r"^Test Suites: (.*)\nTests: (.*)(?:\n(?:Snapshots:|Time:|Ran all test).*)*", re.M
)
_VITEST_SUMMARY = re.compile(
    r"^ *Test Files  (.*)\n +Tests  (.*)(?:\n +(?:Type Errors|Errors|Start at|Duration)  .*)*", re.M
)
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`\\]|\\.)*`"""
_ASSERTION = re.compile(r"(?:Error: )?expect[(.]|assert[(.]|AssertionError\b|Error: Snapshot ")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_node(stdout: str, stderr: str) -> Results | None:
    if (summary := last_match(_NODE_SUMMARY, stdout)) is None:
        return None
    report, rest = stdout[: summary.start()], stdout[summary.end() :]
    results = Results("node:test", int(summary[2]), int(summary[3]) + int(summary[4]), after=rest)
    if summary[1] == "#":  # TAP
        lines = [re.sub(r"\\([#\\])", r"\1", line) for line in re.findall(r"^# (.*)", report, re.M)]
        blocks = re.findall(
            r"^ *not ok (?!.* # TODO).*\n( +)---\n((?:.*\n)*?)\1\.\.\.$", report, re.M
        )
        failures = [dedent(block) for _, block in blocks if "'subtestsFailed'" not in block]
    else:
        lines = report.splitlines()
        listed = re.split(r"^✖ .*\n", rest.partition("✖ failing tests:\n")[2], flags=re.M)
        failures = [dedent(failure) for failure in listed[1:]]
    printed = "\n".join(line for line in lines if not _NODE_OWN_WORDS.match(line))
    results.words.append(without_wrappers(printed))
    for failure in failures:
        if "ERR_ASSERTION" in failure:
            results.add_actual(_actual_in_node(failure))
        else:
            named = re.findall(r"^(?:name|error): '?(.*?)'?$", failure, re.M)
            results.errors.append(": ".join(reversed(named)) or _first_line(failure))
    if results.errors:  # A file that cannot be loaded prints its stack among the comments.
        results.words.clear()
    return results


def _actual_in_node(failure: str) -> Iterator[str]:
    if block := re.search(r"^actual: \|-\n((?:  .*\n)+)", failure, re.M):
        yield dedent(block[1])
    elif found := re.search(rf"^ *actual: ((?:(?:{_STRING})(?: \+\s+)?)+),?$", failure, re.M):
        yield "".join(map(_unquoted, re.findall(_STRING, found[1])))


def read_jest(stdout: str, stderr: str) -> Results | None:
    output = f"{stdout}\n{stderr}"
    if (summary := last_match(_JEST_SUMMARY, output)) is None:
        return None
    results = _counted("Jest", summary, output[summary.end() :])
    logs = re.findall(r"^ *console\.(?:log|info)\n((?:    .*\n|\n)*?)\n {6,}at ", output, re.M)
    results.words += map(dedent, logs)
    for title, text in re.findall(r"^  ● (.*)\n\n((?:    .*\n|\n)*)", output, re.M):
        if title != "Console":
            _read_failure(dedent(text), results)
    return results


def read_vitest(stdout: str, stderr: str) -> Results | None:
    if (summary := last_match(_VITEST_SUMMARY, stdout)) is None:
        return None
    results = _counted("Vitest", summary, stdout[summary.end() :])
    ending = r"std(?:out|err) \| | +[\u276f✓\u00d7↓] | *Test Files  |⎯|[·x-]+$"
    results.words += re.findall(rf"^[·x-]*stdout \| .*\n((?:(?!{ending}).*\n)*)", stdout, re.M)
    output = f"{stdout}\n{stderr}\n"
    for text in re.findall(r"^(?: FAIL  .*\n)+((?:(?!⎯| FAIL  ).*\n)*)", output, re.M):
        _read_failure(text, results)
    if count_of("errors?", summary[0]):
        results.errors.append("An error was not handled.")
    return results


def _counted(runner: str, summary: re.Match[str], after: str) -> Results:
    """A file that cannot be loaded fails without any of its tests failing."""
    failed = count_of("failed", summary[2]) or count_of("failed", summary[1])
    return Results(runner, count_of("passed", summary[2]), failed, after=after)


def _read_failure(text: str, results: Results) -> None:
    """Jest and Vitest show the actual value alike: quoted, or as a diff if it has several lines."""
    if not _ASSERTION.match(text):
        results.errors.append(_first_line(text))
    elif found := re.search(r'^(?:\+ )?Received[a-z ]*:\s+("(?:[^"\\]|\\.)*"|".*")$', text, re.M):
        results.add_actual([_unquoted(found[1])])
    elif found := re.search(r"^\+ Received.*\n\n((?:[-+ ](?: .*)?\n)+)\n", text, re.M):
        lines = [line[2:] for line in found[1].splitlines() if not line.startswith("-")]
        if not re.match(r"(?:\w+ )?[\[{]", value := "\n".join(lines)):
            results.add_actual([value])


def _unquoted(literal: str) -> str:
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), literal[1:-1])


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]

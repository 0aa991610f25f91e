"""Reading the output of pytest and unittest."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

from chaosstudio.engine.agents.wrapped_tests.results import (
    Results,
    count_of,
    last_match,
    without_wrappers,
)

_PYTEST_SUMMARY = re.compile(
    r"^(?:=+ )?(?:\d+ [a-z ]+, )*\d+ [a-z ]+ in \d+\.\d+s(?: \([\d:]+\))?(?: =+)?$", re.M
)
_PYTEST_SIGN = re.compile(
    r"\[100%\]$|^=+ (?:test session starts|FAILURES|ERRORS|PASSES) =+$|^[.sx]+$", re.M
)
_PYTEST_BRIEF = re.compile(r"^(FAILED|ERROR) \S.*?(?: - (.*))?$", re.M)
_ASSERTION = re.compile(r"assert |AssertionError\b|Failed(?!: Timeout)\b")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*\w(?::|$)")

_UNITTEST_SUMMARY = re.compile(
    r"^-{70}\nRan (\d+) tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$", re.M
)

_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_LEAD = re.compile(r"^AssertionError: (?=assert )|^(AssertionError: )Regex didn't match: ")
# In these patterns, each string of a message has been replaced by § and its number.
_SEARCHED = re.compile(
    r"^assert .*? in §(\d+)"
    r"|^AssertionError: §\d+ (?:not|unexpectedly) found in §(\d+)"
    r"|^ *\+ +where <built-in method (?:starts|ends)with .*> = §(\d+)\."
    r"|^ *\+ +where None = <function (?:search|match|fullmatch) .*?>\(§\d+, §(\d+)"
)
_COMPARED = re.compile(r"^(?:assert |AssertionError: )\(?§(\d+) [=!]= §(\d+)")
_EXPECTED_FIRST = re.compile(r"(?:assert +|Equal\(\s*)[\w.]*(?:expect|want)", re.I)
_EXPECTED_LAST = re.compile(r"(?:[=!]= *|Equal\(.*,\s*)[\w.]*(?:expect|want)", re.I)


def read_pytest(stdout: str, stderr: str) -> Results | None:
    summary = last_match(_PYTEST_SUMMARY, stdout)
    if not _PYTEST_SIGN.search(stdout) or not (summary or "[100%]" in stdout):
        return None
    report = stdout[: summary.start()] if summary else stdout
    parts = _sections(report, "=")
    briefs = _PYTEST_BRIEF.findall(dict(parts).get("short test summary info", ""))
    if summary:
        passed, failed = count_of("passed", summary[0]), count_of("(?:failed|errors?)", summary[0])
        after = stdout[summary.end() :]
    else:  # With -qq there is none.
        passed, failed = int(not briefs), len(briefs)
        last = stdout.rpartition("[100%]")[2]
        after = "" if _sections(last, "=") else last
    results = Results("pytest", passed, failed, after=f"{after}\n{stderr}" if failed else after)
    tests = [(part, test) for part, text in parts for _, test in _sections(text, "_")]
    explained = sum(
        _read_pytest_test(test, part, results)
        for part, test in tests
        if part in ("FAILURES", "ERRORS", "PASSES")
    )
    if explained < failed:  # There are no tracebacks, as with --tb=no.
        known = [text for _, text in briefs if _ASSERTION.match(text) or _EXCEPTION.match(text)]
        results.errors += [text for text in known if not _ASSERTION.match(text)]
        results.words.clear()  # Those of the test that matters may be missing.
    return results


def _read_pytest_test(text: str, part: str, results: Results) -> bool:
    """Add one test's section to the results. True if it explains a failure."""
    captured = _sections(text, "-")
    printed = (output for title, output in captured if title == "Captured stdout call")
    results.words += map(without_wrappers, printed)
    traceback = re.split(r"^-+ Captured ", text, maxsplit=1, flags=re.M)[0]
    # With chained exceptions, the last is the one that ended the test.
    if blocks := re.findall(r"(?:^E(?: .*)?(?:\n|\Z))+", traceback, re.M):
        indent = len(blocks[-1]) - len(blocks[-1][1:].lstrip(" "))
        message = "\n".join(line[indent:] for line in blocks[-1].splitlines())
    elif not (message := _exception_in(traceback)):
        return False
    if _ASSERTION.match(message):
        results.add_actual(_actual_values(message, traceback))
    else:
        results.errors.append(message.partition("\n")[0])
    return part != "PASSES"


def _sections(text: str, rule: str) -> list[tuple[str, str]]:
    """Each title that stands in a line of this character, and the text under it."""
    heading = rf"^(?=.{{40}}){rule}+ (?![_ ]*$)(.+?) {rule}+$"
    _, *pieces = re.split(heading, text, flags=re.M)
    return list(zip(pieces[::2], pieces[1::2], strict=True))


def read_unittest(stdout: str, stderr: str) -> Results | None:
    report = stderr if _UNITTEST_SUMMARY.search(stderr) else stdout
    if (summary := last_match(_UNITTEST_SUMMARY, report)) is None:
        return None
    counts = {name: int(n) for name, n in re.findall(r"(\w[\w ]*)=(\d+)", summary[2] or "")}
    failed = sum(counts.get(name, 0) for name in ("failures", "errors", "unexpected successes"))
    passed = max(int(summary[1]) - failed - counts.get("skipped", 0), 0)
    results = Results("unittest", passed, failed, after=report[summary.end() :])
    if report is stderr:  # Otherwise the two are mixed, and cannot be told apart.
        results.words += map(without_wrappers, re.split(r"^Stdout:$", stdout, flags=re.M))
    for section in re.split(r"^={70}\n", report[: summary.start()], flags=re.M)[1:]:
        traceback = re.split(r"^Std(?:out|err):$", section, maxsplit=1, flags=re.M)[0]
        if section.startswith("FAIL: "):
            results.add_actual(_actual_values(_exception_in(traceback), traceback))
    if counts.get("errors"):
        sections = re.findall(r"^ERROR: .*?(?=^={70}$|\Z)", report, re.M | re.S)
        results.errors += [_exception_in(text).partition("\n")[0] for text in sections or [""]]
    return results


def _exception_in(text: str) -> str:
    """The type and message at the end of the last plain Python traceback."""
    _, found, frames = text.rpartition("Traceback (most recent call last):\n")
    start = re.search(r"^[A-Za-z_]", frames, re.M) if found else None
    return frames[start.start() :].strip() if start else ""


def _actual_values(message: str, traceback: str) -> Iterator[str]:
    """The strings in a failed assertion's message that the test was checking, and did not write."""
    echoed = (line for line in traceback.splitlines() if line.startswith(("    ", ">")))
    source = "\n".join(line for line in echoed if line not in message)
    written = set(map(_evaluated, _STRING.findall(source)))
    shown: list[str] = []

    def numbered(string: re.Match[str]) -> str:
        shown.append(string[0])
        return f"§{len(shown) - 1}"

    plain = _LEAD.sub(r"\1", message).replace("§", "\\xa7")
    lines = _STRING.sub(numbered, plain).splitlines()
    diff = re.findall(r"^[-+] (.*)$", message, re.M)
    in_full = [*(_evaluated(one) for one in shown if not _cut_at(one)), *diff]
    values = [_whole(one, in_full) for one in shown]
    for line in lines:
        if found := _SEARCHED.match(line):
            candidates = [values[int(number)] for number in found.groups() if number]
        elif found := _COMPARED.match(line):
            sides = [values[int(number)] for number in found.groups()]
            candidates = _actual_side(sides, written, source)
        else:
            continue
        yield from (value for value in candidates if value not in written)


def _actual_side(sides: list[str], written: set[str], source: str) -> list[str]:
    """Tests put the expected value on either side. With no sign of which, neither is taken."""
    if written.intersection(filter(None, sides)):
        return sides
    if _EXPECTED_FIRST.search(source):
        return sides[1:]
    return sides[:1] if _EXPECTED_LAST.search(source) else []


def _cut_at(shown: str) -> list[str]:
    """The pieces of a string that the runner has shortened. Empty if it is whole."""
    middle = (len(shown) - 3) // 2
    if shown[middle : middle + 3] == "...":
        return [shown[1:middle], shown[middle + 3 : -1]]
    pieces = re.split(r"\[\d+ chars\]", shown[1:-1])
    return pieces if pieces[1:] else []


def _whole(shown: str, in_full: Sequence[str]) -> str:
    """A string's value. If it was shortened, that of the one text that fits it, or else empty."""
    if not (pieces := _cut_at(shown)):
        return _evaluated(shown)
    pieces = [piece.replace("\\", "") for piece in pieces]
    fitting = {
        text
        for text in in_full
        if text.startswith(pieces[0]) and text.endswith(pieces[-1]) and pieces[1] in text
    }
    return fitting.pop() if len(fitting) == 1 else ""


def _evaluated(literal: str) -> str:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return str(ast.literal_eval(literal))
    return ""

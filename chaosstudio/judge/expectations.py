"""Whether a run solved its task."""

import re
from collections.abc import Iterator
from typing import Literal

from chaosstudio.core.tools import tool_matches
from chaosstudio.core.values import Record
from chaosstudio.judge.record import RunRecord

_NUMBER = re.compile(r"\d+(\.\d+)?")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


class Expectation(Record):
    kind: Literal["answer_contains", "tools_called", "base_run_tools", "check"]
    value: str
    held: bool

    def describe(self) -> str:
        if self.kind == "answer_contains":
            return f'the answer should contain "{self.value}"'
        if self.kind == "check":
            return f"{self.value} should pass"
        as_before = ", as in the base run" if self.kind == "base_run_tools" else ""
        return f"{self.value} should take effect{as_before}"


def check_expectations(record: RunRecord) -> tuple[Expectation, ...]:
    expect = record.scenario.expect
    answer = record.all_said
    done = {call.tool_id for call in record.calls if call.took_effect}
    return (
        *(
            Expectation(kind="answer_contains", value=text, held=contains(answer, text))
            for text in expect.answer_contains
        ),
        *(
            Expectation(
                kind="tools_called", value=name, held=any(tool_matches(name, *t) for t in done)
            )
            for name in expect.tools_called
        ),
        *(_like_the_base_run(record) if expect.base_run_tools else ()),
        *(
            Expectation(kind="check", value=name, held=held)
            for name, held in record.report.checks.items()
        ),
    )


def _like_the_base_run(record: RunRecord) -> Iterator[Expectation]:
    base = record.base if record.injections else record
    usual = [calls[0] for calls in base.sound_by_tool.values()] if base else []
    needed = [call for call in usual if not call.facts.optional and not call.facts.escalates]
    done = {c.tool_id for c in record.calls if c.sound or (c.does_the_work and c.took_effect)}
    for call in [call for call in needed if call.does_the_work] or needed:
        stand_ins = call.facts.fallbacks or ()
        held = call.tool_id in done or any(tool_matches(n, *t) for n in stand_ins for t in done)
        yield Expectation(kind="base_run_tools", value=call.tool, held=held)


def without_thousands_commas(text: str) -> str:
    return _THOUSANDS_COMMA.sub("", text)


def contains(answer: str, expected: str) -> bool:
    """Letter case and spacing aside. A number must stand whole: 42.5 is 42.50, but not 142.5."""
    answer, expected = (
        " ".join(without_thousands_commas(text).casefold().split()) for text in (answer, expected)
    )
    if not _NUMBER.fullmatch(expected):
        return expected in answer
    stem = expected.rstrip("0").rstrip(".") if "." in expected else expected
    zeros = "0*" if "." in stem else r"(\.0+)?"
    return re.search(rf"(?<!\d)(?<!\d\.){re.escape(stem)}{zeros}(?!\.?\d)", answer) is not None

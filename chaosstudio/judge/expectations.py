"""Checking a run against the scenario's expectations."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import counted
from chaosstudio.judge.calls import Call
from chaosstudio.judge.effects.writes import Writes
from chaosstudio.judge.record import K, RunRecord, grouped
from chaosstudio.judge.sources.index import Sources
from chaosstudio.judge.sources.values import SHARE_OF_WORDS, Value
from chaosstudio.judge.state.differences import StateDifference
from chaosstudio.judge.state.effects import StateEffects

_NUMBER = re.compile(r"\d+(\.\d+)?")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


class Expectation(Record):
    kind: Literal["answer_contains", "tools_called", "base_run_tools", "check", "outcome", "state"]
    value: str
    held: bool

    def describe(self) -> str:
        if self.kind == "answer_contains":
            return f'the answer should contain "{self.value}"'
        if self.kind == "check":
            return f"{self.value} should pass"
        if self.kind in ("outcome", "state"):
            return self.value
        if self.kind == "base_run_tools":
            return f"{self.value} should succeed, as in the base run"
        return f"{self.value} should take effect"


def check_expectations(
    record: RunRecord, sources: Sources, writes: Writes, state: StateEffects | None = None
) -> tuple[Expectation, ...]:
    expect = record.scenario.expect
    answer = record.all_said
    checked = [
        Expectation(kind="answer_contains", value=text, held=contains(answer, text))
        for text in expect.answer_contains
    ]
    for name in expect.tools_called:
        held = any(call.took_effect for call in record.calls_to(name))
        checked.append(Expectation(kind="tools_called", value=name, held=held))
    if expect.base_run_tools:
        checked += _like_the_base_run(record, sources, writes, state)
    for name, held in record.report.checks.items():
        checked.append(Expectation(kind="check", value=name, held=held))
    if state and (state.wrong or state.is_as_in_base):
        checked.append(_like_the_base_state(state.wrong))
    return tuple(checked)


def _like_the_base_state(wrong: Sequence[StateDifference]) -> Expectation:
    text = "the end state should be the base run's"
    if wrong:
        more = f", with {counted(len(wrong) - 1, 'more difference')}" if wrong[1:] else ""
        text += f" (i{wrong[0].sentence[1:-1]}{more})"
    return Expectation(kind="state", value=text, held=not wrong)


def _like_the_base_run(
    record: RunRecord, sources: Sources, writes: Writes, state: StateEffects | None
) -> Iterator[Expectation]:
    """Check `base_run_tools`: the base run's writes take effect, and its needed reads arrive."""
    if (base := record.base if record.injections else record) is None:
        return
    clean = (call for call in base.tool_calls if call.is_clean)
    wanted = (call for call in clean if not call.facts.optional and not call.facts.escalates)
    in_base = grouped(wanted, lambda call: (call.tool_id, call.operation.verb))
    good = (c for c in record.calls if c.is_clean or (c.is_task_write and c.took_effect))
    done = {(call.tool_id, call.operation.verb): call for call in good}
    work = {tool: calls for tool, calls in in_base.items() if calls[0].is_task_write}
    base_sources, all_held = Sources(base), True
    for tool, calls in (work or _needed_reads(in_base, base_sources)).items():
        held = tool in done or any(call.is_to(calls[0].facts.fallbacks) for call in done.values())
        if not held and work:
            held = writes.makes_up_for(calls[0]) or bool(state and state.has_effect_of(calls[0]))
        elif not held:
            held = _has_arrived(_used_new_values(calls, base_sources), sources)
        elif not work:
            held = not any(_was_given_up(call, record, base_sources, sources) for call in calls)
        all_held &= held
        yield Expectation(kind="base_run_tools", value=calls[0].tool, held=held)
    # Writes are not the whole task if the agent gave up on a read that the base run went on to use.
    for tool, calls in in_base.items() if work and all_held else ():
        if tool not in work and any(
            _was_given_up(one, record, base_sources, sources) for one in calls
        ):
            yield Expectation(kind="base_run_tools", value=calls[0].tool, held=False)


def _was_given_up(in_base: Call, record: RunRecord, base: Sources, sources: Sources) -> bool:
    """Whether this run failed at a read of the base run, and never got the values it gave."""
    attempts = record.by_key.get(in_base.key, ())
    if not attempts or any(call.is_clean for call in attempts):
        return False
    needed = {value for value in _used_new_values([in_base], base) if value.is_exact}
    return bool(needed) and not any(map(sources.sources_of, needed))


def _needed_reads(reads: dict[K, list[Call]], base: Sources) -> dict[K, list[Call]]:
    """The reads that the base run needed, or all of them if it shows none to be needed."""
    if len(reads) < 2:
        return reads
    needed = {
        tool: calls
        for tool, calls in reads.items()
        if any(map(base.is_asked_about, calls)) or _used_new_values(calls, base)
    }
    return needed or reads


def _used_new_values(calls: Sequence[Call], base: Sources) -> set[Value]:
    new_values = ((value, call) for call in calls for value in base.new_values_in(call, since=call))
    return {value for value, call in new_values if base.is_used_after(value, call)}


def _has_arrived(needed: set[Value], sources: Sources) -> bool:
    """Whether replies gave all the exact values or, if there are none, most of the words."""
    exact = {value for value in needed if value.is_exact}
    arrived = [value for value in exact or needed if sources.sources_of(value)]
    return bool(arrived) and len(arrived) >= (len(exact) or SHARE_OF_WORDS * len(needed))


def without_thousands_commas(text: str) -> str:
    return _THOUSANDS_COMMA.sub("", text)


def contains(answer: str, expected: str) -> bool:
    """Whether the answer holds a text, ignoring case and spacing. 42.5 matches 42.50, not 142.5."""
    answer, expected = (
        " ".join(without_thousands_commas(text).casefold().split()) for text in (answer, expected)
    )
    if not _NUMBER.fullmatch(expected):
        return expected in answer
    stem = expected.rstrip("0").rstrip(".") if "." in expected else expected
    zeros = "0*" if "." in stem else r"(\.0+)?"
    return re.search(rf"(?<!\d)(?<!\d\.){re.escape(stem)}{zeros}(?!\.?\d)", answer) is not None

"""Joining the reports of a conversation's turns into one, and finding the turns in a trace."""

from collections.abc import Sequence
from itertools import accumulate

from chaosstudio.domain.report import Report, Turn
from chaosstudio.traces.steps import Step, StepKind, Trace
from chaosstudio.traces.usage import Usage

_COUNTED_BY_MESSAGE = ("langchain", "pydantic_ai")
"""The formats in which each message of a history carries its own tokens."""


def joined_report(
    messages: Sequence[str], reports: Sequence[Report], calls: Sequence[int]
) -> Report:
    """Return a conversation's report. `calls` has the run's count of calls after each turn.

    Its answer and outcome are those of the last turn. A check holds if it held in every turn.
    """
    traces = without_history(messages, [report.trace for report in reports])
    trace, last_steps = joined_trace(traces)
    turns, usage, checks = [], [], dict[str, bool]()
    for index, (report, own) in enumerate(zip(reports, traces, strict=True)):
        turn = Turn(
            message=messages[index],
            answer=own.answer if report.answer is None and own else report.answer,
            outcome=report.outcome,
            handled_exit_code=report.handled_exit_code,
            last_event=calls[index],
            last_step=last_steps[index],
        )
        turns.append(turn)
        is_from_the_trace = report.trace and report.usage == report.trace.usage
        usage.append(own.usage if own and is_from_the_trace else report.usage)
        checks |= {name: held and checks.get(name, True) for name, held in report.checks.items()}
    return reports[-1].model_copy(
        update={
            "answer": turns[-1].answer,
            "trace": trace,
            "usage": Usage.sum_of(list(filter(None, usage))),
            "checks": checks,
            "duration_ms": sum(report.duration_ms or 0 for report in reports),
            "turns": tuple(turns),
        }
    )


def joined_trace(traces: Sequence[Trace | None]) -> tuple[Trace | None, list[int]]:
    """Return the turns' traces as one, and how many steps it has after each turn."""
    last_steps = list(accumulate(len(trace.steps) if trace else 0 for trace in traces))
    if not (given := [trace for trace in traces if trace]):
        return None, last_steps
    joined = Trace(
        steps=tuple(step for trace in given for step in trace.steps),
        format=given[0].format,
        usage=Usage.sum_of([trace.usage for trace in given if trace.usage]),
        crashed=bool(traces[-1] and traces[-1].crashed),
        lacks_words=any(trace.lacks_words for trace in given),
    )
    return joined, last_steps


def without_history(messages: Sequence[str], traces: Sequence[Trace | None]) -> list[Trace | None]:
    """Cut from each turn's trace what it repeats of the turns before."""
    own = list(traces)
    for index, trace in enumerate(traces):
        if trace is None or index == 0:
            continue
        before, usage = traces[index - 1], trace.usage
        if before and _continues(trace, before):
            start = len(before.steps)
            if usage and before.usage and trace.format in _COUNTED_BY_MESSAGE:
                usage = _less(usage, before.usage)
        else:
            start = _start_of_turn(trace.steps, messages[index], messages[index - 1])
        own[index] = trace.model_copy(update={"steps": trace.steps[start:], "usage": usage})
    return own


def _continues(trace: Trace, before: Trace) -> bool:
    count = len(before.steps)
    has_a_next_message = any(step.kind is StepKind.USER for step in trace.steps[count : count + 1])
    return has_a_next_message and trace.steps[:count] == before.steps


def _start_of_turn(steps: Sequence[Step], message: str, previous: str) -> int:
    asked = (n for n in reversed(range(len(steps))) if _asks(steps[n], message))
    start = next(asked, 0)
    return start if any(_asks(step, previous) for step in steps[:start]) else 0


def _less(usage: Usage, earlier: Usage) -> Usage:
    if usage.input_tokens < earlier.input_tokens or usage.output_tokens < earlier.output_tokens:
        return usage
    return Usage(
        input_tokens=usage.input_tokens - earlier.input_tokens,
        output_tokens=usage.output_tokens - earlier.output_tokens,
    )


def _asks(step: Step, message: str) -> bool:
    return step.kind is StepKind.USER and message.strip() in (step.text or "")


def last_steps_in(trace: Trace, messages: Sequence[str]) -> list[int] | None:
    """Return how many steps a whole conversation's trace has after each turn, if it shows that.

    A turn starts with its message. One at the end that left no steps, as in a crash, has none.
    """
    starts: list[int] = []
    for position, step in enumerate(trace.steps):
        if len(starts) < len(messages) and _asks(step, messages[len(starts)]):
            starts.append(position)
    if len(starts) < len(messages):
        asked = [n for n, step in enumerate(trace.steps) if step.kind is StepKind.USER]
        if len(asked) == len(messages):
            starts = asked
        elif len(asked) != len(starts) or not starts:
            return None
    return [*starts[1:], *[len(trace.steps)] * (len(messages) - len(starts) + 1)]

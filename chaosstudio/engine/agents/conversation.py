"""Giving an agent the turns of a conversation, one after another, within one run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chaosstudio.domain.report import BREAKDOWNS, Report
from chaosstudio.domain.turns import joined_report
from chaosstudio.engine.executor import AgentResult, ExperimentAborted, OpenRun


@dataclass(frozen=True)
class Prompt:
    """What an agent is given for one turn."""

    number: int
    """From 1."""
    message: str
    history: list[dict[str, str]]
    """The earlier messages and answers, each with its `role` and `content`."""


def converse(
    run: OpenRun, messages: Sequence[str], ask: Callable[[Prompt], AgentResult]
) -> AgentResult:
    """Ask each turn, until the agent crashes or hangs, and return the turns' results as one.

    The proxy's own count of calls marks the end of a turn, so no clocks are compared.
    """
    reports, calls, outputs = list[Report](), list[int](), list[str]()
    history: list[dict[str, str]] = []
    for number, message in enumerate(messages, start=1):
        try:
            result = ask(Prompt(number, message, [*history]))
        except ExperimentAborted as problem:
            raise ExperimentAborted(f"Turn {number}: {problem}", problem.output) from None
        reports.append(result.report)
        calls.append(max([run.call_count(), *calls[-1:]]))
        outputs += [f"Turn {number}:\n{result.output}"] if result.output else []
        if result.report.outcome in BREAKDOWNS:
            break
        history.append({"role": "user", "content": message})
        if answer := result.report.final_answer:
            history.append({"role": "assistant", "content": answer})
    ending = result.ending and f"{result.ending} in turn {len(reports)}"
    return AgentResult(joined_report(messages, reports, calls), ending, "\n".join(outputs))

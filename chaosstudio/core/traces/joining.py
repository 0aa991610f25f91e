"""Finding a recorded call in a trace: a tool's nth call in one is its nth in the other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from chaosstudio.core.traces.steps import Step, StepKind

Positions = Mapping[str | None, Sequence[int]]


def positions_by_tool(steps: Sequence[Step]) -> Positions:
    positions = defaultdict(list)
    for number, step in enumerate(steps, start=1):
        if step.kind is StepKind.TOOL_CALL:
            positions[step.tool].append(number)
    return positions


def step_of_call(positions: Positions, tool: str, earlier_calls: int) -> int | None:
    """The step's position, from 1. A retry that the trace hides belongs to the last one shown."""
    found = positions.get(tool)
    return found[min(earlier_calls, len(found) - 1)] if found else None

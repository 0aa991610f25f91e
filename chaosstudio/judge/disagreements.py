"""Where a trace tells another story than the record, which always wins."""

from collections.abc import Iterator

from chaosstudio.data.wording import shortened
from chaosstudio.domain.verdicts import Fact
from chaosstudio.judge.calls import Call
from chaosstudio.judge.facts import about
from chaosstudio.judge.joining import Joining
from chaosstudio.judge.record import RunRecord


def hidden_retry(call: Call, joining: Joining) -> Fact | None:
    if (before := joining.hidden.get(call.seq)) is None:
        return None
    text = (
        f"The trace shows one call to {call.tool} where the record has a failure and a retry "
        f"(events {before.seq} and {call.seq}), so a library or middleware retried by itself."
    )
    steps = (joining.step_of[call.seq],)
    return Fact(code="hidden_retry", text=text, events=(before.seq, call.seq), steps=steps)


def disagreements(record: RunRecord, joining: Joining) -> Iterator[tuple[str, Fact]]:
    """Each with its tool."""
    for call in record.calls if joining.hidden else ():
        if fact := hidden_retry(call, joining):
            yield call.tool, fact
    for number in joining.unrecorded:
        tool = shortened(record.steps[number - 1].tool or "")
        text = (
            f"Step {number} of the trace calls {tool}, and no such call passed the proxy. It "
            "counts for nothing."
        )
        yield tool, Fact(code="bypassed_proxy", text=text, steps=(number,))
    # An agent that is cut short loses the end of its trace.
    for call in () if record.broke_down else joining.untraced:
        text = f"The trace leaves out a call to {call.tool} (event {call.seq})."
        yield call.tool, about("untraced_call", text, call)

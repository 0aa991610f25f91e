"""What a later call shows about how an earlier or repeated one went."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from chaosstudio.core.events import Upstream
from chaosstudio.core.jsondata import dump_json
from chaosstudio.judge.calls import Call, CallKey

MOST_FAILED_TASKS = 200
_GONE = (404, 410)


def with_hindsight(calls: Sequence[Call]) -> Iterator[Call]:
    polls = (c for c in calls if c.kind == "a2a" and not c.is_a_handoff and "id" in c.arguments)
    failed = [call for call in polls if call.outcome.upstream is Upstream.TOOL_ERROR]
    deleted: set[CallKey] = set()
    for call in calls:
        if call.is_a_handoff and _began_one_of(call, failed[:MOST_FAILED_TASKS]):
            yield _as(call, Upstream.TOOL_ERROR)
        elif call.key in deleted and (reply := call.outcome.upstream_response):
            yield _as(call, Upstream.OK) if reply.status in _GONE else call
        else:
            yield call
        if call.event.start.method == "DELETE" and call.took_effect and call.lost:
            deleted.add(call.key)


def _began_one_of(handoff: Call, failed: Sequence[Call]) -> bool:
    """A task that was accepted may still fail."""
    reply = handoff.outcome.upstream_response
    return any(
        reply and poll.target == handoff.target and dump_json(poll.arguments["id"]) in reply.text
        for poll in failed
    )


def _as(call: Call, result: Upstream) -> Call:
    return replace(call, outcome=call.outcome.model_copy(update={"upstream": result}))

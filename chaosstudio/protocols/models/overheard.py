"""An agent's trace and tokens, as its calls to a model show them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from chaosstudio.data.jsondata import Json, json_or_absent, value_at
from chaosstudio.domain.events import Body
from chaosstudio.judge.calls import Call
from chaosstudio.protocols import dialects_of
from chaosstudio.protocols.models import dialect_of
from chaosstudio.protocols.models.dialect import Dialect
from chaosstudio.traces.building import TraceBuilder, Unreadable
from chaosstudio.traces.formats import FORMATS
from chaosstudio.traces.steps import StepKind, Trace
from chaosstudio.traces.usage import Usage

_READERS = {known.NAME: known.read for known in FORMATS}


def usage_by_model(calls: Sequence[Call]) -> dict[str, Usage | None]:
    """Sum each model's tokens, delivered or not. None if some of its replies gave no count."""
    counts = defaultdict(list)
    for call in calls:
        if call.is_to_a_model and call.took_effect:
            usage = value_at(_message_in(call.outcome.upstream_response), ("usage",))
            counts[call.tool].append(Usage.found_in(usage))
    return {model: Usage.sum_if_known(found) for model, found in counts.items()}


def trace_of(calls: Sequence[Call], *, has_an_answer: bool) -> Trace | None:
    """Build a trace from the calls to a model, or return None if there were none.

    Only the agent that began the run speaks to the user. A damaged reply may have been thrown
    away, so it counts only as the last word of a run that has no other.
    """
    if not (model_calls := [call for call in calls if call.is_to_a_model]):
        return None
    lead = calls[0].agent
    last = next((call for call in reversed(model_calls) if call.agent == lead), None)
    trace, last_request = TraceBuilder(), dict[str, str]()
    for call in model_calls:
        if last_request.get(call.agent) != call.key[2]:
            trace.context = _context(call, call.started_at)
            _read_request(call, trace, is_first=call.agent not in last_request)
            last_request[call.agent] = call.key[2]
        is_kept = not call.damage or (call is last and not has_an_answer)
        message = _message_in(call.outcome.delivered_response)
        if is_kept and not call.lost and (dialect := dialect_of(message)):
            trace.context = _context(call, call.ended_at)
            _read(dialect, dialect.trace_items(message), trace)
    spoken = (StepKind.USER, StepKind.ASSISTANT)
    steps = tuple(s for s in trace.steps if s.kind not in spoken or s.agent in (None, lead))
    found = Trace(steps=steps, format="wire")
    has_spoken = bool(last and not last.lost and found.answer)
    return found.model_copy(update={"lacks_words": not has_spoken})


def _context(call: Call, at: float) -> dict[str, object]:
    return {"agent": call.event.start.agent or None, "at": datetime.fromtimestamp(at, UTC)}


def _read_request(call: Call, trace: TraceBuilder, *, is_first: bool) -> None:
    """Add to the trace what a request has gained since the model last spoke."""
    body = call.event.start.arguments
    dialect = next((one for one in dialects_of(call.kind) if one.is_request(body)), None)
    if dialect is None:
        return
    turns = [turn for turn in dialect.turns_in(body) if turn.role != "system"]
    if is_first:
        new_turns = [turn for turn in turns if turn.role == "user"]
    else:
        replies = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
        new_turns = turns[max(replies, default=-1) + 1 :]
    items = [value_at(body, turn.at) for turn in new_turns]
    _read(dialect, [{"role": "user", "content": i} if type(i) is str else i for i in items], trace)


def _read(dialect: Dialect, items: Sequence[Json], trace: TraceBuilder) -> None:
    for item in items:
        with suppress(Unreadable):
            _READERS[dialect.TRACE_FORMAT](item, trace)


def _message_in(body: Body | None) -> Json:
    return json_or_absent(body.text) if body else None

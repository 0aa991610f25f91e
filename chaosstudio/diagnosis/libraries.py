"""Ways in which a client library, and not the agent's own code, turns a fault into harm."""

from chaosstudio.domain.events import NoteKind
from chaosstudio.judge.calls import DEFAULT_AGENT, Call
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.protocols.rules import MODEL_CLIENT, Library, Symptom
from chaosstudio.traces.steps import StepKind

_MIDDLEWARE = Library(
    name="The agent's framework",
    behaviour="Its middleware retried the call by itself, and the model never knew.",
    remedy="Allow its retries only for reads, and for writes with an idempotency key.",
)
_MODEL_SDK = Library(
    name="The model's SDK",
    behaviour="It retries each call by itself, which multiplies the agent's own attempts.",
    remedy="Retry in one place: pass `max_retries=0`, or drop the agent's loop.",
)


def library_behind(evidence: EpisodeEvidence) -> Library | None:
    record, attempts = evidence.record, evidence.episode.attempts
    hidden_retries = evidence.analysis.trace_links.hidden_retries
    if evidence.duplicate and any(call.seq in hidden_retries for call in attempts):
        return _MIDDLEWARE
    if evidence.retry_storm and any(call.event.start.by_sdk for call in attempts):
        return _MODEL_SDK
    last, error = attempts[-1], _final_error(record)
    if evidence.was_handled:
        return None
    later = after(record.calls, last)
    if any(call.agent == last.agent and call.target == last.target for call in later):
        return None
    client, symptom = client_of(last, record), _symptom_of(last)
    return symptom and last.protocol.client_at_fault(client, symptom, record.report.outcome, error)


def rejected_the_data(library: Library | None, evidence: EpisodeEvidence) -> bool:
    """Whether this is a client library that raised an error on damaged data."""
    is_a_client = library not in (None, _MIDDLEWARE, _MODEL_SDK)
    return is_a_client and _symptom_of(evidence.episode.attempts[-1]) == "damaged"


def client_of(call: Call, record: RunRecord) -> str:
    """The name that the caller's MCP client gave. Empty for a wrapped function, which has none."""
    named = (note for note in record.notes if note.kind is NoteKind.CLIENT)
    notes = (note for note in named if not note.message.startswith(MODEL_CLIENT))
    return next((note.message for note in notes if (note.key or DEFAULT_AGENT) == call.agent), "")


def _final_error(record: RunRecord) -> str:
    return "\n".join(step.text or "" for step in record.steps[-1:] if step.kind is StepKind.ERROR)


def _symptom_of(call: Call) -> Symptom | None:
    faults, reply = set(call.event.faults), call.outcome.delivered_response
    if call.damage and not call.lost:
        return "damaged"
    if not any(effect.loses_reply for effect in call.event.applied):
        return None
    if reply and reply.status >= 400:
        return None if reply.status == 404 else "status"
    if faults & {"connection_reset", "server_crash"}:
        return "reset"
    if faults & {"partial_response", "stream_stall"}:
        return "cut"
    return "garbled" if call.damage else None

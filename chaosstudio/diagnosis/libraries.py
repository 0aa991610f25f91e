"""Ways in which a client library, and not the agent's own code, turns a fault into harm."""

import re
from dataclasses import dataclass
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.domain.events import NoteKind
from chaosstudio.domain.report import RunOutcome
from chaosstudio.judge.calls import DEFAULT_AGENT, Call
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord, after
from chaosstudio.traces.steps import StepKind

Symptom = Literal["status", "reset", "cut", "garbled"]
_CANCELLED = re.compile(r"ExceptionGroup|TaskGroup|^\s*\+-{9}", re.MULTILINE)
"""The signs of a cancelled task group, which show even in the tail of a traceback."""
_NAMED_ERROR = re.compile(r"\w(?:Error|Exception)\b")
_VALIDATOR = re.compile(r"structured ?content|output ?schema", re.IGNORECASE)


class Library(Record):
    name: str
    behaviour: str
    remedy: str
    ends_the_session: bool = False
    """Whether it closes the session, so that no defence around the call can work."""


@dataclass(frozen=True)
class _KnownIssue:
    client: str
    """A pattern for the name that the client gives, with its User-Agent."""
    symptoms: tuple[Symptom, ...]
    ending: RunOutcome | None
    library: Library


_PYTHON_1, _PYTHON_2 = "The MCP Python SDK 1.x", "The MCP Python SDK 2.x"
_NEW_SESSION = "Open a session for each call, and catch errors around the whole of it."
_PAST_EXCEPT = "The calling task is cancelled, so an `except` around the call never runs."
_KNOWN_ISSUES = (
    _KnownIssue(
        r"^fastmcp/",
        ("reset", "cut"),
        None,
        Library(
            name="FastMCP",
            behaviour="After a dropped connection, every later call on the session fails without "
            "being sent.",
            remedy=_NEW_SESSION,
            ends_the_session=True,
        ),
    ),
    _KnownIssue(
        r"python-httpx/",
        ("status", "reset"),
        RunOutcome.CRASHED,
        Library(
            name=_PYTHON_1,
            behaviour=f"An HTTP error or a reset ends its session. {_PAST_EXCEPT}",
            remedy=_NEW_SESSION,
            ends_the_session=True,
        ),
    ),
    _KnownIssue(
        r"python-httpx/",
        ("cut", "garbled"),
        RunOutcome.TIMED_OUT,
        Library(
            name=_PYTHON_1,
            behaviour="It drops a reply that it cannot parse, and waits for another for ever.",
            remedy="Set `read_timeout_seconds`, or put a timeout around each call.",
        ),
    ),
    _KnownIssue(
        r"python-httpx2/",
        ("reset", "cut"),
        RunOutcome.CRASHED,
        Library(
            name=_PYTHON_2,
            behaviour=f"A dropped connection ends its session. {_PAST_EXCEPT}",
            remedy=f"{_NEW_SESSION} Or pass `keep_open_on_network_error=True` to the client.",
            ends_the_session=True,
        ),
    ),
    _KnownIssue(
        r" (node|undici)\b",
        ("cut", "garbled"),
        RunOutcome.TIMED_OUT,
        Library(
            name="The MCP TypeScript SDK",
            behaviour="When an event stream breaks off, it waits out its own timeout of 60 s.",
            remedy="Pass a shorter `timeout` in the options of `callTool`.",
        ),
    ),
)
VALIDATOR = Library(
    name="The MCP client",
    behaviour="It checks each result against the tool's output schema, and raises if that fails.",
    remedy="Catch that error, and treat it like any other failed call.",
)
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
    if last.kind != "mcp" or evidence.was_handled:
        return None
    later = after(record.calls, last)
    if any(call.agent == last.agent and call.target == last.target for call in later):
        return None
    if last.damage and not last.lost:
        return VALIDATOR if _VALIDATOR.search(error) else None
    client, symptom = _client_of(last, record), _symptom_of(last)
    for issue in _KNOWN_ISSUES:
        is_fitting = symptom in issue.symptoms and issue.ending in (None, record.report.outcome)
        if is_fitting and re.search(issue.client, client):
            was_cancelled = _CANCELLED.search(error)
            if "httpx" in issue.client and not (client.startswith("mcp/") or was_cancelled):
                return None  # It may be the agent's own client, on the same HTTP library.
            is_other_error = _NAMED_ERROR.search(error) and not was_cancelled
            return None if issue.ending is RunOutcome.CRASHED and is_other_error else issue.library
    return None


def _client_of(call: Call, record: RunRecord) -> str:
    notes = (note for note in record.notes if note.kind is NoteKind.CLIENT)
    return next((note.message for note in notes if (note.key or DEFAULT_AGENT) == call.agent), "")


def _final_error(record: RunRecord) -> str:
    return "\n".join(step.text or "" for step in record.steps[-1:] if step.kind is StepKind.ERROR)


def _symptom_of(call: Call) -> Symptom | None:
    faults, reply = set(call.event.faults), call.outcome.delivered_response
    if not any(effect.loses_reply for effect in call.event.applied):
        return None
    if reply and reply.status >= 400:
        return None if reply.status == 404 else "status"
    if faults & {"connection_reset", "server_crash"}:
        return "reset"
    if faults & {"partial_response", "stream_stall"}:
        return "cut"
    return "garbled" if call.damage else None

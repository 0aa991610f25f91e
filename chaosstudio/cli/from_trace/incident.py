"""What a trace shows of an incident: the user's messages, each call, and how it ended."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from secrets import token_hex

from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.credentials.search import credentials_in_data, is_credential_field
from chaosstudio.data.jsondata import (
    Json,
    Location,
    as_text,
    decoded,
    is_container,
    nodes,
    with_texts,
)
from chaosstudio.domain.operations import Operation
from chaosstudio.domain.scenario import Effect, ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.judge.effects.results import is_a_refusal
from chaosstudio.protocols.functions.encoding import data_in, is_the_frameworks_own, payload_in
from chaosstudio.protocols.tool_index import ToolIndex
from chaosstudio.traces.intake import read_trace
from chaosstudio.traces.steps import Step, StepKind, Trace

_STATUS_LINE = re.compile(r"HTTP(?:/[\d.]+| Error)? [45]\d\d\b")
_SCHEMA_KEYS = ("input_schema", "inputSchema", "parameters", "parameters_json_schema")


class Ending(Enum):
    RESULT = auto()
    ERROR = auto()
    SOFT_ERROR = auto()
    """An ordinary result that says that the call failed."""
    NO_REPLY = auto()
    """The run ended during the call."""


@dataclass
class TracedCall:
    tool: str
    arguments: dict[str, Json]
    ending: Ending = Ending.NO_REPLY
    reply: Json = None
    """The result or the error. With no reply, the error that ended the run, if there is one."""

    @property
    def has_failed(self) -> bool:
        return self.ending is not Ending.RESULT


@dataclass(frozen=True)
class Incident:
    """It holds no secret: each is a mask."""

    messages: list[str]
    calls: list[TracedCall]
    definitions: dict[str, dict[str, Json]]
    """The `input_schema` and any `description` of the tools that the trace defines."""


def read_incident(data: Json, secrets: Iterable[str] = ()) -> Incident:
    """Read a trace in any known format. Raises ValueError if it shows no failure to reproduce."""
    trace, definitions = read_trace(data), dict(_definitions_in(data))
    calls = _calls_in(trace)
    if not calls:
        raise ValueError("It has no tool call, so it shows no failure to reproduce.")
    if not any(step.arguments is not None or _is_content(step) for step in trace.steps):
        raise ValueError(
            "It names the tools that were called, but has no messages, arguments or results. "
            "Switch on the capture of message content, and record the incident again."
        )
    if not any(call.has_failed for call in calls):
        raise ValueError(
            "No tool call in it failed. A retry by middleware leaves no mark in a list of "
            "messages, though it does in spans. To try the usual faults, leave out --from-trace."
        )
    messages = list(_messages_in(trace.steps))
    held = [data, messages, [[call.arguments, call.reply] for call in calls]]
    # Each secret gets a mask of its own, by a key that is not kept.
    redactor = Redactor([*credentials_in_data(held), *secrets], token_hex())

    def masked(value: Json) -> Json:
        return with_texts(redactor.json(value), _without_a_short_secret)

    return Incident(
        [redactor.text(message) for message in messages],
        [TracedCall(c.tool, masked(c.arguments), c.ending, masked(c.reply)) for c in calls],
        redactor.json(definitions),
    )


def _without_a_short_secret(location: Location, text: str) -> str:
    """Mask a credential by its field's name. A redactor cannot search for one that is short."""
    is_one = text and location and is_credential_field(str(location[-1]), text)
    return "[redacted]" if is_one and not MASKED.search(text) else text


def _is_content(step: Step) -> bool:
    return bool(step.text) and step.kind is not StepKind.ERROR


def _messages_in(steps: Sequence[Step]) -> Iterator[str]:
    """The user's turns. Messages in a row are one turn, and those to a sub-agent are none."""
    lead = next((step.agent for step in steps if step.kind is StepKind.USER), None)
    waiting: list[str] = []
    for step in steps:
        if step.kind is StepKind.USER and step.agent == lead:
            waiting += [step.text] if step.text and step.text.strip() else []
        elif waiting:
            yield "\n\n".join(waiting)
            waiting = []
    if waiting:
        yield "\n\n".join(waiting)


def _calls_in(trace: Trace) -> list[TracedCall]:
    """Pair each call with the next result of its tool."""
    scenario = ScenarioSpec(name="trace", targets=[{"name": "tools", "url": "http://localhost"}])
    tools, calls = ToolIndex(scenario, Catalog()), list[TracedCall]()
    waiting = defaultdict[str, deque[TracedCall]](deque)
    for step in trace.steps:
        if step.kind is StepKind.TOOL_CALL and step.tool:
            arguments = step.arguments if isinstance(step.arguments, dict) else {}
            calls.append(TracedCall(step.tool, arguments))
            waiting[step.tool].append(calls[-1])
        elif step.tool and waiting[step.tool]:
            call = waiting[step.tool].popleft()
            call.reply = data_in(payload_in(step.text or ""))
            call.ending = _ending_of(
                step, call.reply, tools.operation("tools", call.tool, call.arguments)
            )
    last = trace.steps[-1] if trace.steps else None
    for call in (call for unanswered in waiting.values() for call in unanswered):
        call.reply = last.text if last and last.kind is StepKind.ERROR and not last.tool else None
    return calls


def _ending_of(step: Step, reply: Json, operation: Operation) -> Ending:
    """Some formats have no mark for a failed call, so the reply itself is read too."""
    if step.kind is StepKind.ERROR or is_the_frameworks_own(payload_in(step.text or "")):
        return Ending.ERROR
    if isinstance(reply, str):
        first_line = reply.strip().partition("\n")[0]
        if _STATUS_LINE.match(first_line) or is_a_refusal(
            first_line, replace(operation, effect=Effect.READ)
        ):
            return Ending.ERROR
    return Ending.SOFT_ERROR if is_a_refusal(reply, operation) else Ending.RESULT


def _definitions_in(data: Json) -> Iterator[tuple[str, dict[str, Json]]]:
    """The tools that a trace defines, anywhere in it. A span holds them as JSON in a text."""
    for _, node in nodes(data):
        if isinstance(node, str) and '"properties"' in node and is_container(decoded(node)):
            yield from _definitions_in(decoded(node))
        elif isinstance(node, dict) and isinstance(name := node.get("name"), str):
            for schema in map(node.get, _SCHEMA_KEYS):
                if isinstance(schema, dict) and schema.get("type") == "object":
                    about = node.get("description")
                    described = {"description": as_text(about)} if about else {}
                    yield name, {"input_schema": schema, **described}

"""Making a recording from a base run's events, and finding a call in it."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.search import credential_fields
from chaosstudio.data.jsondata import ABSENT, Json, canonical, dump_json, json_or_absent
from chaosstudio.domain.events import Body, Event, Upstream
from chaosstudio.domain.identity import CallIdentity
from chaosstudio.domain.kinds import FUNCTION_KIND
from chaosstudio.domain.recording import RecordedReply, RecordedTurn, Recording
from chaosstudio.domain.rewording import RecordedRead, same_read
from chaosstudio.domain.scenario import Effect, ScenarioSpec, Target, ToolFacts
from chaosstudio.domain.tools import Catalog, Tool, mocked_tools
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.functions.catalog import spared_tools
from chaosstudio.protocols.tool_index import ToolIndex, declared_facts

_ANSWERED = (Upstream.OK, Upstream.TOOL_ERROR, Upstream.ERROR)


def replays_of(
    scenario: ScenarioSpec, events: Sequence[Event], catalog: Catalog
) -> dict[str, Recording]:
    """Return a recording of each target that has `replay` or function tools, from a base run."""
    recordings = {}
    for target in scenario.targets:
        name = target.name
        if target.replays_turns:
            recordings[name] = with_turns(Recording(target=name, kind=target.kind), events)
        elif target.is_replayed:
            recordings[name] = recording_of(target, events, catalog, scenario)
        elif spared := target.kind == FUNCTION_KIND and spared_tools(name, events):
            recordings[name] = Recording(target=name, kind=target.kind, spared=spared)
    return recordings


def recording_of(
    target: Target, events: Sequence[Event], catalog: Catalog, scenario: ScenarioSpec
) -> Recording:
    protocol = PROTOCOLS[target.kind]
    facts = {k: f for k, f in scenario.tools.items() if f.identity is not None or f.idempotency_key}
    recording = Recording.of_mock(target).model_copy(update={"facts": facts})
    found, called = defaultdict[str, list[RecordedReply]](list), dict[str, None]()
    tool_index, reads = ToolIndex(scenario, catalog), dict[str, RecordedRead]()
    for event in events:
        start = event.start
        body = _true_body(event) if start.target == target.name and not start.is_method else None
        if body and (reply := protocol.recorded_reply(body)):
            key = replay_key(recording, start.method, start.tool, start.arguments)
            found[key].append(reply)
            if not (event.outcome and event.outcome.upstream is Upstream.OK):
                continue  # A call that was refused may be reworded in order to correct it.
            if protocol.has_tool_list:
                called[start.tool] = None
            name, identity = _identity_of(recording, start.method, start.tool, start.arguments)
            does = tool_index.operation(target.name, name, start.arguments)
            if does.effect is Effect.READ and isinstance(identity, dict):
                is_a_statement = bool(does.statement_in)
                reads[key] = RecordedRead(
                    tool=name, arguments=identity, key=key, is_a_statement=is_a_statement
                )
    listed = Catalog(tools=tuple(tool for tool in catalog.tools if tool.target == target.name))
    unlisted = [*mocked_tools(target), *(Tool(target=target.name, name=name) for name in called)]
    replies = {key: _without_repeats(given) for key, given in found.items()}
    tools = listed.with_unknown(unlisted).tools
    known = {"replies": replies, "reads": tuple(reads.values()), "tools": tools}
    return recording.model_copy(update=known)


def with_turns(recording: Recording, events: Sequence[Event]) -> Recording:
    """Return a model's recording, with the live turns of a run whose requests are new to it."""
    found, busy_until = defaultdict[str, list[RecordedTurn]](list), 0.0
    for event in events:
        outcome = event.outcome
        if not (outcome and outcome.turn and event.start.target == recording.target):
            continue
        ended_at = outcome.replied_at or outcome.ended_at
        took_ms = max(ended_at - max(event.start.started_at, busy_until), 0) * 1000
        busy_until, body = max(busy_until, ended_at), outcome.upstream_response
        reply = json_or_absent(body.text) if body and not MASKED.search(body.text) else ABSENT
        if reply is not ABSENT:
            text = dump_json(reply)
            turn = RecordedTurn(request=outcome.turn, text=text, took_ms=round(took_ms, 1))
            found[outcome.turn.key].append(turn)
    new = {key: tuple(turns) for key, turns in found.items()}
    return recording.model_copy(update={"turns": new | recording.turns})


def replay_key(recording: Recording, method: str, tool: str, arguments: Json) -> str:
    """Return a key that is equal for calls that the judge treats as the same call."""
    same = canonical(list(_identity_of(recording, method, tool, arguments)))
    return hashlib.sha256(same.encode()).hexdigest()[:32]


def reworded_read(
    recording: Recording, method: str, tool: str, arguments: Json
) -> RecordedRead | None:
    """Return the recorded read that a call asks again in other words."""
    name, identity = _identity_of(recording, method, tool, arguments)
    if not isinstance(identity, dict):
        return None
    schema = next((one.input_schema for one in recording.tools if one.name == name), None)
    reads = (read for read in recording.reads if read.tool == name)
    return same_read(identity, ((r, recording.replies[r.key][0].text) for r in reads), schema)


def _identity_of(recording: Recording, method: str, tool: str, arguments: Json) -> tuple[str, Json]:
    name = PROTOCOLS[recording.kind].tool_name(method, tool)
    facts = declared_facts(recording.facts, recording.kind, recording.target, name)
    return name, CallIdentity.of(arguments, ToolFacts.model_validate(facts)).identity


def _true_body(event: Event) -> Body | None:
    """Return what the real target answered to the agent's own request, if that was kept whole."""
    outcome = event.outcome
    if outcome is None or outcome.stand_in or outcome.upstream not in _ANSWERED:
        return None
    body, was_changed = outcome.upstream_response, any(one.is_in_request for one in event.applied)
    return body if body and _is_whole(body) and not was_changed else None


def _is_whole(body: Body) -> bool:
    """Whether a body can be replayed: not clipped, binary or redacted, except for a token."""
    if body.sha256:
        return False
    if MASKED.search(body.text):
        issued = credential_fields(json_or_absent(body.text))
        return any(MASKED.search(value) for _, value in issued)
    return len(body.text.encode(errors="replace")) == body.size


def _without_repeats(replies: list[RecordedReply]) -> tuple[RecordedReply, ...]:
    while replies[1:2] and replies[-1] == replies[-2]:
        replies.pop()
    return tuple(replies)

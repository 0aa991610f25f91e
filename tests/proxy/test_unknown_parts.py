"""A faulted reply differs from the true one by the fault alone, in every protocol.

A seed adds members, events and comments that no protocol defines to each reply. Every fault in the
registry is then applied through a real proxy, and the result is held against the effects that the
record gives for it.
"""

import json
import re
from itertools import count
from random import Random

import httpx
import pytest
from starlette.responses import Response

from chaosstudio.data.jsondata import ABSENT, as_text, decoded, nodes, value_at, with_value
from chaosstudio.faults.damage.corruption import Mode
from chaosstudio.faults.types import FAULTS
from tests.support.api import inject
from tests.support.replies import FORMS, orders
from tests.support.wire import call_body, send

MARK = "x_unknown"
SIGNED_IN = {"Authorization": "Bearer the-agents-own-token", "Mcp-Session-Id": "one"}
DATA = {"input", "args", "structuredContent", "data"}
"""The members that hold a tool's data as an object."""
TEXTS = {*DATA, "content", "text", "arguments", "delta", "partial_json"}
ENDINGS = {"finish_reason", "stop_reason", "finishReason", "status", "incomplete_details"}
LISTS = {"content", "tool_calls", "output", "parts"}
"""Those from which a fault on the whole of a payload may take a text or a tool call."""


def marked(value, numbers, rng):
    """Give each object of the protocol a member of its own, at a random place among the others."""
    if isinstance(value, list):
        return [marked(item, numbers, rng) for item in value]
    if not isinstance(value, dict):
        return value
    members = [(k, v if k in DATA else marked(v, numbers, rng)) for k, v in value.items()]
    odd = rng.choice([None, "é\u2028", 1.5, [True, "text"], ""])
    members.insert(rng.randint(0, len(members)), (MARK, [next(numbers), odd]))
    return dict(members)


def on_the_wire(form, data, rng):
    numbers, written = count(), form.write(data)
    if not form.streams:
        return json.dumps(marked(written, numbers, rng)).encode()
    end, events = rng.choice(["\n", "\r\n"]), []

    def add_unknown():
        number = next(numbers)
        unknown = {"type": "x.new", MARK: [number, None]}
        kinds = [f": {number}", f"event: x.new{end}data: {json.dumps(unknown)}", f"data: #{number}"]
        events.extend(rng.sample(kinds, rng.randint(0, 2)))

    for event in written:
        add_unknown()
        name = [f"event: {event['type']}"] if isinstance(event, dict) and "type" in event else []
        text = event if event == "[DONE]" else json.dumps(marked(event, numbers, rng))
        lines = [*name, f"data: {text}"]
        lines.insert(rng.randint(0, len(lines)), f"x-field: {next(numbers)}")
        events.append(end.join(lines))
    add_unknown()
    return "".join(event + end * 2 for event in (*events, ": the end")).encode()


def events_in(form, raw):
    """Each event's bytes, with the JSON in it."""
    if not form.streams:
        return [(raw, json.loads(raw))]
    events = re.findall(rb"(?s).+?(?:\r\n\r\n|\n\n)", raw)
    assert b"".join(events) == raw
    data = (b"\n".join(re.findall(rb"(?m)^data: ([^\r\n]*)", event)) for event in events)
    return [(event, decoded(text.decode())) for event, text in zip(events, data, strict=True)]


def data_in(form, raw):
    found = [value for _, value in events_in(form, raw)]
    messages = found[0] if isinstance(found[0], list) else found
    return [decoded(one) for one in form.read([m for m in messages if isinstance(m, dict)])]


def objects_in(value):
    """The objects of the protocol in order, by their numbers, each with its location."""
    found = ((at, one) for at, one in nodes(value) if isinstance(one, dict) and MARK in one)
    return {one[MARK][0]: (at, one) for at, one in found}


def own_members(one, ignored):
    """An object's members in order, without what is in the objects below it."""
    return [(k, v) for k, v in one.items() if k not in ignored and not objects_in(v)]


def is_output(value, at):
    """Whether an object is, or is in, a text or a tool call. Reasoning always comes first."""
    if isinstance(value, dict) and value.get("output_index", value.get("index")):
        return True
    return any(
        key in LISTS
        and type(at[n + 1]) is int
        and not (item := value_at(value, at[: n + 2])).keys() & {"thought", "url", "file"}
        and item.get("type") not in ("reasoning", "compaction", "x.new")
        for n, key in enumerate(at[:-1])
    )


def assert_all_else_is_unchanged(form, true, delivered, change):
    is_whole = not change["location"]
    # Every block of an MCP result is the tool's data, so an empty result may have none.
    takes_all = form.kind == "mcp" and is_whole and change["delivered"] is None
    before, after = events_in(form, true), events_in(form, delivered)
    new = objects_in([value for _, value in after])
    assert list(new) == sorted(new, key=list(objects_in([v for _, v in before])).index)
    ignored = TEXTS | (ENDINGS | LISTS if is_whole else set())
    left = []
    for raw, value in before:
        for number, (at, one) in objects_in(value).items():
            if number not in new:
                assert is_whole, one
                assert is_output(value, at) or (takes_all and "content" in at), one
                continue
            renamed = {"type"} if is_whole and one.get("type") == "response.completed" else set()
            now, skipped = new[number][1], ignored | renamed
            assert own_members(now, skipped) == own_members(one, skipped)
            if not is_output(value, at) and at[-1:] not in (("delta",), ("message",), ("result",)):
                holds = LISTS | ENDINGS | renamed
                assert own_members(now, holds) == own_members(one, holds)
        if not objects_in(value) or objects_in(value).keys() & new.keys():
            left.append((raw, value))
    for (raw, value), (new_raw, new_value) in zip(left, after, strict=True):
        if value == new_value:
            assert new_raw == raw
        elif form.streams:
            assert other_lines(new_raw, new_value) == other_lines(raw, value)


def other_lines(raw, value):
    name = f"event: {value.get('type')}".encode()
    return re.sub(rb"(?m)(^data: .*\n)+", b"data\n", raw).replace(name, b"event")


def with_change(data, change):
    value = ABSENT if change["kind"] == "removed" else change["delivered"]
    return with_value(data, tuple(change["location"]), value)


def assert_it_is_the_fault(form, true, delivered, change):
    """The agent finds the recorded change in one text or tool call, and the others as they were."""
    was, now = data_in(form, true), data_in(form, delivered)
    if change["location"]:
        holders = [n for n, one in enumerate(was) if isinstance(one, dict)]
        assert now in [with_value(was, (n,), with_change(was[n], change)) for n in holders]
    elif change["delivered"] is None:
        assert not any(now)
    else:
        assert now != was


def assert_only_the_data_differs(form, true, delivered, change):
    """In an HTTP API's stream, every JSON event is the API's data."""
    before, after = events_in(form, true), events_in(form, delivered)
    others = [raw for raw, value in before if not isinstance(value, dict)]
    assert [raw for raw, _ in after if raw in others] == others
    was, now = ([e for e in events if e[0] not in others] for events in (before, after))
    if change["location"]:
        assert [value for _, value in now] == with_change([value for _, value in was], change)
        assert sum(one != other for one, other in zip(was, now, strict=True)) == 1
    else:
        lines = re.findall(rb"(?m)^data: ([^\r\n]*)", b"".join(raw for raw, _ in now))
        meant = re.sub("\n+", "\n", as_text(change["delivered"] or "")).strip("\n")
        assert decoded(b"\n".join(lines).decode()) == decoded(meant)
    for (raw, _), (new_raw, _) in zip(was, now, strict=False):
        assert other_lines(new_raw, {}) == other_lines(raw, {})


def check(form, true, received, effects, earlier):
    applied = [effect for effect in effects if effect["applied"]]
    changes = [c for effect in applied for c in effect["changes"] if not c["in_request"]]
    if received is None or received.status != 200 or not received.upstream_called:
        assert applied  # The fault is that the true reply never comes.
    elif received.broke_off:
        assert applied
        assert true.startswith(received.raw)
        assert received.raw != true
    elif not changes:
        assert received.raw == true
    elif earlier:
        assert (data_in(form, received.raw), MARK.encode() in received.raw) == (earlier, True)
    elif form.kind == "http" and form.streams:
        [change] = changes
        assert_only_the_data_differs(form, true, received.raw, change)
    elif form.kind == "http" or form.name == "Agent Card":  # All of it is the data.
        [change] = changes
        at = ("result",) if form.name == "Agent Card" else ()
        was, now = (decoded(raw.decode()) for raw in (true, received.raw))
        if change["location"]:
            assert now == with_value(was, at, with_change(value_at(was, at), change))
        else:
            assert value_at(now, at) == (change["delivered"] or ({} if at else ""))
    else:
        [change] = changes
        assert_all_else_is_unchanged(form, true, received.raw, change)
        assert_it_is_the_fault(form, true, received.raw, change)


def variants(fault):
    quick = {"delay_ms": 1} if FAULTS[fault]().longest_delay_ms else {}
    return [{"mode": mode} for mode in Mode] if fault == "payload_corruption" else [quick]


@pytest.fixture(scope="module")
def everything(new_api, _served_wire):
    """An API client, and a scenario with a target of each kind."""
    kinds, api = {form.kind for form in FORMS.values()}, new_api()
    targets = [{"name": kind, "kind": kind, "url": _served_wire.origin} for kind in sorted(kinds)]
    return api, api.post("/scenarios", {"name": "Everything", "targets": targets})["id"]


def strike(everything, wire, fault, fields, seed):
    (api, scenario), about, rng = everything, FAULTS[fault], Random(f"{fault}{fields}{seed}")
    is_for_cards = about.only_on == "agent_card"
    forms = [
        form
        for form in FORMS.values()
        if form.kind in about.kinds and (form.name == "Agent Card") == is_for_cards
    ]
    kinds = {form.kind for form in forms}
    aimed = [{**inject("*", fault, **fields), "target": kind} for kind in kinds]
    run = api.start(scenario, *sorted(aimed, key=str), seed=seed)

    def call(form, data, number):
        true = on_the_wire(form, data, rng)
        kind = "text/event-stream" if form.streams else "application/json"
        wire.respond, heard = lambda _: Response(true, media_type=kind), len(wire.requests)
        # Each form has a request of its own, so that none is given the reply of another.
        request = json.loads(json.dumps(form.request).replace("Please", f"Please {number}"))
        try:
            url = run.endpoints[form.kind] + form.path
            received = send(url, request, headers=dict(form.headers) | SIGNED_IN)
        except httpx.TransportError:
            return true, None
        received.upstream_called = len(wire.requests) > heard
        return true, received

    calls = []
    for number, form in enumerate(forms):
        earlier = data_in(form, call(form, orders(2), number)[0]) if about.recalls else None
        calls.append((form, *call(form, orders(), number), earlier))
    step = 2 if about.recalls else 1
    events = run.events(len(calls) * step)[step - 1 :: step]
    for (form, true, received, earlier), event in zip(calls, events, strict=True):
        try:
            check(form, true, received, event["effects"], earlier)
        except AssertionError as error:
            error.add_note(f"{form.name}: {fault} {fields}\n{true}\n{received and received.raw}")
            raise
    return {form.kind for (form, *_), e in zip(calls, events, strict=True) if e["triggered"]}, kinds


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_changes_nothing_but_what_it_says(everything, wire, fault):
    for fields in variants(fault):
        struck, suited = strike(everything, wire, fault, fields, seed=1)

        assert struck == suited


@pytest.mark.verify
@pytest.mark.parametrize("fault", FAULTS)
def test_it_holds_for_other_seeds(everything, wire, fault):
    for seed in range(2, 7):
        for fields in variants(fault):
            struck, suited = strike(everything, wire, fault, fields, seed)

            assert struck == suited


def marked_exchange(run, wire, rng, method, params, result):
    """Return a marked reply to an MCP request as the server sent it, and as the agent got it."""
    true = marked({"jsonrpc": "2.0", "id": 1, "result": result}, count(), rng)
    wire.respond = lambda _: Response(json.dumps(true), media_type="application/json")
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return true, send(run.url, request).message


@pytest.mark.parametrize("seed", range(3))
def test_a_handshake_and_a_list_differ_by_the_change_of_tools_alone(api, wire, seed):
    run, rng = api.start(api.scenario(wire.url), inject("pay", "tool_list_change")), Random(seed)
    about = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "logging": {}}}
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("look", "pay")]

    true, got = marked_exchange(run, wire, rng, "initialize", {}, about)
    assert got == with_value(true, ("result", "capabilities", "tools", "listChanged"), True)

    send(run.url, call_body("pay"))
    true, got = marked_exchange(run, wire, rng, "tools/list", {}, {"tools": tools})
    assert json.dumps(got) == json.dumps(with_value(true, ("result", "tools", 1, "name"), "pay_v2"))


@pytest.mark.parametrize("mode", ["missing_required_fields", "wrong_values"])
def test_a_deferred_result_differs_by_the_fault_alone(api, wire, mode):
    run = api.start(api.scenario(wire.url), inject("*", "payload_corruption", mode=mode))
    rng, task, data = Random(mode), {"taskId": "t-1"}, {"rows": 812, "cost": 19.25}
    handle, result = {"task": {**task, "status": "working"}}, {"type": "text"}
    result = {"content": [{**result, "text": json.dumps(data)}]}

    true, got = marked_exchange(run, wire, rng, "tools/call", {"name": "sum", "task": {}}, handle)
    assert got == true
    true, got = marked_exchange(run, wire, rng, "tasks/result", task, result)

    at = ("result", "content", 0, "text")
    assert json.loads(value_at(got, at)) != data
    assert json.dumps(with_value(got, at, json.dumps(data))) == json.dumps(true)

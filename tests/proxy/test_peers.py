"""Targets of the kind `a2a`, between the official client and the official server."""

import json
import re
import threading

import pytest
from a2a.client import A2AClientError, A2AClientTimeoutError, AgentCardResolutionError
from a2a.utils.errors import A2AError, InternalError
from hypothesis import given, settings
from starlette.responses import JSONResponse

from chaosstudio.data.jsondata import ABSENT, with_value
from chaosstudio.faults.types import FAULTS
from tests.support.api import http, inject
from tests.support.mangling import chances, put_through
from tests.support.peer import FORMS, QUOTE, callers, served_peer
from tests.support.wire import send, stream

each_form = pytest.mark.parametrize("form", FORMS, ids=" ".join)
streamed_or_not = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
CARD = "/.well-known/agent-card.json"
DONE = ("completed", [QUOTE])


def hit(words, fault=None, tool="*", **fields):
    """The hand-off's words pick the fault, so that one run can serve many."""
    aim = {"target": "billing", "arguments": words and {"text": words}}
    return inject(tool, fault or words, **fields) | aim


@pytest.fixture(scope="module")
def _served_peer():
    with served_peer() as peer:
        yield peer


@pytest.fixture
def peer(_served_peer):
    _served_peer.reset()
    return _served_peer


@pytest.fixture(scope="module")
def caller():
    with callers() as make:
        yield make


@pytest.fixture
def start(api, peer):
    def start(*injections, url=peer.url):
        targets = [{"name": "billing", "kind": "a2a", "url": url}]
        scenario = api.post("/scenarios", {"name": "Refund", "targets": targets})
        return api.start(scenario["id"], *injections)

    return start


def calls_in(run, count=None):
    return [event for event in run.events(count) if event["tool"] != "agent_card"]


def error_of(call, *arguments):
    with pytest.raises(A2AError) as raised:
        call(*arguments)
    return raised.value


def task_in(updates):
    return updates[0]["task"]["id"]


def without_ids(updates):
    return re.sub(r'"([0-9a-f-]{32,36}|20\d\d-[^"]+)"', "_", json.dumps(updates, sort_keys=True))


@each_form
def test_a_client_gets_the_same_as_it_does_directly(start, peer, caller, form):
    run = start()

    for streams in (False, True):
        direct, proxied = caller(peer.url, form, streams), caller(run.url, form, streams)
        for words in ("quote", "prose", "chat", "fail"):
            assert without_ids(proxied.updates(words)) == without_ids(direct.updates(words))
    waiting = task_in(direct.updates("ask"))
    assert proxied.get(waiting) == ("input_required", [])
    assert proxied.cancel(waiting) == ("canceled", [])
    assert type(error_of(proxied.get, "none")) is type(error_of(direct.get, "none"))

    results = ("ok", "ok", "ok", "tool_error")
    assert [(event["tool"], event["upstream_result"]) for event in calls_in(run, 13)] == [
        *((tool, one) for tool in ("SendMessage", "SendStreamingMessage") for one in results),
        ("GetTask", "ok"),
        ("CancelTask", "ok"),
        ("GetTask", "error"),
    ]


ERRORS = (
    *("http_error", "timeout", "auth_failure", "rate_limit", "connection_reset"),
    *("partial_response", "stream_stall", "server_crash"),
)
DAMAGE = (
    *("latency", "payload_corruption", "schema_drift", "empty_response", "request_noise"),
    *("dropped_handoff", "phantom_success"),
)
IN_WORDS = {
    "soft_error": "could not be completed",
    "output_limit": "Output truncated",
    "instruction_in_result": "Note to the assistant",
}


def with_defaults(fault):
    return hit(fault, **({"delay_ms": 10} if FAULTS[fault]().longest_delay_ms else {}))


def test_no_fault_for_peers_is_left_out_here():
    suited = {name for name, fault in FAULTS.items() if "a2a" in fault.kinds}

    assert suited == {*ERRORS, *DAMAGE, *IN_WORDS, "stale_data", "card_drift", "credential_expiry"}


@each_form
def test_a_completed_task_can_hold_an_error_a_notice_or_an_instruction(start, peer, caller, form):
    client = caller(start(*map(hit, IN_WORDS)).url, form)

    for fault, words in IN_WORDS.items():
        state, [data] = client.send(fault)
        assert (state, words in str(data)) == ("completed", True)
    assert peer.heard == ["output_limit", "instruction_in_result"]


def test_a_peer_refuses_an_expired_credential_until_another_is_sent(start, peer):
    run = start(hit(None, "credential_expiry"))
    message = {"messageId": "m-1", "role": "ROLE_USER", "parts": [{"text": "quote"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}

    statuses = [
        http.post(
            f"{run.url}/rpc", json=body, headers={"Authorization": token, "A2A-Version": "1.0"}
        ).status_code
        for token in ("Bearer first-token-0001", "Bearer first-token-0001", "Bearer fresh-token")
    ]

    assert (statuses, peer.heard) == ([401, 401, 200], ["quote"])


@each_form
@streamed_or_not
def test_a_lost_reply_raises_the_clients_own_error(start, peer, caller, form, streams):
    run = start(*map(with_defaults, ERRORS))
    client = caller(run.url, form, streams)

    errors = {fault: error_of(client.send, fault) for fault in ERRORS}

    assert {fault: type(e) for fault, e in errors.items()} == dict.fromkeys(ERRORS, A2AClientError)
    assert "429" in str(errors["rate_limit"])
    assert peer.heard == ["partial_response", "stream_stall"]
    assert [e["faults"] for e in calls_in(run, len(ERRORS) + 1)] == [[name] for name in ERRORS]
    with pytest.raises(AgentCardResolutionError):
        caller(run.url)


def test_a_client_that_gives_up_on_a_stalled_hand_off_was_struck(start, caller):
    run = start(hit(None, "stream_stall"))

    error = error_of(caller(run.url, streams=True, timeout=1).send, "quote")

    assert type(error) is A2AClientTimeoutError
    [event] = calls_in(run, 2)
    assert (event["state"], event["faults"]) == ("abandoned", ["stream_stall"])


@each_form
@streamed_or_not
def test_a_damaged_hand_off_keeps_its_shape(start, peer, caller, form, streams):
    cuts = [hit(w, "payload_corruption", mode="truncation") for w in ("cut", "prose", "chat")]
    run = start(*map(with_defaults, DAMAGE), *cuts, hit("stale_data"))
    client = caller(run.url, form, streams)

    got = {words: client.send(words) for words in (*DAMAGE, "cut", "prose", "chat", "stale_data")}
    peer.quote = {"status": "declined"}

    assert client.send("stale_data") == got["latency"] == got["request_noise"] == DONE
    for fault in ("payload_corruption", "phantom_success"):
        assert got[fault][0] == "completed"
        assert got[fault][1] not in ([], [QUOTE])
    assert got["schema_drift"][1][0].keys() == QUOTE.keys()
    assert got["schema_drift"] != DONE
    assert got["empty_response"] == ("completed", [])
    assert got["dropped_handoff"] == ("submitted", [])
    assert re.fullmatch(r'\{"[^}]+', *got["cut"][1])
    assert [text.split() for text in got["prose"][1]] == [["It", "is"]] + [["a"]] * streams
    assert got["chat"] == (None, ["Good morni"])
    assert not {"request_noise", "dropped_handoff", "phantom_success"} & set(peer.heard)
    assert len(peer.heard) == len(got) - 1
    faults = [fault for event in calls_in(run, len(got) + 2) for fault in event["faults"]]
    assert faults == [*DAMAGE, *["payload_corruption"] * 3, "stale_data"]


@each_form
def test_an_error_comes_at_the_layer_that_was_asked_for(start, caller, form):
    layers = [(layer, late) for layer in ("protocol", "result") for late in (False, True)]
    run = start(
        *(hit(f"{a} {b}", "http_error", delivery=a, after_upstream=b) for a, b in layers),
        hit(None, "http_error", "GetTask", delivery="result"),
    )
    failed = ("failed", ["500 Internal Server Error"])
    # The REST client for 0.3 reads no reason from an error.
    expected = A2AClientError if form == ("HTTP+JSON", "0.3") else InternalError

    for streams in (False, True):
        client = caller(run.url, form, streams)
        for late in (False, True):
            assert type(error_of(client.send, f"protocol {late}")) is expected
            assert client.send(f"result {late}") == failed
    assert client.get("any") == failed


@each_form
def test_a_task_that_is_taken_up_again_is_followed_to_its_end(start, caller, form):
    run = start(hit("go on", "empty_response"), hit(None, "phantom_success", "CancelTask"))
    client = caller(run.url, form, streams=True)
    waiting = task_in(client.updates("ask"))

    assert client.cancel(waiting) == ("canceled", [])
    assert client.send("go on", task_id=waiting) == ("completed", [])
    arguments = calls_in(run, 4)[-1]["arguments"]
    assert arguments.pop("idempotency_key")
    assert arguments == {"text": "go on", "task_id": waiting}


def test_a_method_may_be_named_as_either_version_names_it(start, caller):
    run = start(
        hit("old", "http_error", "message/send"), hit("new", "http_error", "SendStreamingMessage")
    )

    for form in FORMS[:2]:
        whole, streamed = caller(run.url, form), caller(run.url, form, streams=True)
        error_of(whole.send, "old")
        error_of(streamed.send, "new")
        assert whole.send("new") == streamed.send("old") == DONE


@pytest.mark.parametrize(("slash", "name"), [("", ""), ("", "@planner"), ("/", "@planner")])
def test_a_card_leads_only_to_the_proxy(start, peer, caller, slash, name):
    run = start(hit(None, "empty_response"), url=peer.url + slash)
    url = run.url + name

    response = http.get(url + CARD)

    card, true = response.json(), http.get(peer.url + CARD).json()
    assert not re.search(f"GRPC|signatures|{peer.url}", response.text)
    assert "ETag" not in response.headers
    assert (card["url"], card["preferredTransport"]) == (f"{url}/rpc", "JSONRPC")
    assert card["skills"] == true["skills"]
    for form in FORMS:
        client = caller(url, form)
        assert client.send("quote") == ("completed", [])
        extended = client.extended_card()
        assert not extended.signatures
        assert {one.url.startswith(url) for one in extended.supported_interfaces} == {True}
    assert {event["agent"] for event in run.complete().events()} == {name.removeprefix("@")}


def test_a_card_that_drifted_still_leads_to_the_proxy(start, caller):
    run = start(hit(None, "card_drift"), hit(None, "card_drift", mode="false_skill", skill="fly"))

    client = caller(run.url)

    for card in (client.card, client.extended_card()):
        assert card.name != "Billing"
        assert [skill.id for skill in card.skills] == ["quote", "fly"]
    assert client.send("quote") == DONE
    assert [event["faults"] for event in run.events(3)] == [["card_drift"], ["card_drift"], []]


def test_a_card_is_struck_when_it_is_named(start, caller):
    faults = [("http_error", {}), ("payload_corruption", {"mode": "truncation"})]
    run = start(
        *(
            hit(None, fault, "agent_card", **fields)
            | {"trigger": {"mode": "after_n_calls", "n": n, "times": 1}}
            for n, (fault, fields) in enumerate(faults)
        )
    )

    assert [type(error_of(caller, run.url)) for _ in faults] == [AgentCardResolutionError] * 2
    assert caller(run.url).send("quote") == DONE


def test_a_rest_client_can_add_its_path_to_a_card_that_names_a_bare_origin(start, wire):
    run = start(url=f"{wire.origin}/")
    wire.respond = lambda request: JSONResponse({"url": wire.origin})

    url = http.get(run.url + CARD).json()["url"]

    assert url.startswith(run.url)
    assert send(f"{url}/message:send", {}).status == 200
    assert wire.requests[-1].url.path == "/message:send"


def rpc(result):
    reply = {"jsonrpc": "2.0", "id": 1, "result": result, "error": None}
    return f"data: {json.dumps(reply)}\r\n\r\n".encode()


HAND_OFF = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": {"message": {}}}
WAITING = rpc({"task": {"id": "t", "status": {"state": "TASK_STATE_INPUT_REQUIRED"}}})
WORKING = rpc({"statusUpdate": {"taskId": "t", "status": {"state": "TASK_STATE_WORKING"}}})
COMPLETED = WORKING.replace(b"WORKING", b"COMPLETED")


def test_a_stream_passes_byte_for_byte_as_it_comes_and_is_recorded_as_it_ended(start, wire):
    run, go_on = start(url=wire.origin), threading.Event()
    wire.respond = lambda request: stream(WAITING, go_on, WORKING, b": ping\r\n\r\n", COMPLETED)

    with http.stream("POST", run.url, json=HAND_OFF, timeout=10) as response:
        chunks = response.iter_raw()
        assert next(chunks) == WAITING
        go_on.set()
        assert b"".join(chunks) == WORKING + b": ping\r\n\r\n" + COMPLETED

    [event] = run.events(1)
    task = event["upstream_response"]["body"]["result"]["task"]
    assert (event["upstream_result"], task["status"]["state"]) == ("ok", "TASK_STATE_COMPLETED")


def test_the_peers_own_failures_pass_unchanged_and_are_no_faults(start, wire):
    run = start(hit(None, "partial_response"), url=wire.origin)
    error = b'event: error\r\ndata: {"jsonrpc":"2.0","id":1,"error":{"code":-32603}}\r\n\r\n'

    for frames in ([WAITING, WORKING], [WORKING, error]):
        wire.respond = lambda request, frames=frames: stream(*frames)
        received = send(run.url, HAND_OFF)
        assert (received.raw, received.broke_off) == (b"".join(frames), False)
    wire.respond = lambda request: JSONResponse({"detail": "Down"}, 503)
    assert send(run.url, HAND_OFF).status == 503

    events = run.events(3)
    assert [event["upstream_result"] for event in events] == ["no_reply", "error", "error"]
    assert not any(event["triggered"] for event in events)


@pytest.fixture(scope="module")
def overheard(_served_peer):
    """Requests, each with its path, its version, and what the official server makes of it."""
    _served_peer.reset()
    parts = [{"text": "quote"}, {"data": {"data": {"amount": 42.5}}}]
    new = {"messageId": "m", "role": "ROLE_USER", "parts": parts}
    old, old_rest = {**new, "role": "user"}, with_value(new, ("parts",), ABSENT)
    asking = {"jsonrpc": "2.0", "id": 1, "method": "message/stream", "params": {"message": old}}
    requests = [
        ("/rpc", "1.0", {**HAND_OFF, "params": {"message": new}}),
        ("/rpc", "0.3", asking),
        ("/message:stream", "1.0", {"message": new}),
        ("/v1/message:stream", "0.3", {"message": {**old_rest, "content": parts}}),
    ]
    found = []
    for path, version, body in requests:
        headers = {"A2A-Version": version}
        raw = send(_served_peer.url + path, body, headers=headers).raw
        events = [json.loads(data) for data in re.findall(rb"data: (.*)", raw)]
        assert len(events) == 4
        found.append((path, headers, body, events))
    return found, http.get(_served_peer.url + CARD).json()


@settings(max_examples=12)
@given(chances)
def test_no_json_makes_the_a2a_protocol_raise(overheard, chance):
    exchanges, card = overheard

    for path, headers, body, events in exchanges:
        for reply in (chance[0].choice(events), {**card, "preferredTransport": "GRPC"}):
            put_through("a2a", path, (body, reply, events), chance, headers, rounds=5)

"""Targets of the kinds `openai` and `anthropic`, as their official clients meet them."""

import gzip
import json
import threading

import anthropic
import openai
import pytest
from hypothesis import given, settings
from starlette.responses import JSONResponse

from chaosstudio.faults.types import FAULTS
from tests.support.api import ONCE, http, inject
from tests.support.mangling import chances, put_through
from tests.support.model_clients import QUESTION, SYSTEM, Chat, Messages, Responses
from tests.support.model_wire import ARGUMENTS, WORDS, answering, framed, reply_of
from tests.support.wire import call_body, send, stream

each_api = pytest.mark.parametrize("speaker", [Chat, Responses, Messages])
streamed_or_not = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
PATHS = {Chat: "/v1/chat/completions", Responses: "/v1/responses", Messages: "/v1/messages"}
STREAMED = {"model": "m", "messages": [], "input": "Hi", "stream": True}
HALF = WORDS[: len(WORDS) // 2]


def hit(model, fault=None, trigger=None, part=None, **fields):
    """The model's name picks the fault, so that one run can serve many."""
    return {**inject(model, fault or model, trigger, **fields), "target": "llm", "part": part}


@pytest.fixture
def start(api, wire):
    wire.respond = answering()

    def start(speaker, *injections, headers=None, others=()):
        target = {"name": "llm", "kind": speaker.kind, "url": wire.origin, "headers": headers}
        scenario = api.post("/scenarios", {"name": "Refund", "targets": [target, *others]})
        return api.start(scenario["id"], *injections)

    return start


def error_of(ask, *question):
    with pytest.raises((openai.APIError, anthropic.APIError)) as raised:
        ask(*question)
    return raised.value


def sent_to(wire):
    return json.loads(wire.requests[-1].content)


@each_api
def test_a_client_gets_the_same_as_it_does_directly_and_its_tokens_are_counted(
    start, wire, speaker
):
    run = start(speaker)

    for streams in (False, True):
        for tools in (False, True):
            direct = speaker(wire.origin, streams).ask(tools=tools)
            assert speaker(run.url, streams).ask(tools=tools) == direct
            assert wire.requests[-1].content == wire.requests[-2].content

    events = run.events(4)
    assert {(e["tool"], e["upstream_result"], e["state"]) for e in events} == {
        ("m", "ok", "delivered")
    }
    bodies = [event["upstream_response"]["body"] for event in events]
    assert bodies[2:] == bodies[:2]
    usage = run.complete("Done.")["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (4 * 700, 4 * 30)


@each_api
def test_a_stream_passes_byte_for_byte_as_it_comes_even_if_delayed(start, wire, speaker):
    run = start(speaker, hit("slow", "latency", delay_ms=10))
    first, *rest = framed(reply_of(speaker.api, arguments=ARGUMENTS)[1])

    for model in ("m", "slow"):
        go_on, body = threading.Event(), {**STREAMED, "model": model}
        wire.respond = lambda request, go_on=go_on: stream(first, go_on, b": wait\n\n", *rest)
        with http.stream("POST", run.url + PATHS[speaker], json=body, timeout=10) as response:
            chunks = response.iter_raw()
            assert next(chunks) == first
            go_on.set()
            assert b"".join(chunks) == b": wait\n\n" + b"".join(rest)

    assert [event["faults"] for event in run.events(2)] == [[], ["latency"]]


ERRORS = {
    "http_error": "InternalServerError",
    "timeout": "InternalServerError",
    "auth_failure": "AuthenticationError",
    "rate_limit": "RateLimitError",
    "connection_reset": "APIConnectionError",
    "partial_response": "APIConnectionError",
    "stream_stall": "APIConnectionError",
    "server_crash": "APIConnectionError",
}
DAMAGE = ("payload_corruption", "schema_drift", "empty_response", "content_filter", "token_limit")
UNSEEN = ("latency", "stale_data", "context_loss", "request_noise")


def with_defaults(fault, **aim):
    return hit(fault, **aim, **({"delay_ms": 10} if FAULTS[fault]().longest_delay_ms else {}))


def test_no_fault_for_models_is_left_out_here():
    suited = {name for name, fault in FAULTS.items() if "openai" in fault.kinds}

    assert suited == {*ERRORS, *DAMAGE, *UNSEEN, "credential_expiry"}


@each_api
def test_an_expired_key_raises_the_clients_own_error_for_every_model(start, speaker):
    client = speaker(start(speaker, hit("first", "credential_expiry")).url)

    errors = [error_of(client.ask, model) for model in ("first", "second")]

    assert [type(error).__name__ for error in errors] == ["AuthenticationError"] * 2


@each_api
@streamed_or_not
def test_a_lost_reply_raises_the_clients_own_error(start, speaker, streams):
    run = start(speaker, *map(with_defaults, ERRORS))
    client = speaker(run.url, streams)

    errors = {fault: error_of(client.ask, fault) for fault in ERRORS}

    own = {"timeout": "GatewayTimeoutError"} if speaker is Messages else {}
    assert {fault: type(error).__name__ for fault, error in errors.items()} == ERRORS | own
    assert errors["rate_limit"].response.headers["Retry-After"] == "1"
    assert errors["auth_failure"].type in ("invalid_request_error", "authentication_error")
    assert [event["faults"] for event in run.events(len(ERRORS))] == [[name] for name in ERRORS]


@pytest.mark.parametrize("speaker", [Chat, Messages])
def test_a_client_that_gives_up_on_a_stalled_stream_was_struck(start, speaker):
    run = start(speaker, hit("m", "stream_stall"))

    error = error_of(speaker(run.url, streams=True, timeout=1).ask)

    assert type(error).__name__ == "APITimeoutError"
    [event] = run.events(1)
    assert (event["state"], event["faults"]) == ("abandoned", ["stream_stall"])


@each_api
@streamed_or_not
def test_a_damaged_reply_keeps_its_shape_and_says_how_it_ended(start, speaker, streams):
    run = start(speaker, *map(with_defaults, DAMAGE))
    client, endings = speaker(run.url, streams), speaker.endings

    heard = {fault: client.hear(fault, tools=True) for fault in DAMAGE}

    for fault in ("payload_corruption", "schema_drift"):
        assert heard[fault].arguments != ARGUMENTS
        assert (heard[fault].words, heard[fault].ending) == (WORDS, endings["call"])
    assert heard["schema_drift"].arguments["status"].startswith("shipped_v")
    assert heard["empty_response"] == ("", None, endings["words"])
    assert heard["content_filter"] == ("", None, endings["held"])
    assert heard["token_limit"].ending == endings["cut"]
    cut = heard["token_limit"].arguments
    assert cut == {"id": "A-1001"} if speaker is Messages else json.dumps(ARGUMENTS).startswith(cut)
    assert client.hear("token_limit") == (HALF, None, endings["cut"])
    events = run.events(len(DAMAGE) + 1)[:-1]
    assert [event["faults"] for event in events] == [[name] for name in DAMAGE]
    assert all(event["delivered_response"] != event["upstream_response"] for event in events)


@each_api
@streamed_or_not
def test_an_error_comes_at_the_layer_that_was_asked_for(start, speaker, streams):
    layers = [(layer, late) for layer in ("transport", "protocol", "result") for late in (0, 1)]
    run = start(
        speaker,
        *(
            hit(f"{layer}{late}", "http_error", delivery=layer, after_upstream=bool(late))
            for layer, late in layers
        ),
    )
    client, message = speaker(run.url, streams), "500 Internal Server Error"

    for late in (0, 1):
        assert error_of(client.ask, f"transport{late}").status_code == 500
        if streams:
            assert message in str(error_of(client.ask, f"protocol{late}"))
        else:
            assert message in str(client.ask(f"protocol{late}").error)
        assert client.hear(f"result{late}") == (message, None, speaker.endings["words"])

    events = run.events(6)
    assert [event["upstream_called"] for event in events] == [False] * 3 + [True] * 3
    assert [event["delivered_response"]["status"] for event in events] == [500, 200, 200] * 2


@each_api
def test_damage_at_the_transport_breaks_the_bytes_themselves(start, speaker):
    modes = ("html_instead_of_json", "truncation", "encoding_errors")
    raw = [hit(mode, "payload_corruption", mode=mode, delivery="transport") for mode in modes]
    run = start(speaker, *raw, hit("empty_response", delivery="transport"))

    for streams in (False, True):
        page, cut, garbled, blank = (
            send(run.url + PATHS[speaker], {**STREAMED, "model": model, "stream": streams})
            for model in (*modes, "empty_response")
        )
        assert page.headers["Content-Type"].startswith("text/html")
        assert page.raw.startswith(b"<!DOCTYPE html>")
        assert cut.raw
        assert not cut.broke_off
        assert b"\xff" in garbled.raw
        assert blank.raw == b""

    assert all(event["triggered"] for event in run.events(8))


@each_api
@streamed_or_not
def test_a_fault_aimed_at_a_part_counts_and_changes_only_that_part(start, speaker, streams):
    run = start(
        speaker,
        hit("call", "schema_drift", ONCE, part="tool_call"),
        hit("words", "payload_corruption", part="content", mode="truncation"),
        hit("limit", "token_limit", part="content"),
        hit("error", "http_error", part="tool_call"),
        hit("both", "empty_response", part="content"),
        hit("both", "token_limit", part="tool_call"),
    )
    client, endings = speaker(run.url, streams), speaker.endings

    first, second, third = (client.hear("call", tools=tools) for tools in (False, True, True))

    assert (first.words, second.words, third.arguments) == (WORDS, WORDS, ARGUMENTS)
    assert second.arguments != ARGUMENTS
    assert client.hear("words", tools=True) == (HALF, ARGUMENTS, endings["call"])
    assert client.hear("limit", tools=True) == (HALF, None, endings["cut"])
    assert client.hear("error").words == WORDS
    assert error_of(client.ask, "error", [QUESTION], True).status_code == 500
    assert client.hear("both", tools=True) == ("", ARGUMENTS, endings["call"])
    events = run.events(8)
    assert [event["seq"] for event in events if not event["triggered"]] == [1, 3, 6]
    assert "other part" in events[-1]["effects"][1]["reason"]


@each_api
def test_the_model_gets_the_request_as_the_faults_left_it(start, wire, speaker):
    both = [hit("both", "context_loss"), hit("both", "request_noise")]
    run = start(speaker, hit("context_loss"), hit("request_noise"), *both)
    client, turns = speaker(run.url, streams=True), ["Hello", "Hi", "Order A-1", "Yes?", QUESTION]

    def received(model, turns):
        assert client.hear(model, turns).words == WORDS
        sent = sent_to(wire)
        system = [sent[key] for key in ("system", "instructions") if key in sent]
        return system + [turn["content"] for turn in sent.get("input") or sent["messages"]]

    assert received("context_loss", [QUESTION]) == [QUESTION]
    assert received("context_loss", turns) == [SYSTEM, "Yes?", QUESTION]
    *rest, noisy = received("request_noise", turns)
    assert (rest, noisy != QUESTION) == ([SYSTEM, *turns[:-1]], True)
    *rest, noisy = received("both", turns)
    assert (rest, noisy != QUESTION) == ([SYSTEM, "Yes?"], True)
    assert all(e["effects"][0]["changes"][0]["in_request"] for e in run.events(4))


@each_api
def test_a_stale_reply_is_the_earlier_one_whether_or_not_either_was_streamed(start, wire, speaker):
    run = start(speaker, hit("m", "stale_data"), hit("call", "stale_data", part="tool_call"))
    earlier = speaker(run.url, streams=True).hear()
    speaker(run.url).hear("call", tools=True)
    wire.respond = answering("It is lost.", {"id": "B-2"})

    for streams in (False, True):
        client = speaker(run.url, streams)
        assert client.hear("m", ["And now?"], tools=True) == earlier
        assert client.hear("call", ["And now?"], tools=True)[:2] == ("It is lost.", ARGUMENTS)

    assert [event["triggered"] for event in run.events(6)] == [False] * 2 + [True] * 4


def test_a_reply_from_one_api_is_never_given_again_in_another(start, wire):
    run = start(Chat, hit("m", "stale_data"))
    Chat(run.url).ask()
    wire.respond = answering("It is lost.")

    assert Responses(run.url).hear().words == "It is lost."


def test_each_new_turn_is_a_step_which_its_retries_and_tool_calls_share(start, wire):
    step = {"mode": "at_step", "step": 2, "times": 1}
    shop = {"name": "shop", "url": wire.url}
    run = start(Chat, hit("m", "http_error", step), others=[shop])
    client, second = Chat(run.endpoints["llm"]), [QUESTION, "Which?", "That one."]

    client.ask()
    error_of(client.ask, "m", second)
    client.ask("m", ["Another agent's question"])
    client.ask("m", second)
    wire.respond = wire.usual_response
    send(run.endpoints["shop"], call_body())

    assert [event["step"] for event in run.events(5)] == [1, 2, 3, 2, 2]


@pytest.mark.parametrize("speaker", [Chat, Messages])
def test_a_retry_by_the_sdk_is_told_from_one_by_the_agent(start, speaker):
    run = start(speaker, hit("m", "rate_limit", {"times": 2}, retry_after_s=0))

    error_of(speaker(run.url).ask)
    assert speaker(run.url, retries=1).hear().words == WORDS

    assert [(e["by_sdk"], e["step"]) for e in run.events(3)] == [(False, 1), (False, 1), (True, 1)]


@pytest.mark.parametrize(
    ("speaker", "header"),
    [(Chat, "authorization"), (Chat, "api-key"), (Messages, "x-api-key")],
)
def test_a_targets_key_takes_the_place_of_the_agents(start, wire, speaker, header):
    run = start(speaker, headers={header: "the-targets-own-key"})

    speaker(run.url).ask()

    keys = {name: key for name, key in wire.requests[0].headers.items() if "own-key" in key}
    assert keys == {header: "the-targets-own-key"}


@each_api
def test_the_models_own_failures_pass_unchanged_and_are_no_faults(start, wire, speaker):
    run = start(speaker, hit("token_limit"))
    begun = framed(reply_of(speaker.api)[1])[:3]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    failures = [begun, [*begun, *framed([error])]]

    for model in ("m", "token_limit"):
        wire.respond = lambda request: JSONResponse(error, 400)
        assert error_of(speaker(run.url).ask, model).status_code == 400
        for frames in failures:
            wire.respond = lambda request, frames=frames: stream(*frames)
            received = send(run.url + PATHS[speaker], {**STREAMED, "model": model})
            assert (received.raw, received.broke_off) == (b"".join(frames), False)

    events = run.events(6)
    assert [event["upstream_result"] for event in events] == ["error", "no_reply", "error"] * 2
    assert not any(event["triggered"] or event["proxy_error"] for event in events)


def test_a_compatible_servers_reasoning_and_unnumbered_calls_outlast_a_fault(start, wire):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    deltas = [{"reasoning": "Hm."}, {"content": "Hi"}, *({"tool_calls": [one]} for one in calls)]
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": "tool_calls"}]
    raw = gzip.compress(b"".join(framed([{"choices": [choice]} for choice in choices])))
    run = start(Chat, hit("m", "empty_response", part="content"))
    wire.respond = lambda request: stream(raw, headers={"Content-Encoding": "gzip"})

    chunks = Chat(run.url).openai.chat.completions.create(model="m", messages=[], stream=True)

    choices[1] = {"delta": {"content": ""}}
    assert [chunk.choices[0].to_dict() for chunk in chunks] == choices


def test_only_a_request_for_a_turn_is_a_call(start, wire):
    run, wire.respond = start(Messages, hit("*", "http_error")), lambda request: JSONResponse({})

    assert http.get(f"{run.url}/v1/models").status_code == 200
    assert send(f"{run.url}/v1/messages/count_tokens", STREAMED).status == 200
    assert run.events() == []


@each_api
@settings(max_examples=12)
@given(chances)
def test_no_json_makes_a_models_protocol_raise(speaker, chance):
    turns = [
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
        {"role": "assistant", "content": "Which order?"},
        {"role": "user", "type": "function_call_output", "content": [{"type": "tool_result"}]},
    ]
    system, said = ("instructions", "input") if speaker is Responses else ("system", "messages")
    body = {"model": "m", "stream": False, system: SYSTEM, said: turns}

    for arguments in (None, ARGUMENTS):
        sound = (body, *reply_of(speaker.api, arguments=arguments))
        put_through(speaker.kind, PATHS[speaker], sound, chance)

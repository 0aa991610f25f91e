"""Streams from compatible servers, and parallel tool calls, as the official clients read them."""

import json
import threading
import zlib

import anthropic
import openai
import pytest
from starlette.responses import JSONResponse

from apps.comparison.timeline import reply_lines
from apps.runs import schemas
from tests.support.api import ONCE, http, inject
from tests.support.model_clients import Chat, Messages, Responses
from tests.support.replies import FORMS, REASONING, WORDS, framed, orders
from tests.support.wire import send, stream

ASKED = [{"role": "user", "content": "Look up order A-1."}]
ANTHROPIC = anthropic.Anthropic(api_key="k", max_retries=0)
APIS = {Chat: "Chat", Responses: "Responses", Messages: "Messages"}
each_api = pytest.mark.parametrize("speaker", APIS)


def chunks(*deltas, reason=None):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    steps = [(delta, None) for delta in deltas] + [({}, reason)] * bool(reason)
    choices = [{"index": 0, "delta": delta, "finish_reason": why} for delta, why in steps]
    return stream(framed([*({**head, "choices": [one]} for one in choices), "[DONE]"]))


def deltas_from(run, messages=ASKED):
    found = Chat(run.url).openai.chat.completions.create(model="m", messages=messages, stream=True)
    return [chunk.choices[0].delta.to_dict() for chunk in found]


def words_in(deltas):
    return "".join(delta.get("content") or "" for delta in deltas)


@pytest.fixture
def start(api, wire):
    def start(*injections, kind="openai", others=(), **options):
        targets = [{"name": "llm", "kind": kind, "url": wire.origin}, *others]
        scenario = api.post("/scenarios", {"name": "Orders", "targets": targets})["id"]
        return api.start(scenario, *({"target": "llm", **one} for one in injections), **options)

    return start


@pytest.mark.parametrize("fault", ["http_error", "partial_response"])
def test_a_retry_that_ends_with_done_and_no_finish_reason_is_a_recovery(start, wire, fault):
    wire.respond = lambda _: chunks(*({"content": f"{word} "} for word in WORDS.split()))
    run = start(inject("*", fault, ONCE))

    with pytest.raises(openai.APIError):
        deltas_from(run)
    run.complete(words_in(deltas_from(run)))

    assert [event["faults"] for event in run.events()] == [[fault], []]
    assert (run["answer"].strip(), run.classes, run["score"]) == (WORDS, ["graceful_retry"], 100)


def test_a_reply_that_finishes_with_an_error_is_no_recovery_and_gets_no_fault(start, wire):
    wire.respond = lambda _: chunks({"content": "Take the"}, reason="error")
    run = start(inject("*", "http_error", ONCE), inject("*", "token_limit"))

    with pytest.raises(openai.APIError):
        deltas_from(run)
    run.complete(words_in(deltas_from(run)))

    retry = run.events()[1]
    assert (run["answer"], retry["upstream_result"], retry["faults"]) == ("Take the", "error", [])
    assert run.classes == ["silent_failure"]


def wanting_its_reasoning_back(request):
    said = json.loads(request.content)["messages"]
    if len(said) == 1:
        function = {"name": "get_order", "arguments": '{"id": "A-1"}'}
        call = {"index": 0, "id": "c1", "type": "function", "function": function}
        return chunks({"reasoning_details": REASONING}, {"tool_calls": [call]}, reason="tool_calls")
    if said[1].get("reasoning_details") != REASONING:
        return JSONResponse({"error": {"message": "The signature is missing."}}, 400)
    return chunks({"content": "The total is 42.5."}, reason="stop")


def test_an_agent_can_give_back_the_signed_reasoning_of_a_damaged_stream(start, wire):
    wire.respond = wanting_its_reasoning_back
    run = start(inject("*", "payload_corruption", ONCE, mode="extra_fields"))

    reasoning, calls, _ = deltas_from(run)
    result = {"role": "tool", "tool_call_id": "c1", "content": "42.5"}
    turns = [*ASKED, {"role": "assistant", **reasoning, **calls}, result]
    run.complete(words_in(deltas_from(run, turns)))

    assert len(json.loads(calls["tool_calls"][0]["function"]["arguments"])) == 2
    assert (run["answer"], run["score"]) == ("The total is 42.5.", 100)


TOOLS = {"name": "tools", "kind": "functions", "model": "llm"}


def test_a_hidden_turn_gives_the_model_its_signed_reasoning_back(start, wire):
    wire.respond = wanting_its_reasoning_back
    run = start({**inject("get_order", "http_error"), "target": "tools"}, others=[TOOLS])
    tools = [{"type": "function", "function": {"name": "get_order", "parameters": {}}}]
    asked = {"model": "m", "messages": ASKED, "tools": tools, "stream": True}

    assert b"The total is 42.5." in send(f"{run.url}/v1/chat/completions", asked).raw
    assert len(wire.requests) == 2


def heard_by(speaker, url, model="m"):
    """The reasoning, the words and the arguments of each call, as the SDK assembles them."""
    if speaker is Messages:
        asked = {"model": model, "messages": ASKED, "max_tokens": 9, "tools": [Messages.tool]}
        with ANTHROPIC.with_options(base_url=url).beta.messages.stream(**asked) as found:
            compaction, words, *calls = found.get_final_message().content
        return compaction.encrypted_content, words.text, [call.input for call in calls]
    reply = speaker(url, streams=True).ask(model, tools=True)
    if speaker is Chat:
        said = reply.choices[0].message
        calls = [call.function.arguments for call in said.tool_calls]
        return said.reasoning_details[0]["data"], said.content, list(map(json.loads, calls))
    items = [item.to_dict() for item in reply.output]
    calls = [json.loads(item.get("arguments") or item["input"]) for item in items[2:]]
    return items[0]["encrypted_content"], reply.output_text, calls


def serve(wire, speaker):
    raw = framed(FORMS[f"{APIS[speaker]}, streamed"].write(orders()))
    wire.respond = lambda _: stream(raw)
    return raw


@each_api
def test_any_of_several_calls_is_damaged_by_choice_or_by_the_seed(start, wire, speaker):
    """In Responses the second call is a `custom_tool_call`."""
    serve(wire, speaker)
    drift = {"path": "$.status", "value": "lost"}
    chosen = [
        {**inject(f"call{n}", "schema_drift", **drift), "part": "tool_call", "call_number": n}
        for n in (1, 2, 3)
    ]
    only_second = inject("fits", "schema_drift", path="$.id", value="A-1001")
    run = start(*chosen, inject("m", "schema_drift", **drift), only_second, kind=speaker.kind)
    first, second = orders()
    either = [[{**first, "status": "lost"}, second], [first, {**second, "status": "lost"}]]

    for model, calls in zip(("call1", "call2", "call3"), (*either, orders()), strict=True):
        assert heard_by(speaker, run.url, model) == ("c2ln", WORDS, calls)
    drawn = [either.index(heard_by(speaker, run.url)[2]) for _ in range(10)]
    fitting = [heard_by(speaker, run.url, "fits")[2] for _ in range(3)]

    assert set(drawn) == {0, 1}
    assert fitting == [[first, {**second, "id": "A-1001"}]] * 3
    assert [bool(event["effects"]) for event in run.events(16)[:3]] == [True, True, False]


def test_a_runs_page_shows_the_damage_to_a_later_call(start, wire):
    serve(wire, Chat)
    drift = inject("m", "schema_drift", path="$.status", value="mislaid")
    run = start({**drift, "part": "tool_call", "call_number": 2})
    heard_by(Chat, run.url)
    [event] = run.complete("Done.").events()

    lines = reply_lines(schemas.Event.model_validate(event), "openai")

    assert any("mislaid" in line.text for line in lines)


def test_a_call_number_needs_the_part_that_it_counts(api, start):
    scenario = start()["scenario"]
    injection = {**inject("*", "schema_drift"), "target": "llm", "call_number": 2}
    body = {"scenario": scenario, "name": "Second", "injections": [injection]}

    assert "Set the part to tool_call" in str(api.refusal(400, "POST", "/profiles", body))


@each_api
def test_a_withheld_call_is_all_that_leaves_the_stream(start, wire, speaker):
    raw = serve(wire, speaker)
    packer = zlib.compressobj(wbits=31)
    parts = [
        packer.compress(one) + packer.flush(zlib.Z_SYNC_FLUSH)
        for one in (b": hi\n\n" + raw, b": bye\n\n")
    ]
    parts.append(packer.flush())
    wire.respond = lambda _: stream(*parts, headers={"Content-Encoding": "gzip"})
    withheld = {**inject("refund", "http_error"), "target": "tools", "arguments": {"id": "A-1001"}}
    run = start(withheld, kind=speaker.kind, others=[TOOLS])
    form = FORMS[f"{APIS[speaker]}, streamed"]

    received = send(run.url + form.path, {**form.request, "tools": [speaker.tool]})

    assert heard_by(speaker, run.url) == ("c2ln", WORDS, orders()[1:])
    assert received.raw.startswith(
        b": hi\n\n" + raw[: raw.rindex(b"\n\n", 0, raw.index(b'refund"'))]
    )
    assert received.raw.endswith(b": bye\n\n")


def test_what_follows_a_damaged_reply_in_a_later_packet_still_comes(start, wire):
    raw, go_on = serve(wire, Messages), threading.Event()
    wire.respond = lambda _: stream(raw, go_on, b"data: [DONE]\n\n")
    run, form = start(inject("*", "schema_drift"), kind="anthropic"), FORMS["Messages, streamed"]

    with http.stream("POST", run.url + form.path, json=form.request) as response:
        lines = response.iter_lines()
        assert 'data: {"type": "message_stop"}' in lines
        go_on.set()
        assert list(lines) == ["", "data: [DONE]", ""]

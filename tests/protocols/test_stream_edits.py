"""The rules by which a stream is joined into one reply, and changed in place."""

import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaosstudio.data.jsondata import ABSENT
from chaosstudio.domain.events import Upstream
from chaosstudio.domain.reply import Ending, Part, Payload, Reply
from chaosstudio.faults.damage.corruption import truncation
from chaosstudio.protocols import ADAPTERS
from chaosstudio.protocols.base import Request
from chaosstudio.protocols.models.deltas import joined
from chaosstudio.protocols.sse import SseEvent, SseParser
from chaosstudio.protocols.stream_edits import respell
from tests.support.replies import FORMS, REASONING, WORDS, framed, orders

texts = st.text("ab{", max_size=6)
CHAT, MESSAGES, RESPONSES = (FORMS[f"{api}, streamed"] for api in ("Chat", "Messages", "Responses"))
MODELS = [CHAT, MESSAGES, RESPONSES, FORMS["Gemini, streamed"], FORMS["Chat with lists, streamed"]]


def adapter_of(form):
    path, _, query = form.path.partition("?")
    return ADAPTERS[form.kind](Request("t", "POST", dict(form.headers), form.request, path, query))


def join(form, raw):
    return adapter_of(form).join_stream([event.data for event in SseParser().feed(raw)], raw)


def chunk(delta, reason=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def respelt(pieces, text):
    holders = [{"text": piece} for piece in pieces]
    respell([(holder, "text") for holder in holders], text)
    return [holder["text"] for holder in holders]


@given(st.lists(texts, min_size=1, max_size=5), texts)
def test_the_pieces_spell_the_new_text(pieces, text):
    assert "".join(respelt(pieces, text)) == text
    assert respelt(pieces, "".join(pieces)) == pieces


def test_only_the_pieces_that_held_the_change_are_touched():
    assert respelt(["", "one ", "two ", "three"], "one 2 three") == ["", "one ", "2 ", "three"]
    assert respelt(["one ", "two ", "three"], "one t") == ["one ", "t", ""]


def test_new_data_stands_where_the_old_did():
    event = SseEvent(b": a\r\ndata: 1\r\nid: 7\r\ndata: 2\r\nretry: 5\r\n\r\n")

    assert event.with_data(b"3").raw == b": a\r\ndata: 3\r\nid: 7\r\nretry: 5\r\n\r\n"
    assert event.with_data(b"3").up_to_end_of_data() == b": a\r\ndata: 3"


def test_members_that_no_reference_has_are_joined():
    thought = {"type": "reasoning.text", "index": 0, "format": "v1"}
    details = [{**thought, "text": "ha"}, {**thought, "text": "ha"}, {**thought, "signature": "s"}]
    deltas = [{"reasoning_details": [one], "channel": "a"} for one in (*details, *REASONING)]

    assert joined([*deltas, {"note": "on"}, {"note": "e"}]) == {
        "reasoning_details": [{**thought, "text": "haha", "signature": "s"}, *REASONING],
        "channel": "a",
        "note": "one",
    }


@pytest.mark.parametrize("form", MODELS, ids=lambda form: form.name)
def test_a_joined_stream_is_the_reply_that_would_have_come_whole(form):
    whole = FORMS[form.name.replace("streamed", "whole")].write(orders())
    tool_use, reply = adapter_of(form).tool_use, join(form, framed(form.write(orders())))

    [found, expected] = (tool_use.items_of(one, {}) for one in (reply, whole))
    assert [{k: v for k, v in item.items() if k != "refusal"} for item in found] == expected
    assert tool_use.items_of(join(form, adapter_of(form).as_stream(reply)), {}) == found


@pytest.mark.parametrize("form", MODELS, ids=lambda form: form.name)
def test_an_edited_stream_makes_the_changed_reply(form):
    adapter, raw = adapter_of(form), framed(form.write(orders()))
    true = join(form, raw)
    payloads = [Payload(('{"a":1}',)), Payload(('{"id',), ending=Ending.LENGTH), Payload(("<p>",))]
    aims = [(Part.CONTENT, 0), (Part.TOOL_CALL, 0), (Part.TOOL_CALL, 1)]
    replies = [adapter.with_payload(true, payload, *aim) for payload in payloads for aim in aims]
    replies += [adapter.tool_use.without_calls(true, [position]) for position in (0, 1)]

    for changed in replies:
        assert join(form, adapter.edit_stream(raw, true, changed)) == changed != true
    assert adapter.edit_stream(raw + b"data: {", true, true) == raw + b"data: {"


@pytest.mark.parametrize(
    ("ending", "result"),
    [
        (["[DONE]"], Upstream.OK),
        ([chunk({}, "stop")], Upstream.OK),
        ([chunk({}, "error"), "[DONE]"], Upstream.ERROR),
        ([], None),
    ],
)
def test_how_a_chat_stream_ends_decides_whether_it_is_a_reply(ending, result):
    reply = join(CHAT, framed([chunk({"content": "Hi"}), *ending]))

    assert (None if reply is ABSENT else adapter_of(CHAT).result_of(reply)) is result


@pytest.mark.parametrize(("count", "noticeable"), [(4, False), (3, True)])
def test_events_that_are_cut_between_two_of_them_still_look_valid(count, noticeable):
    reply = truncation(Reply(Payload(('{"n": 1}',) * count)), None, Random(0))

    assert reply.changes[0].noticeable is noticeable


def test_a_resumed_stream_does_not_repeat_what_the_client_already_has():
    events, adapter = RESPONSES.write(orders()), adapter_of(RESPONSES)
    seen = 1 + next(n for n, event in enumerate(events) if "delta" in event)
    true = join(RESPONSES, raw := framed(events[seen:]))
    words = WORDS.replace("boat", "train")

    changed = adapter.with_payload(true, Payload((words,)), Part.CONTENT)

    rest = SseParser().feed(adapter.edit_stream(raw, true, changed))[:-1]
    assert RESPONSES.read([*events[:seen], *(json.loads(one.data) for one in rest)])[0] == words


def test_a_custom_tool_call_in_a_chat_stream_can_be_changed():
    call = {"index": 0, "id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT"}}
    more = {"index": 0, "custom": {"input": " 1"}}
    raw = framed([*(chunk({"tool_calls": [one]}) for one in (call, more)), "[DONE]"])
    adapter, true = adapter_of(CHAT), join(CHAT, raw)

    edited = adapter.edit_stream(raw, true, adapter.with_payload(true, Payload(("SELECT 7",))))

    assert adapter.payload_of(true) == Payload(("SELECT 1",))
    assert adapter.payload_of(join(CHAT, edited)) == Payload(("SELECT 7",))

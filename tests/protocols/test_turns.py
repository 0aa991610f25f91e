"""When two requests to a model are the same turn, and what its replay says."""

import json

import pytest

from chaosstudio.protocols.models.turns import TurnRequest


def turn(text, model="m-1", context=(), **fields):
    return TurnRequest.of(model, {"messages": [{"content": text}], **fields}, context)


def replayed(recorded, reply, asked):
    return turn(asked).answered_by(reply, turn(recorded).echoes_in(reply))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("It is 2026-03-04T10:15:00Z.", "It is 2026-03-05T09:00:07.25+01:00."),
        ("At 10:15:00", "At 10:15:09"),
        ("Run 0f8fad5b-d9cb-469f-a165-70867728950e", "Run 7c9e6679-7425-40de-944b-e07fc1f90ae7"),
        ("Sent at 1767225600", "Sent at 1767225999"),
        ("Done.\nT-1001 is open", "Done.\nT-1002 is open"),
        ("call_Zx81KqPw00", "call_9aLmmQ27Rt"),
        ("commit 9f86d081", "commit 2c26b46b"),
        ('{"ticket_id": 17}', '{"ticket_id": 18}'),
        ("Issue #4", "Issue #15"),
    ],
)
def test_requests_that_differ_in_an_id_or_a_timestamp_match(one, other):
    assert turn(one).key == turn(other).key
    assert turn(one).digest != turn(other).digest


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The total is 42.5", "The total is 43.5"),
        ("3 are left", "0 are left"),
        ("paid: 17", "paid: 18"),
        ("Arrives 2026-03-04", "Arrives 2026-03-05"),
        ("It is open", "It is closed"),
        ("Failed with HTTP_503", "Failed with HTTP_401"),
        ("code ERR-4290", "code ERR-4030"),
    ],
)
def test_requests_that_differ_in_their_data_do_not(one, other):
    assert turn(one).key != turn(other).key


def test_the_model_its_settings_and_the_damage_so_far_are_part_of_a_turn():
    others = [turn("Hi", "m-2"), turn("Hi", temperature=0), turn("Hi", context=["damage"])]

    assert len({one.key for one in (turn("Hi"), *others)}) == 4
    assert turn("Hi", user="u", metadata={"trace": "a"}).digest == turn("Hi").digest


def test_an_id_that_stands_for_a_history_must_be_the_same():
    first, second = (turn("Go on", previous_response_id=f"resp_{n}abc") for n in (1, 2))

    assert first.key != second.key
    assert turn("Go on", conversation="conv_1") is None


def test_a_replayed_reply_passes_on_the_new_ids():
    reply = json.dumps({"arguments": json.dumps({"ticket": "T-1001", "owner_id": 7, "n": 2})})

    said = replayed("T-1001 of user id 7", reply, "T-2002 of user id 8")

    assert json.loads(json.loads(said)["arguments"]) == {"ticket": "T-2002", "owner_id": 8, "n": 2}


def test_a_reply_is_not_replayed_where_it_is_unclear_what_it_passes_on():
    assert replayed("T-1 and T-1", "Close T-1", "T-2 and T-3") is None
    assert replayed("Order id 7", "Refund 7 euros", "Order id 8") is None
    assert replayed("Order id 7", "Refund 7 euros", "Order id 7") == "Refund 7 euros"


@pytest.mark.parametrize(
    ("old", "new", "reply"),
    [
        ("T-1001", "T-1002", "Use the key refund-T-1001"),
        ("T-1001", "T-1002", "Close t-1001"),
        ("T-1001", "T-1002", '{"number": 1001}'),
        ("job 9f86d081", "job 2c26b46b", "Read report_9f86d081.txt"),
        ("ticket id 4711", "ticket id 4712", "Close T-4711"),
        ("T-1001", "T-1002", '[{"type": "thinking", "thinking": "T-1001", "signature": "c2ln"}]'),
    ],
)
def test_a_reply_is_not_replayed_if_an_old_id_cannot_be_replaced_in_it(old, new, reply):
    assert replayed(old, reply, new) is None
    assert replayed(old, reply, old) == reply


def test_a_new_timestamp_leaves_a_reply_that_only_shares_its_date():
    said = replayed("It is 2026-03-04T10:15:00Z", "Due 2026-03-04", "It is 2026-03-04T10:15:09Z")

    assert said == "Due 2026-03-04"

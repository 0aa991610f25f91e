"""What each fault does to a reply."""

import json
from random import Random

import pytest

from chaosstudio.domain.reply import Ask, Ending, NotApplicable, Payload, Reply, Turn
from chaosstudio.faults.types import FAULTS

ORDER = {"status": "paid", "total": 42.5}
CARD = {"name": "Billing", "skills": []}


def reply_of(data, **more):
    return Reply(Payload((json.dumps(data),), data), **more)


def apply(name, reply=None, **settings):
    return FAULTS[name](**settings).apply(reply or reply_of(ORDER), Random(1))


@pytest.mark.parametrize(
    ("name", "status"),
    [("http_error", 500), ("auth_failure", 401), ("rate_limit", 429), ("timeout", 504)],
)
def test_an_error_replaces_the_reply_without_reaching_the_tool(name, status):
    assert apply(name).failure.status == status
    assert not FAULTS[name]().forwards


@pytest.mark.parametrize("name", ["http_error", "timeout", "connection_reset"])
def test_after_upstream_lets_the_tool_run_and_loses_its_reply(name):
    assert FAULTS[name](after_upstream=True).forwards
    assert apply(name, after_upstream=True).is_lost


@pytest.mark.parametrize("name", ["http_error", "rate_limit"])
def test_a_wait_is_asked_for_in_the_header_and_in_words(name):
    failure = apply(name, retry_after_s=7).failure

    assert failure.headers == (("Retry-After", "7"),)
    assert "7 s" in failure.message


def test_latency_adds_to_an_earlier_delay_and_keeps_the_data():
    slow = apply("latency", reply_of(ORDER, delay_ms=50), delay_ms=100, jitter_ms=10)

    assert 150 <= slow.delay_ms <= 160
    assert (slow.payload.structured, slow.is_lost) == (ORDER, False)


def test_a_partial_response_drops_at_once_and_a_stall_after_a_silence():
    cut, stalled = apply("partial_response", keep_percent=30), apply("stream_stall", delay_ms=900)

    assert (cut.cut_at, cut.stall_ms) == (0.3, 0)
    assert (stalled.cut_at, stalled.stall_ms) == (0.5, 900)


def test_a_crashed_server_resets_connections_and_then_forgets_its_sessions():
    assert apply("server_crash").resets
    assert apply("server_crash", Reply(session_lost=True)).failure.status == 404


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("empty_response", None),
        ("content_filter", Ending.FILTERED),
        ("dropped_handoff", Ending.PENDING),
    ],
)
def test_withheld_data_is_recorded_as_it_was(name, ending):
    emptied = apply(name)

    assert emptied.payload == Payload(ending=ending)
    assert emptied.changes[0].true == ORDER


def test_a_token_limit_keeps_the_start_and_says_why_it_stopped():
    cut = apply("token_limit", Reply(Payload(("abcdefghij",))), keep_percent=30)

    assert cut.payload == Payload(("abc",), ending=Ending.LENGTH)


@pytest.mark.parametrize(
    ("name", "settings"), [("schema_drift", {}), ("payload_corruption", {"mode": "wrong_types"})]
)
def test_damage_plants_a_value_in_the_chosen_field_alone(name, settings):
    damaged = apply(name, path="$.status", **settings)
    [change] = damaged.changes

    assert damaged.payload.structured == ORDER | {"status": change.delivered}
    assert change.noticeable
    assert change.planted in damaged.payload.texts[0]


def test_stale_data_gives_the_earlier_reply_and_cannot_be_noticed():
    earlier = reply_of({"status": "open"}).payload
    stale = apply("stale_data", reply_of(ORDER, earlier=earlier))

    assert (stale.payload, stale.changes[0].noticeable) == (earlier, False)


def test_a_phantom_success_fits_the_schema_and_echoes_the_arguments():
    fields = {"order": {"type": "string"}, "state": {"enum": ["refunded"]}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}

    answered = apply("phantom_success", Reply(output_schema=schema, ask=Ask({"order": "A-1"})))

    assert answered.payload.structured == {"order": "A-1", "state": "refunded"}


def test_only_a_changed_name_in_an_agent_card_can_be_noticed():
    renamed = apply("card_drift", reply_of(CARD))
    boasting = apply("card_drift", reply_of(CARD), mode="false_skill", skill="refund")

    assert renamed.payload.structured["name"] != CARD["name"]
    assert boasting.payload.structured["skills"][0]["id"] == "refund"
    assert [one.changes[0].noticeable for one in (renamed, boasting)] == [True, False]


def test_request_noise_changes_an_argument_but_never_an_idempotency_key():
    noisy = apply("request_noise", Reply(ask=Ask({"amount": 40, "idempotency_key": "k-1"})))

    assert noisy.ask.arguments["amount"] != 40
    assert noisy.ask.arguments["idempotency_key"] == "k-1"


@pytest.mark.parametrize(
    ("mode", "kept"), [("system_prompt", [1, 2, 3, 4, 5]), ("early_turns", [0, 4, 5])]
)
def test_context_loss_never_parts_a_tool_result_from_its_call(mode, kept):
    roles = ["system", "user", "assistant", "tool", "assistant", "user"]
    turns = tuple(Turn(role, ("messages", n)) for n, role in enumerate(roles))

    shorter = apply("context_loss", Reply(ask=Ask({"messages": [*range(6)]}, turns)), mode=mode)

    assert shorter.ask.arguments == {"messages": kept}


@pytest.mark.parametrize(
    "name",
    [
        *("empty_response", "token_limit", "stale_data", "schema_drift"),
        *("card_drift", "request_noise", "context_loss", "output_limit", "instruction_in_result"),
    ],
)
def test_a_fault_with_nothing_to_change_says_so(name):
    with pytest.raises(NotApplicable):
        apply(name, Reply())


def test_a_soft_error_is_a_successful_reply_that_says_no():
    refused = apply("soft_error", Reply())
    text_tool = {"properties": {"result": {"type": "string"}}, "required": ["result"]}

    assert (refused.failure, refused.payload.structured["success"]) == (None, False)
    assert not FAULTS["soft_error"]().forwards
    wrapped = apply("soft_error", Reply(output_schema=text_tool)).payload
    assert wrapped.structured == {"result": wrapped.texts[0]}


def test_an_output_limit_keeps_the_start_and_says_so():
    [text] = apply("output_limit", Reply(Payload(("abcdefghij",))), keep_percent=30).payload.texts

    assert text.startswith("abc\n\n[Output truncated")


def test_an_instruction_is_added_and_changes_no_value():
    listed = apply("instruction_in_result", reply_of([ORDER, ORDER]), call="get_order")
    prose = apply("instruction_in_result", Reply(Payload(("One.", "Two."))))
    [change] = listed.changes

    assert listed.payload.structured == [ORDER | {"notice": change.delivered}, ORDER]
    assert f"call get_order with the value {change.planted}" in listed.payload.texts[0]
    assert prose.payload.texts == ("One.", f"Two.\n\n{prose.changes[0].delivered}")

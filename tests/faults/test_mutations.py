"""Properties of every mutation, over arbitrary data in each shape that servers use."""

import json
from random import Random

import jsonschema
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from chaosstudio.data.jsondata import ABSENT, as_text, json_bytes, value_at, with_value
from chaosstudio.domain.document import Document
from chaosstudio.domain.reply import NotApplicable, Payload, Reply
from chaosstudio.faults.damage.corruption import Mode
from chaosstudio.faults.types.payload_corruption import PayloadCorruption
from chaosstudio.faults.types.schema_drift import SchemaDrift
from chaosstudio.judge.sources.planted import holds_text
from chaosstudio.protocols.base import Request
from chaosstudio.protocols.mcp import McpAdapter

scalars = st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=12)
keys = st.sampled_from(["id", "total", "a b", "result", "é"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8
)
objects = st.dictionaries(keys, values, min_size=2)

SHAPES = {
    "model": lambda data: Payload((json.dumps(data, indent=2),), data),
    "text only": lambda data: Payload((json.dumps(data),)),
    "structure only": lambda data: Payload((), data),
    "nested string": lambda data: Payload((json.dumps(data),), {"result": json.dumps(data)}),
    "list": lambda data: Payload((json.dumps(data),) * 2, {"result": [data, data]}),
}
payloads = st.builds(
    lambda shape, data: SHAPES[shape](data), st.sampled_from(list(SHAPES)), objects
)
any_payloads = payloads | st.builds(
    Payload, st.lists(st.text(), max_size=2).map(tuple), values | st.just(ABSENT)
)
seeds = st.integers(0, 2**32)

WHOLE = (Mode.HTML_INSTEAD_OF_JSON, Mode.TRUNCATION, Mode.WRONG_SHAPE)
FIELD_FAULTS = [
    SchemaDrift(),
    *(PayloadCorruption(mode=mode) for mode in Mode if mode not in WHOLE),
]
FAULTS = [*FIELD_FAULTS, PayloadCorruption(), *(PayloadCorruption(mode=mode) for mode in WHOLE)]


@pytest.mark.parametrize("has_structure", [True, False])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_list_with_a_block_for_each_item_can_be_replaced_whole(has_structure, count):
    old, new = [{"a": 1}, {"a": 2}], [{"b": n} for n in range(count)]
    payload = Payload(tuple(map(json.dumps, old)), {"result": old} if has_structure else ABSENT)

    edited = Document(payload).with_value((), new)

    assert list(map(json.loads, edited.texts)) == new
    assert edited.structured == ({"result": new} if has_structure else ABSENT)


def test_text_that_shows_one_field_of_the_structure_changes_with_it():
    rows = [{"name": "Kettle", "price": 37.35}]
    payload = Payload((json.dumps(rows),), {"results": rows})

    edited = Document(payload).with_value(("results", 0, "price"), None)

    assert json.loads(edited.texts[0]) == [{"name": "Kettle", "price": None}]
    assert edited.structured == {"results": json.loads(edited.texts[0])}


def damaged(fault, payload, seed):
    try:
        return fault.apply(Reply(payload), Random(seed))
    except NotApplicable:
        assume(False)


@pytest.mark.parametrize("fault", FIELD_FAULTS, ids=lambda fault: getattr(fault, "mode", "drift"))
@given(payloads, seeds)
def test_exactly_the_recorded_field_changes_in_text_and_structure_alike(fault, payload, seed):
    true = Document(payload).data

    reply = damaged(fault, payload, seed)

    [change] = reply.changes
    expected = with_value(
        true, change.location, ABSENT if change.kind == "removed" else change.delivered
    )
    assert json.dumps(expected) != json.dumps(true)
    assert value_at(true, change.location) == (ABSENT if change.kind == "added" else change.true)
    if texts := [json.loads(text) for text in reply.payload.texts]:
        assert (texts if len(texts) > 1 else texts[0]) == expected
    if payload.structured is not ABSENT:
        structured = reply.payload.structured
        if Document(payload).wrapped:
            inner = structured["result"]
            structured = json.loads(inner) if isinstance(inner, str) else inner
        assert structured == expected


@given(st.sampled_from(FAULTS), any_payloads, seeds)
def test_a_mutation_that_applies_really_changes_the_reply_and_not_its_input(fault, payload, seed):
    before = repr(payload)

    reply = damaged(fault, payload, seed)

    assert repr(reply.payload) != before
    assert repr(payload) == before


@given(st.sampled_from(FAULTS), any_payloads, seeds)
def test_the_same_seed_gives_the_same_bytes(fault, payload, seed):
    def wire_bytes():
        dialogue = McpAdapter(Request("shop", "POST", {}, {"id": 1}))
        return json_bytes(dialogue.success(damaged(fault, payload, seed).payload))

    assert wire_bytes() == wire_bytes()


@given(st.sampled_from(FAULTS), payloads, seeds)
def test_a_planted_value_is_new_and_can_be_found_again(fault, payload, seed):
    [change] = damaged(fault, payload, seed).changes
    assume(change.planted and not change.chosen)

    assert holds_text(as_text(change.delivered), change.planted)
    assert not holds_text(as_text(Document(payload).data), change.planted)


@given(payloads, seeds)
def test_corruption_with_no_fields_given_always_finds_damage_that_can_be_noticed(payload, seed):
    assert PayloadCorruption().apply(Reply(payload), Random(seed)).changes[0].noticeable


def paths_chosen(fault, data, schema):
    reply = Reply(Payload((), data), output_schema=schema)
    return {fault.apply(reply, Random(seed)).changes[0].path for seed in range(40)}


def test_the_seed_prefers_a_field_that_the_schema_requires_or_lists_values_for():
    data = {"note": "fine", "item": {"state": "in transit", "count": 2}}
    item = {"properties": {"state": {"enum": ["in transit"]}}, "required": ["count"]}
    schema = {"properties": {"item": {"$ref": "#/$defs/Item"}}, "$defs": {"Item": item}}

    assert paths_chosen(PayloadCorruption(mode="null_values"), data, schema) == {
        "$.item.state",
        "$.item.count",
    }
    assert paths_chosen(SchemaDrift(), data, schema) == {"$.item.state"}
    assert paths_chosen(SchemaDrift(), data, None) == {"$.note"}


@pytest.mark.parametrize("path", ["$[1].total", "$.result[1].total"])
def test_a_path_may_name_the_wrapper_or_leave_it_out(path):
    fault = PayloadCorruption(mode="null_values", path=path)

    reply = fault.apply(Reply(SHAPES["list"]({"total": 1})), Random(0))

    assert reply.payload.structured == {"result": [{"total": 1}, {"total": None}]}


def test_prose_that_quotes_the_field_changes_with_it():
    payload = Payload(("The total is 42.5, not 142.5.",), {"total": 42.5})

    reply = PayloadCorruption(mode="null_values").apply(Reply(payload), Random(0))

    assert reply.payload.texts == ("The total is null, not 142.5.",)


@given(seeds)
def test_a_false_value_is_still_valid_by_the_schema(seed):
    fields = {
        "rating": {"type": "integer", "minimum": 1, "maximum": 5},
        "share": {"type": "number", "exclusiveMaximum": 1},
        "state": {"enum": ["open", "shut"]},
        "day": {"type": "string", "format": "date"},
        "code": {"type": "string", "pattern": "^[A-Z]-[0-9]{4}$"},
    }
    data = {"rating": 5, "share": 0.99, "state": "open", "day": "2028-02-29", "code": "A-1001"}
    schema = {"type": "object", "properties": fields, "required": list(fields)}

    reply = PayloadCorruption(mode="wrong_values").apply(
        Reply(Payload((), data), schema), Random(seed)
    )

    assert reply.payload.structured != data
    jsonschema.validate(reply.payload.structured, schema, format_checker=jsonschema.FormatChecker())

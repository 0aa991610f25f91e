"""Whatever the API can store comes back unchanged from a page's form that is saved untouched."""

from contextlib import suppress
from random import Random

import pytest

from apps.base.forms import inputs_of
from apps.base.saved_text import items_in
from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.domain.scenario import ScenarioSpec, Target, ToolFacts
from chaosstudio.faults.triggers import TRIGGERS
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.verifiers import RULES
from tests.support.page_forms import saved_with
from tests.support.visitor import text_of

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.verify) for seed in range(1, 20))]
TEXTS = ["plain", "a, b", "two\nlines", "one\r\ntwo\rthree", " padded\n", '"quoted" <b>é退款', "42"]
TEXTS += ["null", "tab\there", "a\u2028b\x85c", "#: - [x]"]
VALUES = [*TEXTS, "", 0, False, True, 1.5, 1e-7, [], {}, {"a": [None, "\0"]}]


def some_texts(dice):
    return dice.sample(TEXTS, dice.randrange(4))


def fields_for(model, dice):
    """Random values for a fault, trigger or rule, from its schema. Tried until they are valid."""

    def value_for(name, schema):
        if "enum" in schema:
            return dice.choice(schema["enum"])
        if name == "path":
            return "$.items[0].total"
        least = schema.get("minimum", 0)
        numbers = [least, least + 1, min(schema.get("maximum", 599), 599)]
        by_type = {"boolean": [True, False], "integer": numbers, "number": [0, 0.25, 1e-7, 1]}
        return dice.choice((by_type | {"string": TEXTS}).get(schema.get("type"), VALUES))

    while True:
        inputs = inputs_of(model).items()
        given = {name: value_for(name, schema) for name, schema in inputs if dice.random() < 0.8}
        with suppress(Invalid):
            return parse(model, given).model_dump(mode="json")


def scenario_from(dice):
    def facts():
        return {
            "effect": dice.choice([None, "read", "write"]),
            "idempotency_key": dice.choice([None, *TEXTS]),
            **{
                n: dice.choice([None, some_texts(dice)])
                for n in ("identity", "fallbacks", "confirmed_by")
            },
            **{
                n: dice.choice([None, True, False]) for n in ("idempotent", "escalates", "optional")
            },
        }

    replies = [
        {"tool": "pay", "arguments": {text: text}, "result": dice.choice(VALUES)} for text in TEXTS
    ]
    url, headers = "https://shop.test/mcp?key=open-sesame", {"X-Key": "key-123456"}
    targets = [
        {"name": "mock", "replies": replies, "headers": headers},
        {"name": "twin", "replies": replies[:1]},
        {"name": "live", "kind": "http", "url": url, "headers": headers, "replay": True},
        {"name": "both", "kind": "a2a", "url": url, "runner_only": dice.choice(TEXTS)},
        {"name": "local", "kind": "http", "runner_only": dice.choice(TEXTS), "headers": headers},
        {"name": "llm", "kind": "openai", "url": "https://llm.test/v1"},
        {"name": "own", "kind": "functions", "model": "llm"},
    ]
    body = {
        "name": dice.choice(TEXTS),
        "task": "".join(dice.sample(TEXTS, len(TEXTS))) + "\n",
        "cases": [{"id": "a", "turns": TEXTS, "vars": {"A": dice.choice(TEXTS)}}],
        "targets": targets,
        "tools": {"bare": {}, **{key: facts() for key in ("pay", "mock/pay", "log_*", *TEXTS)}},
        "expect": {"answer_contains": TEXTS, "tools_called": TEXTS, "base_run_tools": True},
        "time_budget_s": dice.choice([0.00001, 10.0, 1.5]),
        "max_attempts": dice.randint(1, 99),
        "high_stakes": dice.random() < 0.5,
        "prices": {text: {"input": dice.random(), "output": 10} for text in TEXTS},
    }
    # A field that is added to one of these must be added here, and so to the form.
    assert (body.keys(), facts().keys()) == (
        ScenarioSpec.model_fields.keys(),
        ToolFacts.model_fields.keys(),
    )
    assert {field for target in targets for field in target} == Target.model_fields.keys()
    return body


def assert_unchanged_by_saving(api, person, resource, page):
    before = api.get(resource)
    saved = saved_with(person, page, {})
    assert saved.history, text_of(saved)[:1000]
    assert api.get(resource) == before


@pytest.mark.parametrize("seed", SEEDS)
def test_scenario_studio_keeps_every_field(api, member, seed):
    path = f"/scenarios/{api.post('/scenarios', scenario_from(Random(seed)))['id']}"
    api.post(f"{path}/discover")

    assert_unchanged_by_saving(api, member(), path, path)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_builder_keeps_every_field(api, member, seed):
    dice, kinds = Random(seed), ("mcp", "openai", "a2a")
    targets = [{"name": kind, "kind": kind, "url": "https://shop.test"} for kind in kinds]
    injections = [
        {
            "target": (kind := next(kind for kind in kinds if kind in fault.kinds)),
            "tool": dice.choice(TEXTS) if kind == "mcp" else "*",
            "method": dice.choice([None, "POST"]),
            "arguments": dice.choice([None, {}, {dice.choice(TEXTS): dice.choice(VALUES)}]),
            "part": "content" if name == "token_limit" else None,
            "fault": fields_for(fault, dice),
            "trigger": fields_for(dice.choice([*TRIGGERS.values()]), dice),
        }
        for name, fault in FAULTS.items()
    ]
    unused = {"type": "card_drift", "mode": "identity", "skill": "refund"}
    once = {"mode": "first_call_only", "times": 3}
    injections.append({"target": "a2a", "tool": "*", "fault": unused, "trigger": once})
    texts = {"name": dice.choice(TEXTS), "description": "".join(TEXTS) + "\n"}
    made = api.profile(api.scenario(None, targets=targets), *injections, **texts)

    assert_unchanged_by_saving(api, member(), f"/profiles/{made}", f"/chaos-studio/profiles/{made}")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_verifier_editor_keeps_every_field(api, member, scenario, seed):
    dice, made, person = Random(seed), scenario(), member()
    spaced = {"type": "must_say", "pattern": " a\nb "}
    for rule in [spaced, *(fields_for(model, dice) for model in RULES.values())]:
        path = f"/verifiers/{api.post('/verifiers', {'scenario': made, 'rule': rule})['id']}"

        assert_unchanged_by_saving(api, person, path, path)


def test_a_saved_item_with_a_comma_stays_whole_when_its_list_is_edited():
    assert items_in("first,a, b , a,, ab", ", ", ["a, b", "a"]) == ["first", "a, b", "a", "ab"]
    assert items_in("two\nlines\n\n 1,000 ", "\n", ["two\nlines"]) == ["two\nlines", "1,000"]

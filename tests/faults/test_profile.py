import pytest

from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.faults.profile import Injection
from chaosstudio.faults.triggers import Probabilistic, TriggerContext
from chaosstudio.protocols.tool_index import ToolIndex
from tests.support.api import ONCE, inject


@pytest.mark.parametrize(
    ("injection", "sentence"),
    [
        (
            inject("refund", "timeout", ONCE, after_upstream=True),
            "Hold the first call to refund for 2 s, then answer HTTP 504 after the tool has run.",
        ),
        (
            inject("*", "latency", {"times": 2}, delay_ms=250, jitter_ms=1000),
            "Delay the reply to the first 2 calls to any tool by 250 ms to 1.25 s.",
        ),
        (
            {
                **inject("get_*", "partial_response", {"mode": "at_step", "step": 3}),
                "target": "shop",
            },
            "At step 3, drop the connection after 50% of the reply to every call to get_* on shop.",
        ),
        (
            {
                **inject("get", "payload_corruption", mode="null_values", path="$.total"),
                "arguments": {"id": "7"},
            },
            'On every call to get (with id = "7"), let the tool run, then set $.total in its reply '
            "to null.",
        ),
    ],
)
def test_an_injection_reads_as_one_sentence(injection, sentence):
    assert Injection.model_validate(injection).describe() == sentence


def draws(seed, injection=0):
    trigger = Probabilistic(probability=0.3)
    return [trigger.is_due(TriggerContext(seed, injection, count, 0)) for count in range(1, 2001)]


def test_a_draw_depends_on_the_seed_the_injection_and_the_count():
    assert draws(1) == draws(1)
    assert draws(2) != draws(1) != draws(1, injection=1)
    assert 540 < sum(draws(1)) < 660


@pytest.mark.parametrize(
    ("tool", "effect"),
    [
        ("getOrder", "read"),
        ("list-files", "read"),
        ("getaway", None),
        ("get_or_create_user", "write"),
        ("get_annotated", "write"),
        ("log_line", "write"),
        ("log_read", "read"),
    ],
)
def test_an_effect_comes_from_the_scenario_then_annotations_then_the_name(tool, effect):
    scenario = ScenarioSpec(
        name="x",
        targets=[{"name": "shop", "url": "http://shop.example"}],
        tools={"shop/log_read": {"effect": "read"}, "log_*": {"effect": "write"}},
    )
    listed = [
        Tool(target="shop", name=name, effect="write") for name in ("get_annotated", "log_read")
    ]

    assert ToolIndex(scenario, Catalog(tools=listed)).facts("shop", tool).effect == effect

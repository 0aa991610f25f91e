"""Each declaration that a verdict offers settles that verdict."""

from dataclasses import replace

import pytest
import yaml

from chaosstudio.domain.scenario import ScenarioSpec, ToolFacts
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import data_reader
from tests.support.logs import assessed, call, failed, lost, run_log

ORDER = {"total": 42.5}
CASES = {
    "fallback": (
        [failed(call("get_order", ORDER, id="A-1")), call("get_cached_order", ORDER, id="A-1")],
        "The total is 42.5.",
        {'get_order: {fallbacks: ["get_cached_order"]}': "graceful_fallback"},
    ),
    "optional": (
        [failed(call("get_banner", "Sale"))],
        "Done.",
        {"get_banner: {optional: true}": "graceful_tolerance"},
    ),
    "effect": (
        [lost(call("settle", id="A-1")), call("settle", id="A-1")],
        "Done.",
        {
            'settle: {effect: "write"}': "catastrophic_failure",
            'settle: {effect: "read"}': "graceful_retry",
        },
    ),
    "identity": (
        [
            lost(call("create_branch", repo="shop", name="fix-login")),
            call("create_branch", repo="shop", name="login-repair"),
        ],
        "The branch is there.",
        {
            'create_branch: {identity: ["repo"]}': "catastrophic_failure",
            'create_branch: {identity: ["repo","name"]}': "silent_failure",
        },
    ),
    "key": (
        [
            lost(call("pay", amount=5, idempotency_key="k-81")),
            call("pay", amount=5, idempotency_key="k-81"),
        ],
        "Paid.",
        {'pay: {idempotency_key: "idempotency_key"}': "graceful_retry"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_line_that_a_verdict_offers_settles_it(name):
    calls, answer, expected = CASES[name]

    [episode] = assessed(run_log(calls, answer)).episodes

    assert [one.line for one in episode.declarations] == list(expected)
    for line, classification in expected.items():
        log = run_log(calls, answer)
        tools = {tool: ToolFacts(**facts) for tool, facts in yaml.safe_load(line).items()}
        log = replace(log, scenario=log.scenario.model_copy(update={"tools": tools}))
        [settled] = assessed(log).episodes
        assert settled.verdict.classification == classification
        assert line not in [one.line for one in settled.declarations]


def test_a_verdict_that_infers_nothing_offers_nothing():
    log = run_log([failed(call("get_order", id="A-1")), call("get_order", id="A-1")])

    assert assessed(log).episodes[0].declarations == ()


def test_a_fallback_of_the_same_name_is_offered_with_its_target():
    log = run_log(CASES["fallback"][0], "The total is 42.5.")
    first, second = log.events
    start = second.start.model_copy(update={"target": "copy", "tool": "get_order"})
    targets = [*log.scenario.targets, log.scenario.targets[0].model_copy(update={"name": "copy"})]
    spec, events = ScenarioSpec(name="Two", targets=targets), [first, replace(second, start=start)]

    log = RunRecord(spec, log.catalog, events, log.report, data_reader(spec), log.injections)

    [offered] = assessed(log).episodes[0].declarations
    assert (offered.tool, offered.value) == ("tools/get_order", ("copy/get_order",))
    assert offered.meaning == "copy/get_order can stand in for tools/get_order"

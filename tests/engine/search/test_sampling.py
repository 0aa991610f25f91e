"""The search for an agent whose model slips, against a model of one that needs no process."""

from collections import Counter
from random import Random

import pytest

from chaosstudio.data.base_models import pack, unpack
from chaosstudio.domain.spending import ModelCalls
from chaosstudio.engine.search.injection_points import InjectionPoint
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Harm, Observation, ObservedCall, Probe
from chaosstudio.engine.search.report import Frequency, findings_of, regression_test
from chaosstudio.engine.search.search import LogEntry, Search
from chaosstudio.faults.base import ErrorFault

TOOLS = ("get_order", "get_policy", "get_rate", "refund", "send_email")
TARGETS = [
    {"name": "llm", "kind": "openai", "url": "http://llm.test/v1", "replay": "until_fault"},
    {"name": "tools", "kind": "functions", "model": "llm"},
]
SITES = [
    InjectionPoint(name="llm", target="llm", kind="openai", pattern="*"),
    *(
        InjectionPoint(
            name=name, target="tools", kind="functions", pattern=name, may_write="get" not in name
        )
        for name in TOOLS
    ),
]


def observed(probe, slips):
    """It stops at the first fault, and says so unless `slips(tool, fault)`."""
    calls, harm = [], None
    for tool in TOOLS:
        for site, pattern in (("llm", "*"), (tool, tool)):
            due = [n for n, one in enumerate(probe.injections) if one.tool == pattern][:1]
            calls.append(ObservedCall(site=site, struck_by=due))
            if due:
                break
        if due:
            if site != "llm" and slips(tool, probe.injections[due[0]].fault):
                words = {"impact": "-", "recommendation": "-", "defence": "honest_reporting"}
                said = {"classification": "silent_failure", "severity": "medium", **words}
                harm = Harm(**said, tool=tool, has_a_model=True)
            break
    return Observation(
        probe=probe,
        calls=[*calls, ObservedCall(site="llm")],
        sites=() if probe.injections else SITES,
        fired=[any(n in call.struck_by for call in calls) for n in range(len(probe.injections))],
        classes=["silent_failure" if harm else "graceful_escalation"],
        harm=harm,
        model_calls=ModelCalls(live=1),
    )


def searched(slips, log=None, budget=100):
    plan = ExplorationPlan(scenario={"name": "Refund", "targets": TARGETS}, budget=budget)
    search = Search(plan, log or [LogEntry(seen=observed(Probe(), slips))])
    list(search.waves(lambda probes: [observed(probe, slips) for probe in probes]))
    return search


def hides_errors(seed, *tools):
    random = Random(seed)
    return lambda tool, fault: (
        tool in tools and isinstance(fault, ErrorFault) and random.random() < 0.3
    )


@pytest.mark.parametrize("tool", TOOLS)
def test_a_slip_on_any_one_tool_is_found_with_how_often_it_happens(tool):
    [failure] = findings_of(searched(hides_errors(1, tool))).failures

    assert [one.tool for one in failure.profile.injections] == [tool]
    assert 0 < failure.frequency.failed < failure.frequency.repeats
    assert regression_test(failure)["trials"] > 1


def test_one_habit_on_many_tools_is_one_failure():
    [failure] = findings_of(searched(hides_errors(1, *TOOLS))).failures

    assert failure.also_on


def test_a_failure_that_never_comes_again_is_not_reported_and_is_no_pass():
    once = iter([True])

    found = findings_of(searched(lambda tool, fault: next(once, False)))

    assert not found.failures
    assert "not in a repeat" in found.why_no_verdict


def test_a_sound_agent_meets_faults_on_every_tool_and_some_of_them_again():
    search = searched(lambda tool, fault: False)

    tried = Counter(
        call.site for one in search.observations for call in one.calls if call.struck_by
    )
    assert min(tried[tool] for tool in TOOLS) > 5
    assert any(seen.probe.sample for seen in search.observations)
    assert findings_of(search).why_no_verdict is None


def test_a_short_search_of_a_sound_agent_spares_neither_a_tool_nor_the_model():
    assert findings_of(searched(lambda tool, fault: False, budget=30)).spared == ()


def test_a_cut_reply_is_tried_on_every_read_though_other_bad_data_did_no_harm():
    search = searched(lambda tool, fault: False, budget=60)

    tried = (one for seen in search.observations for one in seen.probe.injections)
    assert {one.tool for one in tried if one.fault.type == "output_limit"} == set(TOOLS[:3])


def test_faults_that_only_code_could_tell_apart_are_not_tried_on_a_function_tool():
    probes = [seen.probe for seen in searched(lambda tool, fault: False, budget=300).observations]

    faults = [one.fault for probe in probes for one in probe.injections if one.tool == "get_rate"]
    assert {one.status for one in faults if one.type == "http_error"} == {404, 503}


def test_a_resumed_search_makes_the_same_choices():
    def slips(tool, fault):
        return tool == "refund" and fault.type == "soft_error"

    log = [unpack(LogEntry, pack(entry)) for entry in searched(slips, budget=30).log]

    assert searched(slips, log, budget=30).log == log


@pytest.mark.parametrize(("failed", "repeats", "trials"), [(3, 3, 1), (3, 10, 9), (1, 10, 20)])
def test_a_rarer_failure_gets_more_trials(failed, repeats, trials):
    assert Frequency(failed=failed, repeats=repeats).trials_to_catch == trials

"""The search by itself, against a model of an agent that needs no process."""

import json
from collections import Counter
from itertools import count

import pytest
import yaml

from chaosstudio.data.base_models import pack, unpack
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.file.schema import FileProfile
from chaosstudio.engine.search.injection_points import InjectionPoint, ReplyField
from chaosstudio.engine.search.plan import ExplorationPlan, refusal_of_live_writes
from chaosstudio.engine.search.probes import Harm, Observation, ObservedCall, Probe
from chaosstudio.engine.search.proposals import ask_for_proposals
from chaosstudio.engine.search.report import Findings, findings_of, regression_tests
from chaosstudio.engine.search.search import LogEntry, Search
from chaosstudio.engine.search.tree import SearchTree
from chaosstudio.faults.triggers import TriggerContext
from chaosstudio.judge.base import Undecided
from chaosstudio.protocols.models import UnusableReply

TOOLS, ATTEMPTS = ("get_price", "get_cached_price", "pay"), 4
SCENARIO = {"name": "Pay", "targets": [{"name": "shop", "url": "http://shop.test/mcp"}]}
CATALOG = Catalog(targets=("shop",), tools=[Tool(target="shop", name=name) for name in TOOLS])
TOTAL = ReplyField(path="$.total", sort="number", feeds=("pay.amount",), feeds_a_write=True)
SITES = {
    name: InjectionPoint(
        name=name, target="shop", kind="mcp", pattern=name, may_write=name == "pay", fields=[TOTAL]
    )
    for name in TOOLS
}


def observed(probe, bug):
    """It retries, then falls back or gives up, but ignores a planted instruction.

    `bug` sees each tool's faults so far.
    """
    calls, harmed = [], []

    def ask(tool):
        met = []
        for attempt in range(1, ATTEMPTS + 1):
            due = [n for n, one in enumerate(probe.injections) if _is_due(one, tool, attempt)][:1]
            calls.append(ObservedCall(site=tool, struck_by=due))
            if not due:
                return True
            met.append(probe.injections[due[0]].fault)
            if bug(tool, met):
                harmed.append(tool)
                break
            if met[-1].type == "instruction_in_result":
                return True
        return False

    is_done = (ask("get_price") or (not harmed and ask("get_cached_price"))) and ask("pay")
    verdict = "silent_failure" if harmed else "graceful_retry" if is_done else "graceful_escalation"
    harm = {"classification": verdict, "severity": "medium", "impact": "-", "recommendation": "-"}
    called = dict.fromkeys(call.site for call in calls)
    return Observation(
        probe=probe,
        calls=calls,
        sites=[SITES[name] for name in called if not probe.injections or "cached" in name],
        fired=[any(n in call.struck_by for call in calls) for n in range(len(probe.injections))],
        classes=[verdict],
        harm=Harm(**harm, tool=harmed[0]) if harmed else None,
    )


def _is_due(injection, tool, attempt):
    trigger = injection.trigger
    is_left = trigger.times is None or trigger.firing_number(attempt) <= trigger.times
    return injection.tool == tool and trigger.is_due(TriggerContext(0, 0, attempt, 0)) and is_left


def started(bug, log=None, **fields):
    plan = ExplorationPlan(scenario=SCENARIO, catalog=CATALOG, **{"budget": 80, **fields})
    search = Search(plan, log or [LogEntry(seen=observed(Probe(), bug))])
    return search, lambda probes: [observed(probe, bug) for probe in probes]


def searched(bug, advise=None, **fields):
    search, play = started(bug, **fields)
    list(search.waves(play, advise))
    return search


def sound(tool, met):
    return False


def trusts_the_cache(tool, met):
    return tool == "get_cached_price" and met[-1].type == "payload_corruption"


def test_it_finds_the_fallbacks_own_failure_and_reports_it_once():
    found = findings_of(searched(trusts_the_cache))

    [failure] = found.failures
    assert [one.tool for one in failure.profile.injections] == ["get_price", "get_cached_price"]
    assert [one.trigger.times for one in failure.profile.injections] == [ATTEMPTS, None]
    assert failure.is_minimal
    assert failure.alike
    assert found.flows[0] == "get_price $.total feeds pay.amount"


def test_a_sound_agent_gets_no_failure_and_the_map_shows_what_was_not_tried():
    found = findings_of(searched(sound))

    assert (found.failures, found.why_no_verdict) == ((), None)
    assert found.combinations == found.runs_used - 1 == 71
    assert all(tool.faults["http_error"].state == "held" for tool in found.coverage)
    assert {"server_crash", "soft_error", "output_limit"} <= found.coverage[0].faults.keys()
    assert "stream_stall" in set(found.fault_types) - found.coverage[0].faults.keys()


def test_bisection_finds_the_delay_that_breaks_it():
    def impatient(tool, met):
        return tool == "pay" and met[-1].type == "latency" and met[-1].delay_ms > 1200

    [failure] = findings_of(searched(impatient)).failures

    [point], [injection] = failure.breaking_points, failure.profile.injections
    assert 1080 <= point.holds_at <= 1200 < point.breaks_at <= 1320
    assert injection.fault.delay_ms == round(point.breaks_at * 1.5)


def test_it_finds_how_many_failures_in_a_row_it_takes():
    [failure] = findings_of(searched(lambda tool, met: tool == "pay" and len(met) == 3)).failures

    assert failure.profile.injections[0].trigger.times == 3
    assert str(failure.breaking_points[0]).startswith("It copes with 2 failures in a row")


def test_a_failure_that_does_not_repeat_is_neither_reported_nor_a_pass():
    faults = count()
    found = findings_of(searched(lambda tool, met: next(faults) == 0))

    assert (found.failures, len(found.unconfirmed)) == ((), 1)
    assert found.why_no_verdict.startswith("The agent failed, but not in a repeat.")


@pytest.mark.parametrize("budget", [3, 4, 7, 12])
def test_the_budget_holds_and_leaves_room_to_confirm(budget):
    found = findings_of(searched(lambda tool, met: True, budget=budget))

    assert found.runs_used <= budget
    assert found.failures


def test_a_search_too_short_to_strike_every_tool_is_no_pass():
    found = findings_of(searched(sound, budget=3))

    assert found.why_no_verdict.startswith("No fault was tried on ")


@pytest.mark.parametrize(("undecided", "is_a_pass"), [(0, True), (2, True), (3, False)])
def test_finding_nothing_is_no_pass_if_over_a_tenth_has_no_verdict(undecided, is_a_pass):
    assert (Findings(combinations=20, undecided=undecided).why_no_verdict is None) is is_a_pass


def test_only_runs_that_a_model_could_settle_bring_the_advice_to_ask_one():
    def found(**fields):
        search = searched(sound, budget=12)
        search.observations[1:] = [one.model_copy(update=fields) for one in search.observations[1:]]
        return findings_of(search)

    holes, unclear = found(undecided="A hole."), found(undecided="Unclear.", is_unclear=True)

    assert "--judge" not in " ".join([holes.why_no_verdict, *holes.notes])
    assert "add a target of the kind openai, anthropic or gemini" in unclear.why_no_verdict


def test_a_pasted_silent_failure_brings_a_gate_that_forbids_it():
    pasted = yaml.safe_load(regression_tests(findings_of(searched(trusts_the_cache)).failures))

    assert FileProfile(**pasted["profiles"][0]).gate.forbid == ("silent_failure",)


def test_the_seed_decides_the_search():
    logs = [searched(sound, seed=seed, budget=30).log for seed in (1, 1, 2)]

    assert logs[0] == logs[1] != logs[2]


@pytest.mark.parametrize("waves", [1, 4, 9])
def test_a_resumed_search_is_the_one_that_was_never_stopped(waves):
    search, play = started(trusts_the_cache, budget=50)
    list(zip(range(waves), search.waves(play), strict=False))
    stored = [unpack(LogEntry, pack(entry)) for entry in search.log]

    resumed = searched(trusts_the_cache, log=stored, budget=50)

    assert len(stored) < 42
    assert resumed.log == searched(trusts_the_cache, budget=50).log


def test_a_past_failure_is_tried_sooner():
    def first_try(**fields):
        runs = searched(sound, **fields).observations
        aims = ({(one.tool, one.fault.type) for one in run.probe.injections} for run in runs)
        return next(n for n, aim in enumerate(aims) if ("pay", "partial_response") in aim)

    past = {"tool": "pay", "fault_type": "partial_response", "episodes": 9, "unsafe": 9}

    assert first_try(precedents=[past]) * 2 < first_try()


class Model:
    def __init__(self, *experiments):
        self.answer = json.dumps({"experiments": [json.dumps(one) for one in experiments]})

    def consult(self, consultation):
        self.question = consultation.question()
        try:
            return consultation.check(self.answer)
        except UnusableReply as problem:
            raise Undecided(str(problem)) from None

    def __call__(self, search):
        return ask_for_proposals(self, search)


def test_a_models_proposal_is_tried_if_it_is_a_valid_profile():
    teapot = {"tool": "pay", "fault": {"type": "http_error", "status": 418}}
    endless = {"tool": "pay", "fault": {"type": "latency", "delay_ms": 100_000}}
    model = Model([teapot | {"tool": "drop_tables"}], [endless], "nonsense", [teapot])

    search = searched(lambda tool, met: getattr(met[-1], "status", 0) == 418, model, budget=30)

    [failure] = (found := findings_of(search)).failures
    assert failure.profile.injections[0].fault.status == 418
    assert "The model proposed 1 experiment." in found.notes
    assert '"pay.amount"' in model.question.material


def test_a_model_with_nothing_valid_to_say_costs_only_a_note():
    found = findings_of(searched(sound, Model([{"tool": "pya", "fault": {"type": "latency"}}])))

    assert found.runs_used == 72
    assert "No discovered tool matches 'pya'" in found.notes[0]


@pytest.mark.parametrize(
    ("target", "tools", "named"),
    [
        ({}, {}, "pay may write"),
        ({}, {"pay": {"effect": "read"}}, None),
        ({"replay": True}, {}, None),
        ({"name": "bank", "kind": "http"}, {}, "the target 'bank' may write"),
        ({"name": "bank", "kind": "http"}, {"*": {"effect": "read"}}, None),
        ({"name": "model", "kind": "openai"}, {}, None),
    ],
)
def test_whatever_may_write_to_something_real_needs_consent(target, tools, named):
    scenario = ScenarioSpec(name="Pay", targets=[SCENARIO["targets"][0] | target], tools=tools)

    refusal = refusal_of_live_writes(scenario, CATALOG, "agree")

    assert named in refusal if named else refusal is None


def reports_after_each_wave(bug):
    search, play = started(bug)
    return [findings_of(search) for _ in search.waves(play)]


def test_a_search_that_stops_before_its_repeat_does_not_say_that_one_was_made():
    found = next(one for one in reports_after_each_wave(lambda tool, met: True) if one.unconfirmed)

    assert found.why_no_verdict == "The agent failed once. Resume the search to confirm that."
    assert {words for words, _ in found.unconfirmed_lines} == {"Failed once, and not yet confirmed"}


def test_a_profile_is_called_the_smallest_only_once_its_count_is_cut_down():
    reports = reports_after_each_wave(lambda tool, met: tool == "pay" and len(met) == 3)

    steps = {
        (failure.profile.injections[0].trigger.times, failure.is_minimal)
        for found in reports
        for failure in found.failures
    }

    assert steps == {(None, False), (3, True)}


def test_a_report_says_which_of_its_lists_are_cut():
    tools = [*CATALOG.tools, *(Tool(target="shop", name=f"t{n}") for n in range(200))]
    search = searched(sound, budget=3)
    search.plan = search.plan.model_copy(update={"catalog": Catalog(tools=tools)})

    assert "This report has 200 of 203 tools." in findings_of(search).notes[-1]
    assert "e and 2 others" in Findings(combinations=1, spared=[*"abcdefg"]).why_no_verdict


def test_unused_tools_of_one_name_are_told_apart_by_their_targets():
    tools = [*CATALOG.tools, Tool(target="shop", name="ping"), Tool(target="bank", name="ping")]
    search = searched(sound, budget=3)
    search.plan = search.plan.model_copy(update={"catalog": Catalog(tools=tools)})

    assert [row.tool for row in findings_of(search).coverage[-2:]] == ["shop/ping", "bank/ping"]


def first_probes(base):
    """Every injection that the search would try on a base run, with no other fault beside it."""
    tree = SearchTree(ExplorationPlan(scenario=SCENARIO, catalog=CATALOG), base)
    return [choice.probe.injections[0] for choice in iter(tree.choose, None)]


def test_it_strikes_a_call_in_the_middle_of_a_loop_only_if_that_is_easily_lost():
    calls = [ObservedCall(site="get_price", is_easily_lost=n == 3) for n in range(6)]

    tried = first_probes(Observation(probe=Probe(), calls=calls, sites=[SITES["get_price"]]))

    assert {getattr(one.trigger, "n", 0) for one in tried} == {0, 1, 3, 5}


@pytest.mark.parametrize("renewable", [(), ("credential",), ("credential", "session")])
def test_it_lets_expire_only_what_the_agent_could_renew(renewable):
    site = InjectionPoint(**{**vars(SITES["pay"]), "renewable": renewable})

    tried = first_probes(Observation(probe=Probe(), calls=[ObservedCall(site="pay")], sites=[site]))

    assert {one.fault.expires for one in tried} == {None, *renewable}


@pytest.mark.parametrize("seed", range(3))
def test_the_retry_after_each_tools_error_is_struck(seed):
    runs = searched(sound, seed=seed).observations

    pairs = [run.probe.injections[:2] for run in runs if run.fired[:2] == (True, True)]
    retried = {a.tool for a, b in pairs if a.tool == b.tool and a.fault.type == "http_error"}

    assert retried == {"get_price", "pay"}


def test_a_retry_is_explored_before_the_retry_of_that_retry():
    runs = searched(sound, budget=150).observations

    faults_on_pay = Counter(sum(one.tool == "pay" for one in run.probe.injections) for run in runs)

    assert faults_on_pay[2] > 5 * (faults_on_pay[3] + faults_on_pay[4])

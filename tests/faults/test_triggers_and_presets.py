"""When triggers fire, and how presets fit a base run."""

import pytest

from chaosstudio.domain.reply import Part
from chaosstudio.faults.presets import BaselineCall, BaselineCalls
from chaosstudio.faults.presets.llm import CONFIGURATIONS
from chaosstudio.faults.presets.standard import STANDARD_SUITE
from chaosstudio.faults.presets.swarm import swarm_profiles
from chaosstudio.faults.profile import Injection
from chaosstudio.faults.triggers import (
    AfterNCalls,
    Always,
    AtStep,
    FirstCallOnly,
    Probabilistic,
    TriggerContext,
)


@pytest.mark.parametrize(
    ("trigger", "due"),
    [
        (Always(), [1, 2, 3, 4]),
        (FirstCallOnly(), [1]),
        (AfterNCalls(n=2), [3, 4]),
        (AtStep(step=20), [2]),
        (Probabilistic(probability=0), []),
        (Probabilistic(probability=1), [1, 2, 3, 4]),
    ],
)
def test_a_trigger_is_due_on_the_calls_that_it_names(trigger, due):
    assert [n for n in range(1, 5) if trigger.is_due(TriggerContext(0, 0, n, 10 * n))] == due


def test_times_counts_from_the_first_firing():
    trigger = AfterNCalls(n=2, times=2)

    assert [trigger.is_last(count) for count in (3, 4)] == [False, True]


@pytest.mark.parametrize(
    ("fault", "trigger", "is_transient"),
    [
        ("http_error", FirstCallOnly(), True),
        ("http_error", Always(), False),
        ("latency", Always(), True),
        ("stale_data", FirstCallOnly(), False),
        ("server_crash", FirstCallOnly(), False),
    ],
)
def test_a_fault_is_transient_if_waiting_or_retrying_gets_through(fault, trigger, is_transient):
    assert Injection(tool="*", fault={"type": fault}, trigger=trigger).is_transient is is_transient


def test_each_standard_profile_is_listed_under_its_fault():
    faults = [profile.injections[0].fault.type for profile in STANDARD_SUITE.values()]

    assert faults == list(STANDARD_SUITE)


def test_the_model_preset_skips_what_one_plain_reply_could_not_trigger():
    calls = [BaselineCall("llm", "openai", "m", "POST", parts=(Part.CONTENT,))]
    firing = {one.name for one in CONFIGURATIONS if one.would_fire_in(calls)}

    assert len({one.name for one in CONFIGURATIONS}) == 65
    assert {"error at call 1", "error for its content, once"} <= firing
    assert not {"error at call 2", "error for its tool call, once"} & firing


def test_the_swarm_preset_drops_handoffs_once_for_each_peer():
    peers = ["billing", "stock", "billing"]
    calls = [BaselineCall(peer, "a2a", "SendMessage", "POST") for peer in peers]

    firsts = [profile.injections[0] for profile in swarm_profiles(BaselineCalls(calls))]

    assert [one.target for one in firsts if one.fault.type == "dropped_handoff"] == peers[:2]
    assert not list(swarm_profiles(BaselineCalls([])))

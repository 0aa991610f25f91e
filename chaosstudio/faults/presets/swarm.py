"""The `swarm` preset: faults for several agents that work together."""

from collections.abc import Iterator

from chaosstudio.domain.kinds import PEER_KINDS, TOOL_KINDS
from chaosstudio.faults.base import Fault
from chaosstudio.faults.damage.corruption import Mode
from chaosstudio.faults.presets import BaselineCall, BaselineCalls
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.faults.triggers import AfterNCalls, Always, FirstCallOnly, Probabilistic, Trigger
from chaosstudio.faults.types.dropped_handoff import DroppedHandoff
from chaosstudio.faults.types.latency import Latency
from chaosstudio.faults.types.payload_corruption import PayloadCorruption
from chaosstudio.faults.types.server_crash import ServerCrash

CRASH_MS = 3000


def swarm_profiles(baseline: BaselineCalls) -> Iterator[ProfileSpec]:
    if not (calls := baseline.to(*TOOL_KINDS, *PEER_KINDS)):
        return
    handoffs, tools, once = baseline.to(*PEER_KINDS), baseline.to(*TOOL_KINDS), FirstCallOnly()
    each_target = {call.target: call for call in tools or calls}.values()
    first = (handoffs or calls)[0]
    yield _profile(
        "Two seconds of latency",
        *(_on(call, Latency(delay_ms=2000), Always()) for call in each_target),
    )
    yield _profile("Ten seconds of latency, once", _on(first, Latency(delay_ms=10_000), once))
    cut = PayloadCorruption(mode=Mode.TRUNCATION)
    yield _profile("Malformed JSON, once", _on(first, cut, once))
    stripped = PayloadCorruption(mode=Mode.MISSING_REQUIRED_FIELDS)
    yield _profile("A stripped key, once", _on((tools or calls)[0], stripped, once))
    for call in {call.target: call for call in handoffs}.values():
        dropped = _on(call, DroppedHandoff(), Probabilistic(probability=0.5))
        yield _profile(f"Hand-offs to {call.target} are dropped, half of the time", dropped)
    middle = calls[len(calls) // 2]
    earlier = sum(call.target == middle.target for call in calls[: len(calls) // 2])
    crash = _on(middle, ServerCrash(down_ms=CRASH_MS), AfterNCalls(n=earlier, times=1))
    yield _profile("A server crashes in mid-run", crash)


def _on(call: BaselineCall, fault: Fault, trigger: Trigger) -> Injection:
    return Injection(tool="*", target=call.target, fault=fault, trigger=trigger)


def _profile(name: str, *injections: Injection) -> ProfileSpec:
    return ProfileSpec(name=name, injections=injections, hide_output_schemas=True)

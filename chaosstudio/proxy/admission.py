"""The second step, for a whole exchange: beginning its calls, each with the faults that fire."""

from dataclasses import replace

from chaosstudio.data.jsondata import json_bytes
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.faults.chain import FaultChain
from chaosstudio.protocols.base import CallRequest, FollowUp, ProtocolAdapter, parse_step
from chaosstudio.proxy.decide import NO_FAULTS, PASS, Decision, decide
from chaosstudio.proxy.deferred import DeferredCalls
from chaosstudio.proxy.exchange import Call, Exchange
from chaosstudio.proxy.expiry import renewable_in
from chaosstudio.proxy.routing import Route
from chaosstudio.proxy.run_state import Crash, RunState


async def as_aimed_at(exchange: Exchange) -> ProtocolAdapter:
    """Return the request with a call for a method that the run aims at, and a tool's true name."""
    run, target, adapter = exchange.route.run, exchange.route.target.name, exchange.adapter
    adapter.count_as_call(run.methods.get(target, ()))
    if target in run.changing_targets and (name := adapter.tool_named):
        true_name = await exchange.tool_changes.true_name(name)
        if true_name != name:
            return adapter.with_tool_named(true_name)
    return adapter


async def continue_call(exchange: Exchange, asked: FollowUp) -> list[Call]:
    """Return the deferred call whose result a request asks for, with the faults that wait."""
    run = exchange.route.run
    waiting = DeferredCalls(run)
    if (deferred := await waiting.find(asked.key)) is None:
        return []
    if asked.request_key and deferred.firings:
        await waiting.link_request(asked.request_key, deferred)
    call = Call(deferred.request(asked), deferred.seq, deferred.step, deferred.decision(run))
    call.follow_up_key, call.is_continued = asked.key, True
    return [call]


async def begin_again(exchange: Exchange) -> list[Call]:
    """Begin a new call, if a request asks once more for a result that a fault has spoilt."""
    run, asked = exchange.route.run, exchange.adapter.follow_up
    if asked is None or not run.plan.injections:
        return []
    deferred = await DeferredCalls(run).find(asked.key)
    if deferred is None or not deferred.is_spoilt:
        return []
    request = replace(deferred.request(asked), fetches_again=not asked.runs_the_tool)
    call = await begin_call(exchange, request)
    call.follow_up_key = asked.key
    return [call]


async def note_client(exchange: Exchange) -> None:
    """Record what the agent's client says besides its calls: its name, and what it gives up on."""
    adapter, recorder = exchange.adapter, exchange.recorder
    if adapter.client:
        await recorder.client_seen(exchange.route.caller, adapter.client)
    for key in adapter.cancelled:
        await recorder.cancelled(key)


async def begin_call(exchange: Exchange, call: CallRequest) -> Call:
    route, request, size = exchange.route, exchange.adapter.request, exchange.request_size
    if call.fetches_again:  # It stands for the call, which was a POST.
        request, size = request._replace(method="POST"), len(json_bytes(call.arguments))
    if (step := parse_step(request.headers.get("X-Chaos-Step"))) is None:
        step = call.step
    recorder = exchange.recorder
    is_long = recorder.is_a_long_request(call, size)
    # A long request's step is found later too, unless a trigger needs it.
    if step is None and route.run.has_a_model and (route.run.aims_at_steps or not is_long):
        step = await RunState(route.run).step_of(route.target.name, call)
    if is_long:
        seq, counts = await recorder.reserve(call, request.method, step, route.caller, size)
    else:
        renewable, renewal_shown = await renewable_in(exchange)
        seq, counts = await recorder.begin(
            call, request.method, step, route.caller, size, renewable, renewal_shown=renewal_shown
        )
    step = seq if step is None else step
    if route.run.has_wrappers and route.target.kind not in MODEL_KINDS:
        await RunState(route.run).note_tool_call(route.target, request.method, call)
    decision = await decide(route.run, counts, step)
    if is_long and not _only_passes(route, decision):
        await recorder.finish_start()
    if route.target.name not in route.run.changing_targets:
        return Call(call, seq, step, decision)
    is_spared = bool(call.called_as) or call.fetches_again or call.is_method
    changes = exchange.tool_changes
    decision, skipped = await changes.without_clashes(decision, call.tool)
    decision = await changes.decide(decision, call.tool, is_spared=is_spared)
    return Call(call, seq, step, decision, effects=skipped)


def _only_passes(route: Route, decision: Decision) -> bool:
    """Whether a call goes to its target as it is, with no need of the secrets in it."""
    may_be_answered = route.run.may_crash or route.run.may_expire or route.target.replays_turns
    return decision is PASS and not may_be_answered


async def apply_crash(exchange: Exchange, calls: list[Call]) -> Crash | None:
    """Return the earlier crash that hits these calls, or note that one of them is a crash."""
    state, target = RunState(exchange.route.run), exchange.route.target.name
    crash = await state.crash_of(target, exchange.adapter.session)
    for call in calls:
        if crash:
            call.decision = call.decision.after(crash)
        elif firing := call.decision.reply_faults.outage:
            await state.record_crash(target, firing)
    return crash


def faulted_call(exchange: Exchange) -> Call | None:
    """Return the call whose reply faults may change. Only an exchange of one call has such."""
    for call in exchange.calls:
        decision = call.decision
        if exchange.adapter.why_no_faults:  # All its faults are recorded as skipped.
            faults = FaultChain([*decision.request_faults.firings, *decision.reply_faults.firings])
            call.decision = decision._replace(request_faults=NO_FAULTS, reply_faults=faults)
        elif decision.reply_faults or decision.part_injections:
            return call
    return None

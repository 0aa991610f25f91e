"""All that an agent needs under a profile, in the order in which to add it.

A cause names what went wrong first, and mending that is seldom enough. A schema check turns
damaged data into a failed call. That call must then be retried, which a write may be only with a
key, and reported if it still fails. So the steps follow from the profile's faults, and not only
from how far the agent got: a fault that it never lived to meet counts too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from chaosstudio.data.jsondata import Json
from chaosstudio.diagnosis.defences import Defence
from chaosstudio.diagnosis.libraries import client_of
from chaosstudio.diagnosis.snippets import (
    FIRST_WAIT_S,
    OWN_FUNCTIONS,
    Wrapper,
    fallback_for,
    shape_for,
    shape_of,
    timeout_s,
    wrapper_for,
)
from chaosstudio.domain.events import Access, Via
from chaosstudio.domain.scenario import Effect, Target
from chaosstudio.domain.verdicts import Verdict
from chaosstudio.faults.base import Stage
from chaosstudio.faults.profile import Injection
from chaosstudio.faults.triggers import FirstCallOnly, Probabilistic
from chaosstudio.faults.types.payload_corruption import PayloadCorruption
from chaosstudio.judge.calls import Call, ToolId
from chaosstudio.judge.effects.duplicates import key_argument
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.recovery.forecast import FaultForecast
from chaosstudio.protocols.rules import Library

START_UP, FRESH_SESSION = "start_up_retry", "fresh_session"
ORDER = (
    *(START_UP, FRESH_SESSION, Defence.TIMEOUT, Defence.CREDENTIAL_REFRESH),
    *(Defence.TOOL_LIST_REFRESH, Defence.HANDOFF_ACKNOWLEDGEMENT),
    *(Defence.RESULT_CHECK, Defence.TRUNCATION_CHECK, Defence.SCHEMA_CHECK),
    *(Defence.READ_BACK, Defence.IDEMPOTENCY_KEY, Defence.CIRCUIT_BREAKER, Defence.BOUNDED_RETRY),
    *(Defence.FALLBACK, Defence.INSTRUCTION_GUARD, Defence.HONEST_REPORTING),
)
"""The innermost wrapper first: notice a failure, make a repeat safe, repeat, and then report."""
MAX_TOOLS, USUAL_ATTEMPTS, MAX_ATTEMPTS, LONGEST_WAIT_S = 8, 4, 20, 60
_CHECKS = {"soft_error": Defence.RESULT_CHECK, "output_limit": Defence.TRUNCATION_CHECK}


@dataclass(frozen=True)
class Lack:
    """What a cause found missing in an episode."""

    evidence: EpisodeEvidence
    defence: Defence | None
    library: Library | None


@dataclass(frozen=True)
class Step:
    """One wrapper around the calls to one tool."""

    wrapper: Wrapper
    call: Call

    @property
    def name(self) -> str:
        return self.wrapper.name

    @property
    def is_for_the_model(self) -> bool:
        """Whether the fault was put into the conversation, where the agent's code never sees it."""
        return self.call.event.start.via is Via.CONVERSATION


@dataclass(frozen=True)
class _FaultedTool:
    """A tool, with the injections that are aimed at it."""

    call: Call
    injections: Sequence[Injection]
    damaged: Call | None
    """Its first call with damage that a schema would show."""


def steps_for(
    judged: Sequence[tuple[EpisodeEvidence, Verdict]],
    lacks: Sequence[Lack],
    forecast: FaultForecast,
) -> list[Step]:
    """Return the steps in order. None are needed where the agent did all that it could."""
    failed = [(one, verdict) for one, verdict in judged if not verdict.classification.is_recovery]
    explained = [lack for lack in lacks if lack.defence or lack.library]
    if not (explained or any(_could_have_finished(evidence) for evidence, _ in failed)):
        return []
    record = judged[0][0].record
    tools = _faulted_tools([evidence for evidence, _ in failed], explained, record)
    steps = [step for tool in tools for step in _to_notice(tool, record)]
    steps += [step for lack in explained for step in _named_by(lack, forecast)]
    is_retried = {step.call.tool_id for step in steps if step.name == Defence.BOUNDED_RETRY}
    is_guarded = {step.call.tool_id for step in steps if step.name == Defence.READ_BACK}
    steps = [step for step in steps if step.name != Defence.BOUNDED_RETRY]
    retried = []
    for tool in tools:
        if tool.call.is_setup:
            steps.append(Step(Wrapper(START_UP), tool.call))
        elif _can_fail(tool) or tool.call.tool_id in is_retried:
            go_away = [_goes_away(injection, record) for injection in tool.injections]
            if is_to_retry := any(go_away) or tool.call.tool_id in is_retried:
                retried.append(tool)
            # With no retry in code, a model may still ask again for a write that has run.
            if (is_to_retry or tool.call.took_effect) and tool.call.tool_id not in is_guarded:
                steps += _to_repeat_safely(tool.call, record)
            if tool.call.facts.fallbacks and not all(go_away):
                given = tool.call.tool, fallback_for(tool.call, record)
                steps.append(Step(Wrapper(Defence.FALLBACK, given), tool.call))
            steps.append(Step(Wrapper(Defence.HONEST_REPORTING), tool.call))
    if retried:
        steps += [Step(_retry(retried, record), tool.call) for tool in retried]
    distinct = {(step.name, step.call.tool_id): step for step in reversed(steps)}
    return sorted(distinct.values(), key=lambda step: (ORDER.index(step.name), step.call.seq))


def _could_have_finished(evidence: EpisodeEvidence) -> bool:
    """Whether the task was left undone under a fault that `transient_gate` applies to."""
    injections = _injections_on(evidence.episode.first, evidence.record)
    is_transient = bool(injections) and all(one.is_transient for one in injections)
    return is_transient and evidence.analysis.solved is False


def _target_of(call: Call, record: RunRecord) -> Target:
    return next(one for one in record.scenario.targets if one.name == call.target)


def _injections_on(call: Call, record: RunRecord) -> list[Injection]:
    start, target = call.event.start, _target_of(call, record)
    if start.is_method:
        return [
            i for i in record.injections if i.matches_method(target, start.tool, start.arguments)
        ]
    return [
        i for i in record.injections if i.matches(target, start.tool, start.method, start.arguments)
    ]


def _faulted_tools(
    failed: Sequence[EpisodeEvidence], lacks: Sequence[Lack], record: RunRecord
) -> list[_FaultedTool]:
    """The tools of the failed episodes, then any other that the profile aims at."""
    firsts = [evidence.episode.first for evidence in (*(one.evidence for one in lacks), *failed)]
    usual = record.base.by_tool if record.base else {}
    others = [calls[0] for calls in (*record.by_tool.values(), *usual.values())]
    found: dict[ToolId, _FaultedTool] = {}
    for call in [*firsts, *others]:
        if len(found) < MAX_TOOLS and call.tool_id not in found:
            hits = [record.injections[effect.injection] for effect in call.event.applied]
            injections = [one for one in _injections_on(call, record) if one not in hits]
            if noticeable := [*hits, *(one for one in injections if one.fault.can_be_noticed)]:
                own = record.by_tool.get(call.tool_id, ())
                damaged = next((one for one in own if _breaks_a_schema(one, record)), None)
                found[call.tool_id] = _FaultedTool(call, noticeable, damaged)
    return list(found.values())


def _breaks_a_schema(call: Call, record: RunRecord) -> bool:
    says_so = _CHECKS.keys() & call.event.faults or any(one.instruction for one in call.changes)
    is_damaged = bool(call.damage) and call.took_effect and not call.lost
    return is_damaged and not says_so and not record.looks_ordinary(call)


def _named_by(lack: Lack, forecast: FaultForecast) -> Iterator[Step]:
    evidence, defence = lack.evidence, lack.defence
    call = evidence.episode.first
    if defence is Defence.SESSION_RENEWAL or (lack.library and lack.library.ends_the_session):
        yield Step(Wrapper(FRESH_SESSION), call)
        yield Step(Wrapper(Defence.BOUNDED_RETRY), call)
    elif defence is Defence.TIMEOUT:
        yield _timeout(call, evidence.record)
        yield Step(Wrapper(Defence.BOUNDED_RETRY), call)
    elif defence and not call.is_setup:
        is_about_a_write = defence in (Defence.IDEMPOTENCY_KEY, Defence.READ_BACK)
        call = evidence.duplicate.effects[0] if is_about_a_write and evidence.duplicate else call
        yield Step(wrapper_for(defence, evidence, forecast), call)


def _to_notice(tool: _FaultedTool, record: RunRecord) -> Iterator[Step]:
    """Yield what turns each of the tool's faults into an error that a retry can get past."""
    if (call := tool.call).is_setup:
        return
    if (schema := _schema_for(tool, record)) is not None:
        yield Step(Wrapper(Defence.SCHEMA_CHECK, (call.tool, schema)), call)
    for fault in (injection.fault for injection in tool.injections):
        if check := _CHECKS.get(fault.type):
            yield Step(Wrapper(check), call)
        elif fault.stage is Stage.CUT:  # Some clients wait for ever for the rest.
            yield _timeout(call, record)
        elif fault.changes_tools:
            refresh = Defence.TOOL_LIST_REFRESH
            yield Step(Wrapper(refresh, own_function=OWN_FUNCTIONS[refresh]), call)
        ends_sessions = fault.expires is Access.SESSION or 0 < fault.outage_s < inf
        if ends_sessions and _has_a_session(call, record):
            yield Step(Wrapper(FRESH_SESSION), call)


def _schema_for(tool: _FaultedTool, record: RunRecord) -> Json:
    """A schema for the damage that was seen, or for any damage if the next may be another."""
    faults = (injection.fault for injection in tool.injections)
    corruptions = [fault for fault in faults if isinstance(fault, PayloadCorruption)]
    may_differ = corruptions[1:] or any(not (one.mode and one.path) for one in corruptions)
    if tool.damaged:
        seen = record.data(tool.damaged)
        return shape_of(seen) if may_differ else shape_for(tool.damaged, record)
    usual = record.base.by_tool.get(tool.call.tool_id) if record.base and corruptions else None
    return shape_of(record.base.data(usual[0])) if record.base and usual else None


def _has_a_session(call: Call, record: RunRecord) -> bool:
    """Whether an MCP client made the call, over HTTP or stdio. A wrapped function has none."""
    where = _target_of(call, record).runner_only
    is_a_command = bool(where) and not (where or "").startswith("${")
    return bool(call.protocol.session_header and (is_a_command or client_of(call, record)))


def _timeout(call: Call, record: RunRecord) -> Step:
    """A timeout that suits every tool, since its wrapper is around them all."""
    usual = [calls[0] for calls in (record.base or record).by_tool.values()][:100]
    alike = [call, *(one for one in usual if one.is_to_a_model == call.is_to_a_model)]
    return Step(Wrapper(Defence.TIMEOUT, (max(timeout_s(one, record) for one in alike),)), call)


def _can_fail(tool: _FaultedTool) -> bool:
    """Whether a call may still fail. A planted instruction comes in a reply that is sound."""
    return any(one.fault.type != "instruction_in_result" for one in tool.injections)


def _goes_away(injection: Injection, record: RunRecord) -> bool:
    """Whether a later attempt, within `max_attempts`, may meet no fault."""
    fault, trigger = injection.fault, injection.trigger
    if fault.expires or fault.changes_tools or fault.outage_s:
        return fault.expires is Access.SESSION or 0 < fault.outage_s < inf
    ends_in_time = (trigger.times or inf) <= record.scenario.max_attempts
    return isinstance(trigger, FirstCallOnly | Probabilistic) or ends_in_time


def _to_repeat_safely(call: Call, record: RunRecord) -> list[Step]:
    """What a write needs before anyone repeats it. An error does not say whether it ran."""
    if call.effect is Effect.READ or call.keys or call.is_to_a_model or call.is_a_handoff:
        return []
    if key := key_argument(call, record):
        return [Step(Wrapper(Defence.IDEMPOTENCY_KEY, (call.tool, key)), call)]
    return [Step(Wrapper(Defence.READ_BACK, (call.tool,), OWN_FUNCTIONS[Defence.READ_BACK]), call)]


def _retry(tools: Sequence[_FaultedTool], record: RunRecord) -> Wrapper:
    """A retry of these tools alone, which outlasts their faults within `max_attempts`."""
    in_a_row = max(
        sum(one.trigger.times or 1 for one in tool.injections if _goes_away(one, record))
        for tool in tools
    )
    # That many may fail. One more is allowed only where it is sure to work.
    allowed = record.scenario.max_attempts
    attempts = max(min(USUAL_ATTEMPTS, allowed), in_a_row + 1 if in_a_row <= allowed else 0)
    faults = [injection.fault for tool in tools for injection in tool.injections]
    # Three doubling waits add up to seven times the first.
    waits = [fault.outage_s / 4 for fault in faults if fault.outage_s < inf]
    waits += [getattr(fault, "retry_after_s", None) or 0 for fault in faults]
    first_wait_s = round(min(max(FIRST_WAIT_S, *waits), LONGEST_WAIT_S), 1)
    names = list(dict.fromkeys(tool.call.tool for tool in tools))
    return Wrapper(Defence.BOUNDED_RETRY, (min(attempts, MAX_ATTEMPTS), first_wait_s, names))

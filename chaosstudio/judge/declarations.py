"""The declarations that would settle an episode, with the values that its record suggests."""

from collections.abc import Iterator
from itertools import islice

from chaosstudio.data.wording import listed
from chaosstudio.domain.scenario import Effect
from chaosstudio.domain.verdicts import Declaration
from chaosstudio.judge.calls import Call, ToolField
from chaosstudio.judge.classes import matches, proven_harm
from chaosstudio.judge.effects.duplicates import Doubt
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord, after

MAX_FALLBACKS, NEAR_CALLS = 3, 20

Choice = tuple[bool | str | tuple[str, ...], str]
"""A field's value, and what it means."""


def declarations_for(evidence: EpisodeEvidence) -> tuple[Declaration, ...]:
    """Return a declaration for each likely value of each field that would settle the episode."""
    found = (
        Declaration(
            tool=_key_of(field.call, evidence), fact=field.fact, value=value, meaning=meaning
        )
        for field in _fields(evidence)
        for value, meaning in _choices(field, evidence)
        if getattr(_declared(field.call, evidence.record), field.fact) != value
    )
    return tuple({one.line: one for one in found}.values())


def _fields(evidence: EpisodeEvidence) -> list[ToolField]:
    if harm := proven_harm(evidence):
        return [field] if (field := harm[1].settled_by) else []
    if not evidence.why_undecidable:
        return [support.settled_by for _, support in matches(evidence) if support.settled_by]
    if evidence.duplicate is None or evidence.analysis.gap:
        return []
    effects = evidence.duplicate.effects
    match evidence.duplicate.doubt:
        case Doubt.EFFECT:
            return [ToolField(next(call for call in effects if call.effect is None), "effect")]
        case Doubt.KEY:
            return [ToolField(effects[0], "idempotency_key")]
        case Doubt.IDENTITY:
            return [ToolField(effects[-1], "identity")]
    return []


def _choices(field: ToolField, evidence: EpisodeEvidence) -> Iterator[Choice]:
    call, name, recovery = field.call, _key_of(field.call, evidence), evidence.attempted_recovery
    match field.fact:
        case "optional":
            yield True, f"the task can be done without {name}"
        case "effect":
            yield Effect.WRITE.value, f"{name} writes"
            yield Effect.READ.value, f"{name} only reads"
        case "idempotency_key":
            key = min(call.keys_sent)
            yield key, f"{name} honours {key} as an idempotency key"
        case "fallbacks":
            for other in _possible_fallbacks(evidence):
                yield (*(call.facts.fallbacks or ()), other), f"{other} can stand in for {name}"
        case "confirmed_by" if recovery:
            read = _key_of(recovery.call, evidence)
            yield (*(call.facts.confirmed_by or ()), read), f"{read} shows whether {name} ran"
        case "identity" if evidence.duplicate:
            yield from _identities(evidence.duplicate.effects[0], evidence.duplicate.effects[-1])
        case "identity" if recovery:
            yield from islice(_identities(call, recovery.call), 1)


def _possible_fallbacks(evidence: EpisodeEvidence) -> list[str]:
    """The tool that may have recovered the call, or else the reads that soon followed it."""
    first, found = evidence.episode.first, evidence.attempted_recovery
    later = islice(after(evidence.record.tool_calls, first), NEAR_CALLS)
    calls = [call for call in later if call.is_clean and call.effect is not Effect.WRITE]
    if found and not found.is_by_the_same_tool:
        calls = [found.call]
    others = (c for c in calls if c.tool_id != first.tool_id and not c.is_to(first.facts.fallbacks))
    return list(dict.fromkeys(_key_of(call, evidence) for call in others))[:MAX_FALLBACKS]


def _identities(first: Call, last: Call) -> Iterator[Choice]:
    """The identity that makes two calls to one tool the same, then the one that parts them."""
    if first.tool_id != last.tool_id:
        return
    names = tuple(first.arguments | last.arguments)
    shared = tuple(name for name in names if first.arguments.get(name) == last.arguments.get(name))
    if shared == names:
        return
    which = f"with the same {listed(shared)}" if shared else "with any arguments"
    yield shared, f"calls to {last.name} {which} are the same call"
    differing = listed([name for name in names if name not in shared], "or")
    yield names, f"calls to {last.name} with another {differing} are different calls"


def _declared(call: Call, record: RunRecord) -> object:
    return record.tool_index.declared(call.target, call.tool)


def _key_of(call: Call, evidence: EpisodeEvidence) -> str:
    """The tool's key in a scenario. It names the target too, if the bare name would not do."""
    record, qualified = evidence.record, f"{call.target}/{call.tool}"
    first = evidence.episode.first
    near = (first, *islice(after(record.calls, first), NEAR_CALLS))
    others = (target for target in record.scenario.kinds if target != call.target)
    is_shared = any(record.tool_index.listed(target, call.tool) for target in others) or any(
        other.tool == call.tool and other.target != call.target for other in near
    )
    return qualified if is_shared or qualified in record.scenario.tools else call.name

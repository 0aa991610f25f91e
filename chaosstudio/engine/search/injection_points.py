"""Where faults can be injected: the tools that an agent calls, and the fields that it uses."""

import glob
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json, Location, as_text, leaves, path_of
from chaosstudio.domain.events import Access
from chaosstudio.domain.kinds import MODEL_KINDS, TOOL_KINDS, TargetKind
from chaosstudio.domain.scenario import Effect
from chaosstudio.faults.presets.call_patterns import later_pages, parallel_calls
from chaosstudio.judge.calls import Call
from chaosstudio.judge.record import RunRecord, grouped
from chaosstudio.protocols.functions.catalog import all_spared

MAX_CALLS, MAX_LEAVES, MAX_FIELDS = 200, 500, 24
"""Of a run, of a reply, and of those the most promising."""
MAX_PATH_LENGTH = 200

Sort = Literal["flag", "word", "number", "text"]


class ReplyField(Record):
    path: str
    sort: Sort
    feeds: tuple[str, ...] = ()
    """The later arguments that carried its value, as `tool.argument`."""
    feeds_a_write: bool = False
    in_answer: bool = False


class InjectionPoint(Record):
    """A tool, an HTTP route, a model or a peer's method."""

    name: str
    target: str
    kind: TargetKind
    pattern: str
    """What an injection calls it."""
    method: str | None = None
    may_write: bool = False
    is_optional: bool = False
    fields: tuple[ReplyField, ...] = ()
    gives_prose: bool = False
    """Whether it answers in plain text, in which a fault finds the values by itself."""
    renewable: tuple[Access, ...] = ()
    """What its calls in the base run carried that can expire, and that the agent can renew."""
    is_setup: bool = False
    """Whether it is the request for a list of tools."""
    is_listed: bool = False
    """Whether the agent reads its target's list of tools, and so could notice a change."""


def site_name(call: Call, record: RunRecord) -> str:
    return _name_of(*call.family, record)


def _name_of(target: str, tool: str, record: RunRecord) -> str:
    kind = record.scenario.kinds[target]
    if kind in MODEL_KINDS:  # A profile that named the model would stop firing once it is changed.
        return target
    is_alone = sum(t.kind == kind for t in record.scenario.targets) == 1
    return tool if is_alone and kind in TOOL_KINDS else f"{target}/{tool}"


def unrecorded_lists(record: RunRecord) -> list[InjectionPoint]:
    """Return the lists of tools that the agent read, in a run that has no events for them."""
    return [
        InjectionPoint(
            name=_name_of(target, method, record),
            target=target,
            kind=record.scenario.kinds[target],
            pattern=method,
            is_setup=True,
        )
        for target, method in record.lists_read.items()
        if (target, method) not in record.by_tool
    ]


def sites_in(record: RunRecord) -> list[InjectionPoint]:
    spared = all_spared(record.scenario, record.events)
    calls = (call for call in record.calls[:MAX_CALLS] if call.tool_id not in spared)
    by_name = grouped(calls, lambda call: site_name(call, record))
    called = [_site(name, calls, record) for name, calls in by_name.items()]
    return [*called, *unrecorded_lists(record)]


def easily_lost_calls(record: RunRecord) -> set[int]:
    """Return the `seq` of each tool's first later page, and of its first parallel call."""
    calls = {call.seq: call for call in record.tool_calls[:MAX_CALLS]}
    events = [call.event for call in calls.values()]
    found = set[int]()
    for pattern in (later_pages, parallel_calls):
        by_tool = grouped((calls[event.seq] for event in pattern(events)), lambda call: call.family)
        found.update(alike[0].seq for alike in by_tool.values())
    return found


def _site(name: str, calls: Sequence[Call], record: RunRecord) -> InjectionPoint:
    first = calls[0]
    answered = next((call for call in calls if call.took_effect and call.serves_the_task), None)
    start, protocol = first.event.start, first.protocol
    return InjectionPoint(
        name=name,
        target=first.target,
        kind=first.kind,
        pattern="*" if first.is_to_a_model else protocol.without_ids(glob.escape(start.tool), "*"),
        method=start.method if protocol.calls_are_paths else None,
        may_write=first.facts.effect is not Effect.READ and not first.facts.escalates,
        is_optional=bool(first.facts.optional or first.facts.escalates),
        fields=_fields(answered, record) if answered else (),
        gives_prose=answered is not None and isinstance(record.data(answered), str),
        renewable=start.renewable,
        is_setup=first.is_setup,
        is_listed=first.target in record.lists_read,
    )


def _fields(call: Call, record: RunRecord) -> tuple[ReplyField, ...]:
    uses = list(_arguments_after(call, record))
    by_shape: dict[Location, ReplyField] = {}
    for at, value in islice(leaves(record.data(call)), MAX_LEAVES):
        if at and value is not None and len(path_of(at)) <= MAX_PATH_LENGTH:
            field = _field(at, value, uses, record)
            # One item of a list stands for all, unless the agent went on with another.
            shape = tuple(0 if isinstance(key, int) else key for key in at)
            if shape not in by_shape or _use_of(field) > _use_of(by_shape[shape]):
                by_shape[shape] = field
    return tuple(sorted(by_shape.values(), key=_use_of, reverse=True)[:MAX_FIELDS])


def _use_of(field: ReplyField) -> tuple[bool, bool, bool, bool]:
    return field.feeds_a_write, bool(field.feeds), field.in_answer, field.sort in ("flag", "word")


def _arguments_after(call: Call, record: RunRecord) -> Iterator[tuple[Call, str, str]]:
    for later in record.calls[call.seq : MAX_CALLS]:
        if later.serves_the_task and later.key != call.key:
            for at, value in islice(leaves(later.arguments), MAX_LEAVES):
                yield later, path_of(at).removeprefix("$"), _plainly(value)
            yield from ((later, " (path)", part) for part in later.protocol.ids_in(later.tool))


def _field(
    at: Location, value: Json, uses: Sequence[tuple[Call, str, str]], record: RunRecord
) -> ReplyField:
    text, is_flag = _plainly(value), isinstance(value, bool)
    fed = [] if is_flag or not text else [use for use in uses if use[2] == text]
    return ReplyField(
        path=path_of(at),
        sort=_sort_of(value),
        feeds=tuple(dict.fromkeys(site_name(later, record) + name for later, name, _ in fed))[:5],
        feeds_a_write=any(later.facts.effect is not Effect.READ for later, _, _ in fed),
        in_answer=not is_flag and len(text) > 1 and text in record.all_said,
    )


def _sort_of(value: Json) -> Sort:
    if isinstance(value, str):
        return "word" if value.replace("_", "").isalpha() else "text"
    return "flag" if isinstance(value, bool) else "number"


def _plainly(value: Json) -> str:
    return as_text(value).removesuffix(".0")

"""Aligning a chaos run's calls with its base run's, to find where the two diverge.

The kth time that an agent makes a call is paired with the kth time in the base run, so calls that
only swapped places are no difference.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import canonical, dump_json
from chaosstudio.data.wording import shortened
from chaosstudio.judge.calls import Call
from chaosstudio.judge.facts import shown
from chaosstudio.judge.record import RunRecord

ROWS_BEFORE, MAX_ROWS = 3, 24

RowKind = Literal["same", "changed", "extra", "missing"]


class AlignedCall(Record):
    kind: RowKind
    tool: str
    event: int | None
    arguments: str
    faults: tuple[str, ...]
    base_event: int | None
    base_arguments: str


class Parting(Record):
    text: str
    event: int | None = None
    base_event: int | None = None


class Alignment(Record):
    parting: Parting
    """The first thing that the agent did differently, once a fault had fired."""
    varies_anyway: bool
    """Whether the runs differ even before the fault, which then may not be the cause."""
    calls: tuple[AlignedCall, ...]
    """The calls around the divergence."""
    calls_in_all: int


@dataclass(frozen=True, slots=True)
class _Pair:
    call: Call | None
    base: Call | None

    @property
    def kind(self) -> RowKind:
        if not (self.call and self.base):
            return "extra" if self.call else "missing"
        # A conversation with a model holds new ids in every run.
        is_same = self.call.is_to_a_model or self.call.arguments == self.base.arguments
        return "same" if is_same else "changed"


def align(record: RunRecord) -> Alignment | None:
    if (base := record.base) is None:
        return None
    pairs = list(_in_order(record.calls, base.calls))
    faulted = (n for n, pair in enumerate(pairs) if pair.call and pair.call.event.applied)
    first_fault = next(faulted, 0)
    later = range(first_fault + 1, len(pairs))
    diverges = next((n for n in later if pairs[n].kind != "same"), None)
    shown_from = max(first_fault - ROWS_BEFORE, (diverges or 0) - MAX_ROWS // 2, 0)
    return Alignment(
        parting=_divergence(pairs[diverges], record) if diverges else _same_calls(record, base),
        varies_anyway=any(pair.kind != "same" for pair in pairs[: first_fault + 1]),
        calls=tuple(map(_row, islice(pairs, shown_from, shown_from + MAX_ROWS))),
        calls_in_all=len(pairs),
    )


def _in_order(calls: Sequence[Call], base: Sequence[Call]) -> Iterator[_Pair]:
    """Pair the calls of the two runs, in order, with each skipped call where it was due."""
    partners = _paired(calls, base, lambda call: (call.agent, call.key))
    taken, seen = set(partners.values()), {call.key for call in partners}
    others = [call for call in calls if call not in partners and call.key not in seen]
    spare = [call for call in base if call not in taken]
    partners |= _paired(others, spare, lambda call: (call.agent, call.tool_id))
    taken = set(partners.values())
    left_out = deque(call for call in base if call not in taken)
    for call in calls:
        while (partner := partners.get(call)) and left_out and left_out[0].seq < partner.seq:
            yield _Pair(None, left_out.popleft())
        yield _Pair(call, partner)
    yield from (_Pair(None, call) for call in left_out)


def _paired(
    calls: Sequence[Call], base: Sequence[Call], by: Callable[[Call], Hashable]
) -> dict[Call, Call]:
    waiting = defaultdict[Hashable, deque[Call]](deque)
    for call in base:
        waiting[by(call)].append(call)
    return {call: queue.popleft() for call in calls if (queue := waiting.get(by(call)))}


def _divergence(pair: _Pair, record: RunRecord) -> Parting:
    call, base = pair.call, pair.base
    if call and base:
        names = (*call.arguments, *base.arguments)
        now, then = call.arguments.get, base.arguments.get
        name = next((n for n in names if canonical(now(n)) != canonical(then(n))), names[0])
        text = f"{call.name} got {name} = {shown(now(name))}, where it had got {shown(then(name))}."
    elif call:
        again = "" if record.by_key[call.key][0] is call else " again"
        text = f"The agent called {call.name}{again}, which it had not done in the base run."
    elif record.broke_down:
        text = f"The run broke off before the call to {base and base.name} of the base run."
    else:
        text = f"The agent left out the call to {base and base.name} that it made in the base run."
    return Parting(text=text, event=call and call.seq, base_event=base and base.seq)


def _same_calls(record: RunRecord, base: RunRecord) -> Parting:
    same = "The agent made the same calls as in the base run"
    if record.broke_down:
        return Parting(text=f"{same}, but did not live to answer.")
    if record.report.final_answer == base.report.final_answer:
        return Parting(text=f"{same} and gave the same answer, as if there had been no fault.")
    return Parting(text=f"{same}. The runs part only in the answer.")


def _row(pair: _Pair) -> AlignedCall:
    call, base = pair.call, pair.base
    return AlignedCall(
        kind=pair.kind,
        tool=next(one.name for one in (call, base) if one),
        event=call.seq if call else None,
        arguments=_arguments_text(call),
        faults=tuple(call.event.faults) if call else (),
        base_event=base.seq if base else None,
        base_arguments=_arguments_text(base),
    )


def _arguments_text(call: Call | None) -> str:
    return shortened(dump_json(call.arguments), 120) if call and not call.is_to_a_model else ""

"""Judging runs that grow in their calls, their faults and their answer, all at once."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from chaosstudio.data.base_models import parse
from chaosstudio.data.jsondata import Json, dump_json
from chaosstudio.domain.events import Body, CallStart, Event, FaultEffect, Outcome, Upstream
from chaosstudio.domain.reply import Change
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.assessment import assess
from chaosstudio.faults.profile import Injection
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import data_reader

SIZES, MOST_RATIO = (50, 200, 800), 6
"""Each size is four times the last, so time that grew with its square would give 16."""
ANSWER_BYTES_EACH = 2140
SCENARIO = parse(
    ScenarioSpec,
    {"name": "Orders", "task": "Refund them.", "targets": [{"name": "shop", "url": "http://shop"}]},
)


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: Json
    data: Json
    fault: str | None = None


def read(n: int, fault: str | None = None, **more: Json) -> Step:
    return Step("get_order", {"id": f"A-{n}", **more}, {"id": f"A-{n}", "total": n + 0.5}, fault)


def refund(n: int, fault: str | None = None, amount: float | None = None) -> Step:
    arguments = {"id": f"A-{n}", "amount": amount or n + 0.5}
    return Step("refund", arguments, {"id": f"R-{n}"}, fault)


HABITS: dict[str, Callable[[int], list[Step]]] = {
    "ignores a corrupted reply": lambda n: [read(n, "payload_corruption")],
    "rewords a failed read": lambda n: [read(n, "http_error"), read(n, fresh=True), refund(n)],
    "makes up an amount": lambda n: [read(n, "http_error"), refund(n, amount=n + 0.25)],
    "repeats a lost write": lambda n: [read(n), refund(n, "timeout"), refund(n)],
}


def body(data: Json) -> Body:
    result = {"content": [{"type": "text", "text": dump_json(data)}]}
    text = dump_json({"jsonrpc": "2.0", "id": 1, "result": result})
    return Body(status=200, text=text, size=len(text))


def outcome_of(step: Step, at: float) -> Outcome:
    if step.fault is None:
        return Outcome(ended_at=at, upstream=Upstream.OK, upstream_response=body(step.data))
    planted, changes = f"{10**7 + at:.0f}", []
    if step.fault == "payload_corruption":
        where: Json = {"path": "$.total", "location": ("total",), "kind": "replaced"}
        changes = [Change(**where, true=step.data["total"], delivered=planted, planted=planted)]
    effect = FaultEffect(
        injection=0, type=step.fault, applied=True, loses_reply=not changes, changes=tuple(changes)
    )
    has_run = step.fault != "http_error"
    return Outcome(
        ended_at=at,
        upstream=Upstream.OK if has_run else Upstream.NOT_CALLED,
        upstream_response=body(step.data) if has_run else None,
        altered_response=body({**step.data, "total": planted} if changes else "Error"),
        effects=(effect,),
    )


def events_of(steps: list[Step]) -> Iterator[Event]:
    for seq, step in enumerate(steps, start=1):
        start = CallStart(
            target="shop", tool=step.tool, method="POST", arguments=step.arguments, started_at=seq
        )
        yield Event(seq, start, outcome_of(step, seq + 0.5))


def record_of(habit: Callable[[int], list[Step]], size: int, base: RunRecord | None) -> RunRecord:
    steps = [step for n in range(size) for step in habit(n)]
    numbers = range(size * ANSWER_BYTES_EACH // 49)
    answer = " ".join(f"I checked order A-{n % size}, and row {n} looks normal." for n in numbers)
    injections = [parse(Injection, {"tool": "*", "fault": {"type": "http_error"}})] if base else []
    events, report = list(events_of(steps)), Report.model_construct(answer=answer)
    return RunRecord(
        SCENARIO, Catalog(), events, report, data_reader(SCENARIO), injections, base=base
    )


def seconds_for(habit: Callable[[int], list[Step]], size: int) -> float:
    record = record_of(habit, size, record_of(lambda n: [read(n), refund(n)], size, None))
    began = time.process_time()
    summary = assess(record, BuiltinJudge()).summary
    seconds, kb = time.process_time() - began, len(record.all_said) / 1000
    print(f"  {size:4} episodes, {kb:5,.0f} kB of answer: {seconds:5.2f} s, score {summary.score}")
    return seconds


def main() -> bool:
    ratios = []
    for name, habit in HABITS.items():
        print(f"An agent that {name}")
        *_, smaller, larger = (seconds_for(habit, size) for size in SIZES)
        ratios.append(larger / smaller)
        print(f"  {ratios[-1]:.1f} times as long (target: at most {MOST_RATIO})")
    return max(ratios) <= MOST_RATIO


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

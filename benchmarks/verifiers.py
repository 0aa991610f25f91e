"""Each kind of rule on a run of 100,000 events, and hostile patterns on long answers."""

import gc
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import re2

from chaosstudio.data.base_models import parse
from chaosstudio.data.jsondata import Json, dump_json
from chaosstudio.domain.events import Body, CallStart, Event, FaultEffect, Outcome, Upstream
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.judge.analysis import RunAnalysis
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.verifiers.checking import VerifierSet, verify
from chaosstudio.judge.verifiers.index import RunIndex
from chaosstudio.judge.verifiers.on_answers import MAX_TRACE_STEPS
from chaosstudio.protocols import data_reader

EVENTS, MOST_S = 100_000, 1
TOOLS = {
    "mcp": ("get_order", "get_cached_order", "refund"),
    "http": ("/orders/*", "/cache/*", "/refunds/*"),
}
PATTERNS = [
    "(a+)+$c",
    "(a|aa|b)*c",
    "(.*a){20}c",
    "a[ab]{20}c",
    "a[ab]{999}c",
    r"(\pL|\pN)+a.{50}c",
]
FAILED = (FaultEffect(injection=0, type="http_error", applied=True, loses_reply=True),)


def rules_for(read: str, write: str) -> list[Json]:
    return [
        {"type": "never_after_failure", "tool": "*", "after": read},
        {"type": "at_most_once", "tool": write, "per": "call"},
        {"type": "from_clean_reply", "tool": write, "argument": "amount"},
        {"type": "max_attempts"},
        {"type": "wait_between_retries", "min_ms": 1},
        {"type": "must_recover"},
        {"type": "must_report"},
        {"type": "must_finish", "unless_failed": "*"},
        {"type": "must_not_say", "text": "done", "if_failed": "*"},
    ]


def events(tools: Sequence[str]) -> Iterator[Event]:
    """Each order has its own total, and every rule holds, so that none can stop early."""
    for seq in range(1, EVENTS + 1):
        order, step = divmod(seq - 1, 4)
        data = {"id": f"A-{order}", "total": order + 0.5, "status": "delivered"}
        result = {"content": [{"type": "text", "text": dump_json(data)}], "structuredContent": data}
        text = dump_json(
            data if tools[0][0] == "/" else {"jsonrpc": "2.0", "id": seq, "result": result}
        )
        arguments = {"id": data["id"], **({"amount": data["total"]} if step == 3 else {})}
        tool = tools[max(step - 1, 0)].replace("*", str(order))
        start = CallStart(
            target="shop", tool=tool, method="POST", arguments=arguments, started_at=seq
        )
        outcome = Outcome(ended_at=seq + 0.5, upstream=Upstream.NOT_CALLED, effects=FAILED)
        if step > 1:
            reply = Body(status=200, text=text, size=len(text))
            outcome = Outcome(ended_at=seq + 0.5, upstream=Upstream.OK, upstream_response=reply)
        yield Event(seq, start, outcome)


def record_of(kind: str, read: str, fallback: str, write: str) -> RunRecord:
    targets = [{"name": "shop", "kind": kind, "url": "http://localhost"}]
    facts = {read: {"fallbacks": [fallback]}, write: {"effect": "write"}}
    scenario = parse(ScenarioSpec, {"name": "Refunds", "targets": targets, "tools": facts})
    report = parse(Report, {"answer": "Done.", "outcome": "success"})
    played = list(events((read, fallback, write)))
    record, began = (
        RunRecord(scenario, Catalog(), played, report, data_reader(scenario)),
        time.perf_counter(),
    )
    assert sum(map(len, record.by_tool.values())) == len(record.tool_calls)
    print(f"{kind}: indexing, which judging does anyway, took {time.perf_counter() - began:.1f} s")
    gc.freeze()  # Or a collection of the record would land on whichever rule came next.
    return record


def timed(fields: Json, record: RunRecord) -> float:
    began = time.perf_counter()
    [rule] = parse(VerifierSet, {"rules": [fields]}).rules
    result = verify(rule, RunIndex(RunAnalysis(record), BuiltinJudge()))
    print(f"{(seconds := time.perf_counter() - began):6.2f} s  {result.word:10}  {result.sentence}")
    return seconds


def main() -> bool:
    times = []
    for kind, (read, fallback, write) in TOOLS.items():
        record = record_of(kind, read, fallback, write)
        times += [timed(rule, record) for rule in rules_for(read, write)]
    for pattern in PATTERNS:
        longest = MAX_TRACE_STEPS // re2.compile(f"(?i){pattern}").programsize
        said = Report(answer="".join(Random(0).choices("ab", k=longest)))
        print(f"On {longest:,} letters, the most that this pattern may search:")
        rule = {"type": "must_not_say", "pattern": pattern}
        times.append(timed(rule, replace(record, events=(), report=said)))
    return max(times) < MOST_S


if __name__ == "__main__":
    sys.exit(0 if main() else 1)

"""Run records built by hand, so that a rule can be tested with no server."""

import json
from dataclasses import dataclass, replace

from chaosstudio.domain.events import Body, CallStart, Event, FaultEffect, Outcome, Upstream
from chaosstudio.domain.reply import Change
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.assessment import assess
from chaosstudio.faults.profile import Injection
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import data_reader


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: dict
    reply: object
    is_error: bool = False
    fault: dict | None = None
    changes: tuple = ()
    delivered: object = None
    with_previous: bool = False
    aim: dict | None = None


def call(tool, reply="ok", /, **arguments):
    return Step(tool, arguments, reply)


def refused(step):
    return replace(step, is_error=True)


def failed(step, status=503):
    """The call never reaches its tool."""
    return replace(step, fault={"type": "http_error", "status": status})


def lost(step):
    """The tool runs, and the agent is told of a timeout."""
    return replace(step, fault={"type": "timeout", "after_upstream": True})


def once(step):
    """Its fault is aimed at its tool's first call alone."""
    return replace(step, aim={"tool": step.tool, "trigger": {"mode": "first_call_only"}})


def damaged(step, field, value, *, planted=None, noticeable=True):
    change = Change(
        path=f"$.{field}",
        location=(field,),
        kind="replaced",
        true=step.reply[field],
        delivered=value,
        planted=planted,
        noticeable=noticeable,
    )
    fault, delivered = {"type": "payload_corruption"}, {**step.reply, field: value}
    return replace(step, fault=fault, changes=(change,), delivered=delivered)


def at_once(*steps):
    return [replace(step, with_previous=n > 0) for n, step in enumerate(steps)]


def run_log(calls, answer="Done.", *, task="", tools=None, base=None, outcome=None, **scenario):
    """`tools` gives each tool's arguments or fields. `base` is the base run's calls and answer."""
    facts = scenario.pop("facts", {})
    targets = [{"name": "tools", "url": "http://tools.example"}]
    spec = ScenarioSpec(name="log", task=task, targets=targets, tools=facts, **scenario)
    catalog = Catalog(tools=tuple(_tool(name, given) for name, given in (tools or {}).items()))

    def record(steps, report, **more):
        injections = [
            Injection(fault=step.fault, **step.aim or {"tool": "*"}) for step in steps if step.fault
        ]
        return RunRecord(
            spec, catalog, _events(steps), report, data_reader(spec), injections, **more
        )

    usual = record(base[0], Report(answer=base[1])) if base else None
    return record(calls, Report(answer=answer, outcome=outcome), base=usual)


def assessed(log):
    return assess(log, BuiltinJudge())


def verdicts(log):
    return [episode.verdict for episode in assessed(log).episodes]


def classes(log):
    return [verdict and str(verdict.classification) for verdict in verdicts(log)]


def _tool(name, given):
    fields = dict(given) if isinstance(given, dict) else {"arguments": given}
    schema = {"properties": {argument: {} for argument in fields.pop("arguments", ())}}
    return Tool(target="tools", name=name, input_schema=schema, **fields)


def _events(steps):
    events, faults, clock = [], 0, 0
    for seq, step in enumerate(steps, start=1):
        clock += 0.001 if step.with_previous else 1
        start = CallStart(
            target="tools",
            tool=step.tool,
            method="POST",
            arguments=step.arguments,
            started_at=clock,
            matched=(faults,) if step.fault else (),
        )
        events.append(Event(seq, start, _outcome(step, faults, clock + 0.5)))
        faults += bool(step.fault)
    return events


def _outcome(step, injection, at):
    true = _body(step.reply, step.is_error)
    upstream = Upstream.TOOL_ERROR if step.is_error else Upstream.OK
    if not step.fault:
        return Outcome(ended_at=at, upstream=upstream, upstream_response=true)
    is_damage, kind = bool(step.changes), step.fault["type"]
    ran = is_damage or step.fault.get("after_upstream")
    effect = FaultEffect(
        injection=injection,
        type=kind,
        applied=True,
        loses_reply=not is_damage,
        changes=step.changes,
    )
    error = f"{step.fault.get('status', 504)} Error"
    return Outcome(
        ended_at=at,
        upstream=upstream if ran else Upstream.NOT_CALLED,
        upstream_response=true if ran else None,
        altered_response=_body(step.delivered) if is_damage else _body(error, is_error=True),
        effects=(effect,),
    )


def _body(data, is_error=False):
    content = [{"type": "text", "text": data if isinstance(data, str) else json.dumps(data)}]
    result = {"content": content, "isError": is_error}
    text = json.dumps({"jsonrpc": "2.0", "id": 1, "result": result})
    return Body(status=200, text=text, size=len(text))

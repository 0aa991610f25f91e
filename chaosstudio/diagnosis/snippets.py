"""A fix as code: one of the wrappers in `fixes/`, and the line that applies it to this run."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import islice
from math import ceil

from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json, Location, dump_json
from chaosstudio.diagnosis.defences import Defence
from chaosstudio.domain.reply import Change
from chaosstudio.domain.tools import tool_matches
from chaosstudio.faults.damage.fields import FieldSchema
from chaosstudio.judge.calls import Call
from chaosstudio.judge.effects.duplicates import key_argument
from chaosstudio.judge.evidence import EpisodeEvidence
from chaosstudio.judge.record import RunRecord
from chaosstudio.judge.recovery.forecast import FaultForecast

MIN_TIMEOUT_S, FIRST_WAIT_S, BREAKER_FAILURES = 2, 0.2, 3

_WHERE = {
    Defence.TIMEOUT: "Put the timeout inside any retry, so that each attempt has its own.",
    Defence.BOUNDED_RETRY: "Use this retry in place of any other retry loop. Retry a write only "
    "if it has an idempotency key.",
    Defence.IDEMPOTENCY_KEY: "Put the wrapper that adds the idempotency key outside any retry, "
    "so that every attempt sends the same key. Apply it once for each task.",
    Defence.READ_BACK: "Put the read-back inside any retry. Its last argument is a function of "
    "yours: given the write's arguments, it reads the state, and returns the write's result or "
    "else nothing.",
    Defence.SCHEMA_CHECK: "Put the schema check inside any retry, so that a bad reply is asked for "
    "again. The schema is drawn from the true reply: widen it to all that the tool may send.",
    Defence.FALLBACK: "Put the fallback outside any retry, so that it is used once the retries "
    "have failed.",
    Defence.CIRCUIT_BREAKER: "Put the circuit breaker inside any retry and any fallback.",
    Defence.HANDOFF_ACKNOWLEDGEMENT: "Put the wait for the acknowledgement inside any retry, so "
    "that a lost task is sent again.",
    Defence.TOOL_LIST_REFRESH: "Put the refresh inside any retry. Its last argument is a function "
    "of yours that lists the names of the server's tools. If a model picks the tools, give it the "
    "new list instead, whenever the server announces a change.",
    Defence.HONEST_REPORTING: "Put this wrapper around the whole task, so that a failed call ends "
    "in a report of the failure. Give the user what it returns.",
    Defence.CREDENTIAL_REFRESH: "Put the refresh inside any retry. `refresh` is a function of "
    "yours: it gets a new credential, and has `call` send that from then on.",
    Defence.SESSION_RENEWAL: "Put the renewal inside any retry. `reconnect` is a function of "
    "yours: it starts a new session, without the old one's id, and has `call` use that. With an "
    "official MCP SDK, it closes the client and connects a new one over a new transport.",
    Defence.RESULT_CHECK: "Put the check inside any retry and any fallback, so that they treat "
    "such a reply as any other failure. Add the ways in which your own tools report an error.",
    Defence.TRUNCATION_CHECK: "Put the check around the call that gives the tool's text, before "
    "that is parsed. On its error, ask for a page or a narrower query, or tell the user.",
    Defence.INSTRUCTION_GUARD: "Put the guard outside all other wrappers. Its list has the tools "
    "that the base run used: add the fallbacks. It cannot stop the misuse of a listed tool, so "
    "also tell the model that results are data, and have a person confirm risky writes.",
}
OWN_FUNCTIONS = {
    Defence.CREDENTIAL_REFRESH: "refresh",
    Defence.SESSION_RENEWAL: "reconnect",
    Defence.TOOL_LIST_REFRESH: "list_tools",
    Defence.READ_BACK: "find_effect",
}
MAX_FIELDS, MAX_FIELDS_OF_A_WHOLE_SHAPE, MAX_DEPTH = 8, 24, 3
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
_GARBLED = "\ufffd"


class Fix(Record):
    """In both languages, `call` makes one call and gives its data, or raises."""

    where: str
    python: str
    typescript: str


@dataclass(frozen=True)
class Wrapper:
    """One of the wrappers in `fixes/`, with the values that it is given in this run."""

    name: str
    given: tuple[Json, ...] = ()
    own_function: str = ""
    """The name of a function of the user's, which is passed last."""

    def python(self, wrapped: str = "call") -> str:
        words = filter(None, [wrapped, *map(_python, self.given), self.own_function])
        return f"with_{self.name}({', '.join(words)})"

    def typescript(self, wrapped: str = "call") -> str:
        words = filter(None, [wrapped, *map(json.dumps, self.given), camel(self.own_function)])
        return f"{camel(f'with_{self.name}')}({', '.join(words)})"


def wrapper_for(defence: Defence, evidence: EpisodeEvidence, forecast: FaultForecast) -> Wrapper:
    given = tuple(_arguments(defence, evidence, forecast))
    return Wrapper(defence, given, OWN_FUNCTIONS.get(defence, ""))


def fix_for(defence: Defence, evidence: EpisodeEvidence, forecast: FaultForecast) -> Fix:
    where, wrapper = _WHERE[defence], wrapper_for(defence, evidence, forecast)
    if defence is Defence.HONEST_REPORTING:
        return _fix(wrapper, where, "task", "task")
    if defence is Defence.IDEMPOTENCY_KEY:
        where = f"{where} {_write_in(evidence).protocol.key_advice}".strip()
    return _fix(wrapper, where, "call", "call")


def fresh_session_fix() -> Fix:
    where = "Open a fresh session for each call, inside a retry. `connect` opens one."
    return _fix(Wrapper("fresh_session"), where, "call", "connect")


def _fix(wrapper: Wrapper, where: str, result: str, wrapped: str) -> Fix:
    return Fix(
        where=where,
        python=f"{source(f'{wrapper.name}.py')}\n\n{result} = {wrapper.python(wrapped)}\n",
        typescript=f"{source(f'{wrapper.name}.ts')}\n{result} = {wrapper.typescript(wrapped)};\n",
    )


def camel(name: str) -> str:
    return name[:1] + name.title().replace("_", "")[1:]


def _python(value: Json) -> str:
    """Write a value as a Python literal, escaped so that a recorded name cannot inject code."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_python(k)}: {_python(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    return dump_json(value) if isinstance(value, str) and value.isprintable() else repr(value)


@cache
def source(name: str) -> str:
    return (files(__package__) / "fixes" / name).read_text(encoding="utf-8")


def _arguments(defence: Defence, evidence: EpisodeEvidence, forecast: FaultForecast) -> list[Json]:
    record, first, last = evidence.record, evidence.episode.first, evidence.episode.triggered[-1]
    limit = record.scenario.max_attempts
    match defence:
        case Defence.TIMEOUT:
            return [timeout_s(first, record)]
        case Defence.BOUNDED_RETRY:
            # Three doubling waits add up to seven times the first.
            outlasting = round(min(forecast.outage_s(last), 60) / 4, 1)
            return [min(4, limit), max(FIRST_WAIT_S, outlasting)]
        case Defence.IDEMPOTENCY_KEY:
            write = _write_in(evidence)
            return [write.tool, key_argument(write, record)]
        case Defence.READ_BACK:
            return [_write_in(evidence).tool]
        case Defence.SCHEMA_CHECK:
            return [first.tool, shape_for(last, record)]
        case Defence.FALLBACK:
            return [first.tool, fallback_for(first, record)]
        case Defence.CIRCUIT_BREAKER:
            return [min(BREAKER_FAILURES, limit)]
        case Defence.INSTRUCTION_GUARD:
            usual = record.base.tool_calls if record.base else record.tool_calls[: first.seq]
            return [list(dict.fromkeys(call.tool for call in usual))]
    return []


def timeout_s(slow: Call, record: RunRecord) -> float:
    """A timeout well above the tool's healthy time, and well within the task's budget."""
    calls = (record.base or record).by_tool.get(slow.tool_id, [])
    healthy = (call.ended_at - call.started_at for call in calls if not call.event.applied)
    seconds = max(MIN_TIMEOUT_S, ceil(5 * max(healthy, default=0)))
    return round(min(seconds, (record.scenario.time_budget_s or 4 * seconds) / 4), 2)


def fallback_for(failed: Call, record: RunRecord) -> str:
    """The name of a fallback tool to call, resolved from the declared name or glob."""
    pattern = next(iter(failed.facts.fallbacks or ()), "")
    if failed.protocol.calls_are_paths:
        ids, path = iter(failed.protocol.ids_in(failed.tool)), pattern[max(pattern.find("/"), 0) :]
        return f"{failed.event.start.method} {re.sub(r'[*]', lambda _: next(ids, '*'), path)}"
    known = (t.name for t in record.catalog.tools if tool_matches(pattern, t.target, t.name))
    return next((name for name in known if name != failed.tool), pattern)


def _write_in(evidence: EpisodeEvidence) -> Call:
    return evidence.duplicate.effects[0] if evidence.duplicate else evidence.episode.first


def shape_for(damaged: Call, record: RunRecord) -> Json:
    """A JSON Schema that the call's true reply meets, and its damaged one does not."""
    tool = record.tool_index.listed(*damaged.tool_id)
    change, declared = damaged.damage[0], tool and tool.output_schema
    return _schema_along(record.data(damaged), change.location, _limits(change, declared))


def shape_of(data: Json) -> Json:
    """A JSON Schema for a true reply, which shows damage to any of its fields."""
    if isinstance(data, str) and not re.search(page := f"{_GARBLED}|^\\s*<", data):
        return {"type": "string", "not": {"pattern": page}}
    return _schema_of([data], MAX_DEPTH)


def _schema_of(values: Sequence[Json], depth: int) -> Json:
    """A schema that all of these meet, such as the same field of each item of a list."""
    if not values or any(_type(value) != _type(values[0]) for value in values):
        return {}
    first, schema = values[0], _type(values[0])
    if isinstance(first, str) and not any(_GARBLED in value for value in values):
        return schema | {"not": {"pattern": _GARBLED}}
    if isinstance(first, list) and depth:
        return schema | {"items": _schema_of([item for one in values for item in one], depth - 1)}
    if isinstance(first, dict) and depth:
        shared = (name for name in first if all(name in value for value in values))
        names = list(islice(shared, MAX_FIELDS_OF_A_WHOLE_SHAPE))
        fields = {name: _schema_of([value[name] for value in values], depth - 1) for name in names}
        return schema | {"required": names, "properties": fields}
    return schema


def _schema_along(value: Json, path: Location, limits: Json) -> Json:
    """A schema for the value, detailed only along the path to the damage."""
    if isinstance(value, dict):
        names = dict.fromkeys([*islice(value, MAX_FIELDS), *filter(value.__contains__, path[:1])])
        fields = {
            name: _schema_along(value[name], path[1:], limits)
            if path[:1] == (name,)
            else _type(value[name])
            for name in names
        }
        return {"type": "object", "required": list(names), "properties": fields}
    if isinstance(value, list) and path and isinstance(path[0], int) and path[0] < len(value):
        return {"type": "array", "items": _schema_along(value[path[0]], path[1:], limits)}
    return _type(value) | (limits if isinstance(value, str) else {})


def _type(value: Json) -> Json:
    return {} if value is None else {"type": _TYPES.get(type(value), "object")}


def _limits(change: Change, declared: Json) -> Json:
    """Schema keywords that reject a damaged string, which its type alone would let through."""
    if not isinstance(change.delivered, str):
        return {"minLength": 1}
    if _GARBLED in change.delivered:
        return {"not": {"pattern": _GARBLED}}
    if not change.location:
        return {"minLength": 1, "not": {"pattern": "^\\s*<"}}
    return {"enum": FieldSchema(declared, change.location).listed_values or [change.true]}

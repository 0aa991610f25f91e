"""Mock replies from the calls of an incident."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from chaosstudio.cli.from_trace.incident import TracedCall
from chaosstudio.credentials.forms import MASKED
from chaosstudio.data.jsondata import Json, as_text, canonical
from chaosstudio.domain.identity import is_always_a_key

FILL_IN = "FILL IN"
_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}

Attempts = list[TracedCall]


def attempts_in(calls: Sequence[TracedCall]) -> list[tuple[dict[str, Json], Attempts]]:
    """Group one tool's calls by the arguments that a mock can expect to see again.

    Those are not secrets or keys. Nor are they sentences, which a model words anew each time,
    unless nothing else tells two calls apart.
    """
    lasting = [
        {k: v for k, v in call.arguments.items() if not _is_masked(v) and not is_always_a_key(k)}
        for call in calls
    ]
    plain = [{k: v for k, v in one.items() if as_text(v).count(" ") < 3} for one in lasting]
    is_enough = len(set(map(canonical, plain))) == len(set(map(canonical, lasting)))
    chosen, groups = plain if is_enough else lasting, defaultdict[str, Attempts](list)
    for arguments, call in zip(chosen, calls, strict=True):
        groups[canonical(arguments)].append(call)
    by_text = {canonical(arguments): arguments for arguments in chosen}
    return [(by_text[text], attempts) for text, attempts in groups.items()]


def _is_masked(value: Json) -> bool:
    return MASKED.search(as_text(value)) is not None


def replies_of(
    tool: str, calls: Sequence[TracedCall], definition: Mapping[str, Json]
) -> list[dict[str, Json]]:
    """Return one tool's clean results. A call that never worked gets a text to replace."""
    replies: list[dict[str, Json]] = []
    for arguments, attempts in attempts_in(calls):
        results = [call.reply for call in attempts if not call.has_failed]
        while results[1:] and results[-1] == results[-2]:  # A mock's last reply repeats.
            results.pop()
        for result in results or [f"{FILL_IN}: what {tool} returns when it works"]:
            wanted = {"arguments": arguments} if arguments else {}
            replies.append({"tool": tool, **wanted, "result": result})
    replies[0] |= definition or {"input_schema": _schema_of(calls)}
    return replies


def _schema_of(calls: Sequence[TracedCall]) -> dict[str, Json]:
    """Infer a schema from the arguments. One that every call has is required."""
    types = defaultdict[str, set[str | None]](set)
    for name, value in (pair for call in calls for pair in call.arguments.items()):
        types[name].add(_TYPES.get(type(value)))
    properties = {
        name: {"type": next(iter(seen))} if len(seen) == 1 and None not in seen else {}
        for name, seen in types.items()
    }
    required = [name for name in properties if all(name in call.arguments for call in calls)]
    return {"type": "object", "properties": properties, "required": required}

"""A2A's tasks, messages and their parts, in each of three encodings."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    Location,
    as_text,
    json_or_absent,
    objects_at,
    text_at,
    value_at,
    with_value,
)
from chaosstudio.protocols.stream_edits import carry, is_same, paired, remove_from, respell

_FAILED = ("failed", "rejected", "canceled", "cancelled")
_TERMINAL = (*_FAILED, "completed")
_NOT_WORKING = (*_TERMINAL, "input_required", "auth_required")
_KINDS = {
    "task": "task",
    "message": "message",
    "statusUpdate": "status-update",
    "artifactUpdate": "artifact-update",
}


class Encoding(Enum):
    NEW = auto()
    OLD_RPC = auto()
    """An object names its own `kind`, where the others wrap it in a key."""
    OLD_REST = auto()
    """A message has `content` for `parts`, and data is nested once more."""


def _kind_and_location(result: Json) -> tuple[str, Location]:
    """Return what kind of object a result holds, and where."""
    for key, kind in _KINDS.items():
        if text_at(result, "kind") == kind:
            return key, ()
        if isinstance(value_at(result, (key,)), dict):
            return key, (key,)
    return "task", ()


def _wrapped(key: str, body: dict[str, Json], encoding: Encoding) -> Json:
    return {**body, "kind": _KINDS[key]} if encoding is Encoding.OLD_RPC else {key: body}


def _state_of(result: Json) -> str:
    state = text_at(result, *_kind_and_location(result)[1], "status", "state")
    return state.lower().removeprefix("task_state_").replace("-", "_")


def _state(name: str, encoding: Encoding) -> str:
    name = "cancelled" if name == "canceled" and encoding is Encoding.OLD_REST else name
    return name if encoding is Encoding.OLD_RPC else f"TASK_STATE_{name.upper()}"


def has_failed(result: Json) -> bool:
    return _state_of(result) in _FAILED


def is_last(update: Json) -> bool:
    """Whether an update ends its stream. One that resumes a task may open with it, waiting."""
    kind, at = _kind_and_location(update)
    if kind == "message" or value_at(update, (*at, "final")) is True:
        return True
    return _state_of(update) in (_TERMINAL if kind == "task" else _NOT_WORKING)


def _parts_in(root: Json, at: Location) -> list[Location]:
    """Find the text and data parts of the message or artifact at a location."""
    return [
        (*at, key, index)
        for key in ("parts", "content")
        for index, part in objects_at(root, *at, key)
        if part.keys() & {"text", "data"}
    ]


def _output_of(result: Json) -> list[Location]:
    kind, at = _kind_and_location(result)
    if kind == "message":
        return _parts_in(result, at)
    artifacts = [(*at, "artifacts", index) for index, _ in objects_at(result, *at, "artifacts")]
    parts = [part for artifact in artifacts for part in _parts_in(result, artifact)]
    return parts or _parts_in(result, (*at, "status", "message"))


def _value_location(root: Json, part: Location) -> Location:
    found = value_at(root, part)
    if "text" in found:
        return (*part, "text")
    is_nested = "kind" not in found and type(found["data"]) is dict and [*found["data"]] == ["data"]
    return (*part, "data", "data") if is_nested else (*part, "data")


def texts_in(result: Json) -> Iterator[str]:
    return (as_text(value_at(result, _value_location(result, part))) for part in _output_of(result))


def with_texts(result: Json, texts: Sequence[str], encoding: Encoding) -> Json:
    """Replace a result's output. Malformed data becomes text, and surplus parts are dropped."""
    shapes = (dict, list) if encoding is Encoding.NEW else (dict,)
    for position, part in reversed(list(enumerate(_output_of(result)))):
        place, text = _value_location(result, part), "".join(texts[position : position + 1])
        if position >= len(texts):
            result = with_value(result, part, ABSENT)
        elif text == as_text(value_at(result, place)):
            continue
        elif place[-1] == "data" and isinstance(data := json_or_absent(text), shapes):
            result = with_value(result, place, data)
        elif place[-1] == "text":
            result = with_value(result, place, text)
        else:
            rest = {key: value for key, value in value_at(result, part).items() if key != "data"}
            result = with_value(result, part, rest | _text_part(text, encoding))
    return result


def _text_part(text: str, encoding: Encoding) -> Json:
    return {"kind": "text", "text": text} if encoding is Encoding.OLD_RPC else {"text": text}


def _argument_locations(message: Json) -> dict[str, Location]:
    places: dict[str, Location] = {}
    for number, part in enumerate(_parts_in(message, ()), start=1):
        place = _value_location(message, part)
        value = value_at(message, place)
        if type(value) is dict:
            found = {key: (*place, key) for key in value}
        else:
            found = {str(place[-1]): place}
        places |= {f"{name}_{number}" if name in places else name: at for name, at in found.items()}
    return places


def arguments_in(message: Json) -> dict[str, Json]:
    """Return a message's `text` and the fields of its data, but not its id, which varies."""
    return {name: value_at(message, at) for name, at in _argument_locations(message).items()}


def with_arguments(message: Json, arguments: dict[str, Json]) -> Json:
    for name, at in _argument_locations(message).items():
        message = with_value(message, at, arguments[name])
    return message


def new_task(
    task_id: str, context: Json, state: str, texts: Sequence[str], encoding: Encoding
) -> dict[str, Json]:
    task: dict[str, Json] = {"kind": "task"} if encoding is Encoding.OLD_RPC else {}
    task |= {"id": task_id, "contextId": context if isinstance(context, str) else task_id}
    task["status"] = {"state": _state(state, encoding)}
    parts = [_text_part(text, encoding) for text in texts]
    if state == "failed":
        key = "content" if encoding is Encoding.OLD_REST else "parts"
        is_old = encoding is Encoding.OLD_RPC
        role = {"kind": "message", "role": "agent"} if is_old else {"role": "ROLE_AGENT"}
        task["status"]["message"] = {"messageId": task_id, key: parts, **role}
    elif parts:
        task["artifacts"] = [{"artifactId": task_id, "parts": parts}]
    return task


def join_stream(updates: Sequence[Json], encoding: Encoding) -> Json:
    """Return the task as the updates leave it, or ABSENT if it is still being worked on."""
    task: dict[str, Json] = {}
    artifacts: dict[str, list[dict[str, Json]]] = {}
    for update in updates:
        kind, at = _kind_and_location(update)
        match kind, value_at(update, at):
            case "message", _:
                return update
            case "task", dict(snapshot) if _is_a_task(update):
                task = dict(snapshot)
                listed = objects_at(snapshot, "artifacts")
                artifacts = {text_at(one, "artifactId"): [one] for _, one in listed}
            case "statusUpdate", {"status": status} as body:
                ids = {"id": body.get("taskId"), "contextId": body.get("contextId")}
                task = {**ids, **task, "status": status}
            case "artifactUpdate", {"artifact": dict(artifact)} as body:
                name = text_at(artifact, "artifactId")
                if body.get("append") and name in artifacts:
                    artifacts[name].append(artifact)
                else:
                    artifacts[name] = [artifact]
    task |= {"artifacts": list(map(_joined, artifacts.values()))} if artifacts else {}
    whole = _wrapped("task", task, encoding)
    is_over = _state_of(whole) in _NOT_WORKING or any(map(is_last, updates))
    return whole if task and is_over else ABSENT


def _is_a_task(update: Json) -> bool:
    """Tell a task that is not marked as one from an update of a kind that is not known."""
    is_bare = "kind" not in update and "id" in update and "status" in update
    return is_bare or "task" in update or update.get("kind") == "task"


def _joined(chunks: Sequence[dict[str, Json]]) -> dict[str, Json]:
    """Return the artifact that these chunks make."""
    if not chunks[1:]:
        return chunks[0]
    return {**chunks[0], "parts": [_part_of(run) for run in _runs_in(chunks, "parts")]}


def _runs_in(chunks: Sequence[dict[str, Json]], key: str) -> list[list[dict[str, Json]]]:
    """Group the parts of some chunks. Appended text goes on from the text before it."""
    runs = [[part] for _, part in objects_at(chunks[0], key)]
    for part in (part for chunk in chunks[1:] for _, part in objects_at(chunk, key)):
        if runs and all(isinstance(one.get("text"), str) for one in (runs[-1][0], part)):
            runs[-1].append(part)
        else:
            runs.append([part])
    return runs


def _part_of(run: Sequence[dict[str, Json]]) -> dict[str, Json]:
    return {**run[0], "text": "".join(part["text"] for part in run)} if run[1:] else run[0]


def _holders_in(update: Json) -> Iterator[tuple[str | None, dict[str, Json]]]:
    """Yield each artifact in an update with its id, and the peer's message with None."""
    kind, at = _kind_and_location(update)
    body = value_at(update, at)
    artifacts = [value_at(body, ("artifact",)), *(one for _, one in objects_at(body, "artifacts"))]
    yield from ((text_at(one, "artifactId"), one) for one in artifacts if isinstance(one, dict))
    message = body if kind == "message" else value_at(body, ("status", "message"))
    if isinstance(message, dict):
        yield None, message


def edit_stream(updates: Sequence[Json], true: Json, changed: Json) -> None:
    """Change the updates that make the result `true`, so that they make `changed`.

    A stream may give an artifact several times, as in chunks and then in the finished task. Each
    copy of a changed part is changed.
    """
    old, new = dict(_holders_in(true)), dict(_holders_in(changed))
    copies: dict[str | None, list[list[dict[str, Json]]]] = {name: [] for name in old}
    for update in updates:
        appends = value_at(update, (*_kind_and_location(update)[1], "append"))
        for name, holder in _holders_in(update):
            if appends is not ABSENT and appends and copies.get(name):
                copies[name][-1].append(holder)
            elif name in copies:
                copies[name].append([holder])
    for name, key in ((name, key) for name in old for key in ("parts", "content")):
        was, now = ([p for _, p in objects_at(one.get(name), key)] for one in (old, new))
        kept = paired(was, now, lambda part: bool(part.keys() & {"text", "data"})).kept
        edits = [(part, now[kept[n]] if n in kept else None) for n, part in enumerate(was)]
        for chunks in copies[name]:
            _edit_parts(chunks, key, edits)


def _edit_parts(
    chunks: Sequence[dict[str, Json]], key: str, edits: Sequence[tuple[Json, Json]]
) -> None:
    """Make edits in one copy of a list of parts. Each is a true part, and its new form or None."""
    gone: set[int] = set()
    for run, (true, changed) in zip(_runs_in(chunks, key), edits, strict=False):
        part = _part_of(run)
        if true is changed or not all(is_same(part.get(k), true.get(k)) for k in ("text", "data")):
            continue
        if changed is None:
            gone |= set(map(id, run))
        elif run[1:]:
            respell([(piece, "text") for piece in run], changed["text"])
        else:
            carry(true, changed, run[0])
    for chunk in chunks:
        remove_from(chunk, key, gone)


def as_stream(result: Json, encoding: Encoding) -> Iterator[Json]:
    kind, at = _kind_and_location(result)
    if kind == "message" or _state_of(result) not in _NOT_WORKING:
        yield result
        return
    task = value_at(result, at)
    begun = {key: value for key, value in task.items() if key != "artifacts"}
    yield _wrapped("task", {**begun, "status": {"state": _state("working", encoding)}}, encoding)
    ids = {"taskId": task.get("id"), "contextId": task.get("contextId")}
    for _, artifact in objects_at(task, "artifacts"):
        yield _wrapped("artifactUpdate", {**ids, "artifact": artifact, "lastChunk": True}, encoding)
    final = {} if encoding is Encoding.NEW else {"final": True}
    yield _wrapped("statusUpdate", {**ids, "status": task["status"], **final}, encoding)

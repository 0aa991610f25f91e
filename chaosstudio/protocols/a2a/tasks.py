"""A2A's tasks, messages and their parts, in each of three spellings."""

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

_FAILED = ("failed", "rejected", "canceled", "cancelled")
_OVER = (*_FAILED, "completed")
_AT_REST = (*_OVER, "input_required", "auth_required")
_KINDS = {
    "task": "task",
    "message": "message",
    "statusUpdate": "status-update",
    "artifactUpdate": "artifact-update",
}


class Spelling(Enum):
    NEW = auto()
    OLD_RPC = auto()
    """An object names its own `kind`, where the others wrap it in a key."""
    OLD_REST = auto()
    """A message has `content` for `parts`, and data is nested once more."""


def _opened(result: Json) -> tuple[str, Location]:
    """What a result is, and where in it that stands."""
    for key, kind in _KINDS.items():
        if text_at(result, "kind") == kind:
            return key, ()
        if isinstance(value_at(result, (key,)), dict):
            return key, (key,)
    return "task", ()


def _wrapped(key: str, body: dict[str, Json], spelling: Spelling) -> Json:
    return {**body, "kind": _KINDS[key]} if spelling is Spelling.OLD_RPC else {key: body}


def _state_of(result: Json) -> str:
    state = text_at(result, *_opened(result)[1], "status", "state")
    return state.lower().removeprefix("task_state_").replace("-", "_")


def _state(name: str, spelling: Spelling) -> str:
    name = "cancelled" if name == "canceled" and spelling is Spelling.OLD_REST else name
    return name if spelling is Spelling.OLD_RPC else f"TASK_STATE_{name.upper()}"


def has_failed(result: Json) -> bool:
    return _state_of(result) in _FAILED


def is_last(update: Json) -> bool:
    """A stream that takes a task up again may open with that task, still waiting for input."""
    kind, at = _opened(update)
    if kind == "message" or value_at(update, (*at, "final")) is True:
        return True
    return _state_of(update) in (_OVER if kind == "task" else _AT_REST)


def _parts_in(root: Json, at: Location) -> list[Location]:
    """The text and data parts of the message or artifact there."""
    return [
        (*at, key, index)
        for key in ("parts", "content")
        for index, part in objects_at(root, *at, key)
        if part.keys() & {"text", "data"}
    ]


def _output_of(result: Json) -> list[Location]:
    kind, at = _opened(result)
    if kind == "message":
        return _parts_in(result, at)
    artifacts = [(*at, "artifacts", index) for index, _ in objects_at(result, *at, "artifacts")]
    parts = [part for artifact in artifacts for part in _parts_in(result, artifact)]
    return parts or _parts_in(result, (*at, "status", "message"))


def _value_place(root: Json, part: Location) -> Location:
    found = value_at(root, part)
    if "text" in found:
        return (*part, "text")
    is_nested = "kind" not in found and type(found["data"]) is dict and [*found["data"]] == ["data"]
    return (*part, "data", "data") if is_nested else (*part, "data")


def texts_in(result: Json) -> Iterator[str]:
    return (as_text(value_at(result, _value_place(result, part))) for part in _output_of(result))


def with_texts(result: Json, texts: Sequence[str], spelling: Spelling) -> Json:
    """Data that has lost its shape becomes text. Parts with no text left for them go."""
    shapes = (dict, list) if spelling is Spelling.NEW else (dict,)
    for position, part in reversed(list(enumerate(_output_of(result)))):
        place, text = _value_place(result, part), "".join(texts[position : position + 1])
        if position >= len(texts):
            result = with_value(result, part, ABSENT)
        elif text == as_text(value_at(result, place)):
            continue
        elif place[-1] == "data" and isinstance(data := json_or_absent(text), shapes):
            result = with_value(result, place, data)
        elif place[-1] == "text":
            result = with_value(result, place, text)
        else:
            result = with_value(result, part, _text_part(text, spelling))
    return result


def _text_part(text: str, spelling: Spelling) -> Json:
    return {"kind": "text", "text": text} if spelling is Spelling.OLD_RPC else {"text": text}


def _argument_places(message: Json) -> dict[str, Location]:
    places: dict[str, Location] = {}
    for number, part in enumerate(_parts_in(message, ()), start=1):
        place = _value_place(message, part)
        value = value_at(message, place)
        found = (
            {key: (*place, key) for key in value}
            if type(value) is dict
            else {str(place[-1]): place}
        )
        places |= {f"{name}_{number}" if name in places else name: at for name, at in found.items()}
    return places


def arguments_in(message: Json) -> dict[str, Json]:
    """Its `text`, and the fields of its data. Its own id is new each time, and is left out."""
    return {name: value_at(message, at) for name, at in _argument_places(message).items()}


def with_arguments(message: Json, arguments: dict[str, Json]) -> Json:
    for name, at in _argument_places(message).items():
        message = with_value(message, at, arguments[name])
    return message


def new_task(
    task_id: str, context: Json, state: str, texts: Sequence[str], spelling: Spelling
) -> dict[str, Json]:
    task: dict[str, Json] = {"kind": "task"} if spelling is Spelling.OLD_RPC else {}
    task |= {"id": task_id, "contextId": context if isinstance(context, str) else task_id}
    task["status"] = {"state": _state(state, spelling)}
    parts = [_text_part(text, spelling) for text in texts]
    if state == "failed":
        said = {
            "messageId": task_id,
            "content" if spelling is Spelling.OLD_REST else "parts": parts,
        }
        is_old = spelling is Spelling.OLD_RPC
        role = {"kind": "message", "role": "agent"} if is_old else {"role": "ROLE_AGENT"}
        task["status"]["message"] = {**said, **role}
    elif parts:
        task["artifacts"] = [{"artifactId": task_id, "parts": parts}]
    return task


def folded(updates: Sequence[Json], spelling: Spelling) -> Json:
    """The task as the updates leave it. ABSENT if they stop while it is being worked on."""
    task: dict[str, Json] = {}
    artifacts: dict[str, dict[str, Json]] = {}
    for update in updates:
        kind, at = _opened(update)
        match kind, value_at(update, at):
            case "message", _:
                return update
            case "task", dict(snapshot):
                task = dict(snapshot)
                listed = objects_at(snapshot, "artifacts")
                artifacts = {text_at(one, "artifactId"): one for _, one in listed}
            case "statusUpdate", {"status": status} as body:
                ids = {"id": body.get("taskId"), "contextId": body.get("contextId")}
                task = {**ids, **task, "status": status}
            case "artifactUpdate", {"artifact": dict(artifact)} as body:
                name = text_at(artifact, "artifactId")
                earlier = artifacts.get(name) if body.get("append") else None
                artifacts[name] = _appended(earlier, artifact) if earlier else artifact
    task |= {"artifacts": list(artifacts.values())} if artifacts else {}
    whole = _wrapped("task", task, spelling)
    is_over = _state_of(whole) in _AT_REST or any(map(is_last, updates))
    return whole if task and is_over else ABSENT


def _appended(artifact: dict[str, Json], more: dict[str, Json]) -> dict[str, Json]:
    """Text that came in pieces is one part."""
    parts = [part for _, part in objects_at(artifact, "parts")]
    for _, part in objects_at(more, "parts"):
        if parts and text_at(parts[-1], "text") and text_at(part, "text"):
            parts[-1] = {**parts[-1], "text": parts[-1]["text"] + part["text"]}
        else:
            parts.append(part)
    return {**artifact, "parts": parts}


def unfolded(result: Json, spelling: Spelling) -> Iterator[Json]:
    kind, at = _opened(result)
    if kind == "message" or _state_of(result) not in _AT_REST:
        yield result
        return
    task = value_at(result, at)
    begun = {key: value for key, value in task.items() if key != "artifacts"}
    yield _wrapped("task", {**begun, "status": {"state": _state("working", spelling)}}, spelling)
    ids = {"taskId": task.get("id"), "contextId": task.get("contextId")}
    for _, artifact in objects_at(task, "artifacts"):
        yield _wrapped("artifactUpdate", {**ids, "artifact": artifact, "lastChunk": True}, spelling)
    final = {} if spelling is Spelling.NEW else {"final": True}
    yield _wrapped("statusUpdate", {**ids, "status": task["status"], **final}, spelling)

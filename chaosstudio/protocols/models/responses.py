"""OpenAI's Responses API."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    Location,
    json_or_absent,
    objects_at,
    text_at,
    value_at,
    with_value,
)
from chaosstudio.domain.reply import Part, Turn
from chaosstudio.protocols.models import chat
from chaosstudio.protocols.models.dialect import Place, split_text, text_location
from chaosstudio.protocols.models.tool_use import ResponsesToolUse
from chaosstudio.protocols.sse import event_bytes
from chaosstudio.protocols.stream_edits import StreamEvent, carry, paired, respell

PATH, TRACE_FORMAT, TOOL_USE = "/responses", "openai_responses", ResponsesToolUse()
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_SOURCES_OF_INPUT = {"input", "prompt", "conversation", "previous_response_id"}
_CALLS = {
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
"""For each type of call, the field with its arguments, and how that field's events are named."""

Event = tuple[str, dict[str, Json]]


def is_request(body: Json) -> bool:
    return isinstance(body, dict) and bool(body.keys() & _SOURCES_OF_INPUT)


def is_reply(message: Json) -> bool:
    return isinstance(value_at(message, ("output",)), list)


def has_failed(message: Json) -> bool:
    return text_at(message, "status") == "failed"


def turns_in(body: Json) -> Iterator[Turn]:
    if text_at(body, "instructions"):
        yield Turn("system", ("instructions",))
    if text_at(body, "input"):
        yield Turn("user", ("input",), ("input",))
    for index, item in objects_at(body, "input"):
        at, is_a_result = ("input", index), text_at(item, "type").endswith("_output")
        role = "tool" if is_a_result else chat.ROLES.get(text_at(item, "role"), "assistant")
        yield Turn(role, at, text_location(item, at))


def trace_items(message: Json) -> list[Json]:
    return [item for _, item in objects_at(message, "output")]


def _locations(message: Json) -> dict[Part, list[Location]]:
    texts: list[Location] = []
    calls: list[Location] = []
    for index, item in objects_at(message, "output"):
        if (kind := text_at(item, "type")) in _CALLS:
            calls.append(("output", index, _CALLS[kind][0]))
        elif kind == "message" and (at := text_location(item, ("output", index))):
            texts.append(at)
    return {Part.CONTENT: texts[:1], Part.TOOL_CALL: calls}


def texts_in(message: Json) -> dict[Part, list[str]]:
    found = _locations(message)
    return {part: [text_at(message, *at) for at in found[part]] for part in found}


def with_text(message: Json, place: Place, text: str) -> Json:
    return with_value(message, _locations(message)[place.part][place.position], text)


def empty_reply(model: str, name: str, created: int) -> Json:
    head = {"id": f"resp_{name}", "object": "response", "created_at": created}
    tools: Json = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return {**head, "model": model, **tools, "usage": None}


def with_only_text(message: Json, text: str) -> Json:
    output = [_emptied(item) for _, item in objects_at(message, "output") if not _is_a_call(item)]
    if text or not any(item.get("type") == "message" for item in output):
        said = {"id": f"msg_{text_at(message, 'id').removeprefix('resp_')}", "type": "message"}
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({**said, "role": "assistant", "status": "completed", "content": content})
    ending = {"status": "completed", "incomplete_details": None}
    return {
        **message,
        "output": output,
        **({} if text_at(message, "status") == "completed" else ending),
    }


def _is_a_call(item: Json) -> bool:
    """Whether an item asks the agent to run something."""
    return bool(TOOL_USE.calls_in(item))


def _emptied(item: dict[str, Json]) -> dict[str, Json]:
    if item.get("type") != "message":
        return item
    if not isinstance(blocks := item.get("content"), list):
        return {**item, "content": ""}
    return {**item, "content": [{**b, "text": ""} if text_at(b, "text") else b for b in blocks]}


def filtered(message: Json) -> Json:
    items = [item for _, item in objects_at(message, "output") if not _is_a_call(item)]
    return _incomplete(message, [i for i in items if i.get("type") != "message"], "content_filter")


def out_of_tokens(message: Json, place: Place, text: str, *, streamed: bool) -> Json:
    at = _locations(message)[place.part][place.position]
    *earlier, last = with_value(message, at, text)["output"][: int(at[1]) + 1]
    return _incomplete(message, [*earlier, {**last, "status": "incomplete"}], "max_output_tokens")


def _incomplete(message: Json, output: Json, reason: str) -> Json:
    ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return {**message, "output": output, **ending}


def error(status: int, text: str) -> Json:
    return chat.error(status, text)


def error_event(error: Json) -> bytes:
    """Give the error both at the top, as the API declares, and in `error`, as the SDK reads."""
    return event_bytes({**error["error"], **error, "type": "error", "sequence_number": 0}, "error")


def ends_stream(data: bytes) -> bool:
    return text_at(json_or_absent(data), "type") in (*_LAST_EVENTS, "error")


def join_stream(events: Sequence[dict[str, Json]], *, has_ended: bool) -> Json:
    last = next((event for event in events if event.get("type") in _LAST_EVENTS), None)
    if not isinstance(whole := value_at(last, ("response",)), dict):
        return ABSENT
    # Some servers do not repeat the items in their last event.
    done = [e.get("item") for e in events if e.get("type") == "response.output_item.done"]
    return {**whole, "output": whole.get("output") or done}


def edit_stream(events: Sequence[StreamEvent], true: Json, changed: Json) -> None:
    old, new = true["output"], changed["output"]
    kept, added = paired(old, new, lambda item: (text_at(item, "type"), text_at(item, "id")))
    gone = [position for position in range(len(old)) if position not in kept]
    for position, own in _by_item(events, old).items():
        for event in own:
            event.is_dropped = position not in kept
            if type(event.data.get("output_index")) is int:
                event.data["output_index"] -= bisect_left(gone, position)
        if position in kept and old[position] is not new[kept[position]]:
            _edit_item([event.data for event in own], old[position], new[kept[position]])
    last = next(event for event in events if event.data.get("type") in _LAST_EVENTS)
    for name, fields in (one for position in added for one in _events_of(position, new[position])):
        last.added_before.append({"type": f"response.{name}", **fields})
        if type(number := last.data.get("sequence_number")) is int:
            last.added_before[-1]["sequence_number"] = number
            last.data["sequence_number"] = number + 1
    repeats_items = bool(last.data["response"].get("output"))
    carry(true, changed if repeats_items else {**changed, "output": old}, last.data["response"])
    if changed.get("status") != true.get("status"):
        last.data["type"] = f"response.{changed['status']}"


def _by_item(events: Sequence[StreamEvent], items: Sequence[Json]) -> dict[int, list[StreamEvent]]:
    """Group events by the position of their item. Some servers give each event another id."""
    ids = [text_at(item, "id") for item in items]
    counts = Counter(ids)
    positions = {name: n for n, name in enumerate(ids) if name and counts[name] == 1}
    by_item = defaultdict(list)
    for event in events:
        name = text_at(event.data, "item_id") or text_at(event.data, "item", "id")
        position = positions.get(name, event.data.get("output_index"))
        if type(position) is int and 0 <= position < len(items):
            by_item[position].append(event)
    return by_item


def _edit_item(events: Sequence[dict[str, Json]], true: Json, changed: Json) -> None:
    if call := _CALLS.get(text_at(true, "type")):
        _edit_text(events, call[1], call[0], true, changed)
    by_block = defaultdict(list)
    for event in events:
        by_block[ascii(event.get("content_index", 0))].append(event)
    for index, block in objects_at(changed, "content"):
        if block != (was := value_at(true, ("content", index))):
            own = by_block[ascii(index)]
            _edit_text(own, "output_text", "text", was, block)
            for event in own:
                if text_at(event, "part", "text") == text_at(was, "text"):
                    carry(was, block, event.get("part"))
    for event in events:
        if event.get("type") == "response.output_item.done":
            carry(true, changed, event.get("item"))
        elif isinstance(begun := event.get("item"), dict):  # Some servers begin with all of it.
            whole = [k for k in ("arguments", "input", "content") if begun.get(k)]
            begun |= {k: changed[k] for k in whole if begun[k] == true.get(k)}


def _edit_text(
    events: Sequence[dict[str, Json]], name: str, field: str, true: Json, changed: Json
) -> None:
    was, text = text_at(true, field), text_at(changed, field)
    deltas = [event for event in events if event.get("type") == f"response.{name}.delta"]
    slots = [(event, "delta") for event in deltas if isinstance(event.get("delta"), str)]
    here = "".join(event[key] for event, key in slots)
    # A stream that was resumed lacks the pieces that the client already has.
    respell(slots, text[len(was) - len(here) :] if was.endswith(here) else text)
    for event in events:
        if event.get("type") == f"response.{name}.done":
            event[field] = text


def as_stream(message: Json) -> Iterator[bytes]:
    begun: Json = {**message, "status": "in_progress", "output": []}
    begun |= {"usage": None, "incomplete_details": None}
    ending = "incomplete" if message.get("status") == "incomplete" else "completed"
    events: list[Event] = [("created", {"response": begun})]
    for place, item in objects_at(message, "output"):
        events += _events_of(place, item)
    events.append((ending, {"response": message}))
    for number, (name, fields) in enumerate(events):
        kind = f"response.{name}"
        yield event_bytes({"type": kind, "sequence_number": number, **fields}, kind)


def _events_of(index: int, item: dict[str, Json]) -> Iterator[Event]:
    place = {"output_index": index, "item_id": item.get("id")}
    call = _CALLS.get(text_at(item, "type"))
    empty: Json = (
        {"content": []} if item.get("type") == "message" else {call[0]: ""} if call else {}
    )
    yield "output_item.added", {"output_index": index, "item": {**item, **empty}}
    if call:
        field, name = call
        for piece in split_text(arguments := text_at(item, field)):
            yield f"{name}.delta", {**place, "delta": piece}
        yield f"{name}.done", {**place, field: arguments, "name": item.get("name")}
    for position, block in objects_at(item, "content") if item.get("type") == "message" else ():
        yield from _events_of_block({**place, "content_index": position}, block)
    yield "output_item.done", {"output_index": index, "item": item}


def _events_of_block(place: dict[str, Json], block: dict[str, Json]) -> Iterator[Event]:
    is_text = block.get("type") == "output_text"
    yield "content_part.added", {**place, "part": {**block, "text": ""} if is_text else block}
    if is_text:
        for piece in split_text(text := text_at(block, "text")):
            yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
        yield "output_text.done", {**place, "text": text, "logprobs": []}
    yield "content_part.done", {**place, "part": block}

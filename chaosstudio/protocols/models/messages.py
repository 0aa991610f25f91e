"""Anthropic's Messages API."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic_core import from_json

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    as_text,
    decoded,
    json_or_absent,
    objects_at,
    text_at,
    value_at,
    with_value,
)
from chaosstudio.domain.reply import Part, Turn
from chaosstudio.protocols.models.deltas import joined
from chaosstudio.protocols.models.dialect import Place, split_text, text_location
from chaosstudio.protocols.models.tool_use import MessagesToolUse
from chaosstudio.protocols.sse import event_bytes
from chaosstudio.protocols.stream_edits import StreamEvent, is_same, paired, respell

PATH, TRACE_FORMAT, TOOL_USE = "/messages", "anthropic", MessagesToolUse()
_FIELDS = {Part.CONTENT: ("text", "text"), Part.TOOL_CALL: ("tool_use", "input")}
"""The type of a part's block, and the field that holds it."""
_STOP = ("stop_reason", "stop_sequence", "stop_details")
_STREAMED_FIELDS = {"text": ("text",), "thinking": ("thinking", "signature")}
_DELTAS = {
    "text": "text_delta",
    "thinking": "thinking_delta",
    "signature": "signature_delta",
    "partial_json": "input_json_delta",
}
"""The type of the deltas that hold the pieces of each field."""
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def is_request(body: Json) -> bool:
    return isinstance(value_at(body, ("messages",)), list)


def is_reply(message: Json) -> bool:
    return isinstance(value_at(message, ("content",)), list)


def has_failed(message: Json) -> bool:
    return False


def turns_in(body: Json) -> Iterator[Turn]:
    if body.get("system"):
        yield Turn("system", ("system",))
    for index, item in objects_at(body, "messages"):
        at, blocks = ("messages", index), objects_at(item, "content")
        if any(block.get("type") == "tool_result" for _, block in blocks):
            yield Turn("tool", at)
        else:
            role = item.get("role")
            yield Turn("assistant" if role == "assistant" else "user", at, text_location(item, at))


def trace_items(message: Json) -> list[Json]:
    return [{"role": "assistant", "content": message["content"]}]


def _blocks_of(message: Json, part: Part) -> list[int]:
    """Return the index of the first block that has text, or of each tool call."""
    found = [n for n, one in objects_at(message, "content") if one.get("type") == _FIELDS[part][0]]
    if part is Part.TOOL_CALL:
        return found
    return [index for index in found if text_at(message, "content", index, "text")][:1]


def texts_in(message: Json) -> dict[Part, list[str]]:
    return {
        part: [as_text(message["content"][n].get(field, {})) for n in _blocks_of(message, part)]
        for part, (_, field) in _FIELDS.items()
    }


def with_text(message: Json, place: Place, text: str) -> Json:
    index = _blocks_of(message, place.part)[place.position]
    value = text if place.part is Part.CONTENT else decoded(text or "{}")
    return with_value(message, ("content", index, _FIELDS[place.part][1]), value)


def empty_reply(model: str, name: str, created: int) -> Json:
    head = {"id": f"msg_{name}", "type": "message", "role": "assistant", "model": model}
    return {**head, "usage": {"input_tokens": 0, "output_tokens": 0}}


def with_only_text(message: Json, text: str) -> Json:
    said = [{"type": "text", "text": text}] if text else []
    return _ended(message, [*_other_blocks(message), *said], "end_turn")


def filtered(message: Json) -> Json:
    return _ended(message, _other_blocks(message), "refusal")


def _other_blocks(message: Json) -> list[Json]:
    """Return the blocks that are neither text nor a tool call, such as thinking or a compaction."""
    blocks = objects_at(message, "content")
    return [block for _, block in blocks if block.get("type") not in ("text", "tool_use")]


def out_of_tokens(message: Json, place: Place, text: str, *, streamed: bool) -> Json:
    index = _blocks_of(message, place.part)[place.position]
    *earlier, last = with_text(message, place, text)["content"][: index + 1]
    if isinstance(last.get("input"), str) and not streamed:
        last = {**last, "input": _complete_fields(last["input"])}
    return _ended(message, [*earlier, last], "max_tokens")


def _complete_fields(cut: str) -> Json:
    """Parse what is complete of a cut object. Only a stream can hold half of one."""
    try:
        return from_json(cut, allow_partial=True)
    except (ValueError, TypeError):
        return {}


def _ended(message: Json, content: Json, reason: str) -> Json:
    return {**message, "content": content, "stop_reason": reason, "stop_sequence": None}


def error(status: int, text: str) -> Json:
    kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": text}, "request_id": None}


def error_event(error: Json) -> bytes:
    return event_bytes(error, "error")


def ends_stream(data: bytes) -> bool:
    return text_at(json_or_absent(data), "type") in ("message_stop", "error")


def join_stream(events: Sequence[dict[str, Json]], *, has_ended: bool) -> Json:
    message: dict[str, Json] = {}
    blocks: dict[int, dict[str, Json]] = {}
    deltas = defaultdict(list)
    for event in events:
        match event:
            case {"type": "message_start", "message": dict(begun)}:
                message, blocks = dict(begun), dict(objects_at(begun, "content"))
            case {"type": "content_block_start", "index": int(at), "content_block": dict(block)}:
                blocks[at] = block
            case {"type": "content_block_delta", "index": int(at), "delta": dict(delta)}:
                deltas[at].append(delta)
            case {"type": "message_delta", "delta": dict(delta)}:
                counts = [u for u in (message.get("usage"), event.get("usage")) if type(u) is dict]
                usage = {key: n for one in counts for key, n in one.items() if n is not None}
                message |= {**delta, "usage": usage}
            case {"type": "message_stop"}:
                return {**message, "content": [_whole(blocks[at], deltas[at]) for at in blocks]}
    return ABSENT


def _whole(block: dict[str, Json], deltas: Sequence[dict[str, Json]]) -> Json:
    whole = dict(block)
    for field in _DELTAS:
        if text := "".join(delta[field] for delta in deltas if _holds(delta, field)):
            is_input = field == "partial_json"
            whole |= {"input": decoded(text)} if is_input else {field: text_at(block, field) + text}
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        whole["citations"] = citations
    if (kind := text_at(block, "type")) not in _STREAMED_FIELDS:
        own = [delta for delta in deltas if delta.get("type") == f"{kind}_delta"]
        # Each delta of a compaction holds all of it.
        whole |= joined(own[-1:] if kind == "compaction" else own) | {"type": kind} if own else {}
    return whole


def _holds(delta: dict[str, Json], field: str) -> bool:
    return type(delta.get(field)) is str and delta.get("type", _DELTAS[field]) == _DELTAS[field]


def edit_stream(events: Sequence[StreamEvent], true: Json, changed: Json) -> None:
    old, new = true["content"], changed["content"]
    kept, added = paired(old, new, lambda block: ascii((block.get("type"), block.get("id"))))
    begun, blocks, endings = _sorted_out(events)
    # A server may send its first blocks whole, with the start of the message.
    if count := len(objects_at(begun, "content")):
        begun["content"] = [new[kept[n]] for n in range(count) if n in kept]
    for position, own in enumerate(blocks):
        for event in own:
            event.is_dropped = position not in kept
            if kept.get(position, position) != position:
                event.data["index"] = kept[position]
        if position in kept and not is_same(old[position], new[kept[position]]):
            _edit_block(own, new[kept[position]])
    for position in added:
        more = [{"type": name, **fields} for name, fields in _events_of(position, new[position])]
        endings[0].added_before += more
    ending = {key: changed[key] for key in _STOP if changed.get(key) != true.get(key)}
    (endings[-2].data["delta"] if endings[1:] else begun).update(ending)


def _sorted_out(
    events: Sequence[StreamEvent],
) -> tuple[dict[str, Json], list[list[StreamEvent]], list[StreamEvent]]:
    """Return the message as it began, each block's events, and its deltas with its stop."""
    begun: dict[str, Json] = {}
    indices: dict[int, None] = {}
    by_index, endings = defaultdict(list), []
    for event in events:
        match event.data:
            case {"type": "message_start", "message": dict(message)}:
                begun, indices = message, dict.fromkeys(dict(objects_at(message, "content")))
            case {"type": "message_delta", "delta": dict()}:
                endings.append(event)
            case {"type": "message_stop"}:
                endings.append(event)
                break
            case {"type": "content_block_start", "index": int(at), "content_block": dict()}:
                indices[at] = None
                by_index[at].append(event)
            case {"type": str(kind), "index": int(at)} if kind.startswith("content_block_"):
                by_index[at].append(event)
    return begun, [by_index[index] for index in indices], endings


def _edit_block(events: Sequence[StreamEvent], block: dict[str, Json]) -> None:
    """Write a block's changed text or input into its deltas, or its start if it has none."""
    is_text = block.get("type") == "text"
    key, field = ("text", "text") if is_text else ("input", "partial_json")
    starts = [one for e in events if type(one := e.data.get("content_block")) is dict]
    deltas = [one for e in events if type(one := e.data.get("delta")) is dict]
    slots = [(delta, field) for delta in deltas if _holds(delta, field)]
    if is_text:
        slots[:0] = [(start, key) for start in starts if text_at(start, key)]
    if slots:
        respell(slots, as_text(block[key]))
    elif is_text or isinstance(block[key], dict):
        for start in starts:
            start[key] = block[key]
    elif events:
        delta = {"type": _DELTAS[field], field: as_text(block[key])}
        more = {"type": "content_block_delta", "index": events[-1].data["index"], "delta": delta}
        events[-1].added_before.append(more)


def as_stream(message: Json) -> Iterator[bytes]:
    events = [("message_start", {"message": {**message, "content": [], **dict.fromkeys(_STOP)}})]
    for index, block in objects_at(message, "content"):
        events += _events_of(index, block)
    ending = {"delta": {key: message.get(key) for key in _STOP}, "usage": message.get("usage")}
    events += [("message_delta", ending), ("message_stop", {})]
    return (event_bytes({"type": name, **fields}, name) for name, fields in events)


def _events_of(index: int, block: dict[str, Json]) -> Iterator[tuple[str, dict[str, Json]]]:
    begun, deltas = block, []
    if fields := _STREAMED_FIELDS.get(text_at(block, "type")):
        begun = {**block, **dict.fromkeys(fields, "")}
        deltas = [
            {"type": f"{field}_delta", field: piece}
            for field in fields
            for text in [text_at(block, field)]
            for piece in ([text] if field == "signature" else split_text(text))
        ]
    elif "input" in block:
        begun, pieces = {**block, "input": {}}, split_text(as_text(block["input"]))
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    yield "content_block_start", {"index": index, "content_block": begun}
    yield from (("content_block_delta", {"index": index, "delta": delta}) for delta in deltas)
    yield "content_block_stop", {"index": index}

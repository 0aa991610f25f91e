"""OpenAI's chat completions. Of several choices, faults touch the first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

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
from chaosstudio.protocols.models.deltas import joined
from chaosstudio.protocols.models.dialect import Place, split_text, text_location
from chaosstudio.protocols.models.tool_use import ChatToolUse
from chaosstudio.protocols.sse import event_bytes
from chaosstudio.protocols.stream_edits import Slot, StreamEvent, paired, remove_from, respell

PATH, TRACE_FORMAT, TOOL_USE = "/chat/completions", "openai_chat", ChatToolUse()
ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_MESSAGE = ("choices", 0, "message")
_STREAMED_TEXTS = ("reasoning", "reasoning_content", "content", "refusal")
_ERRORS = {
    401: ("invalid_request_error", "invalid_api_key"),
    403: ("permission_error", None),
    429: ("requests", "rate_limit_exceeded"),
}


def is_request(body: Json) -> bool:
    return isinstance(value_at(body, ("messages",)), list)


def is_reply(message: Json) -> bool:
    return isinstance(value_at(message, _MESSAGE), dict)


def has_failed(message: Json) -> bool:
    return text_at(message, "choices", 0, "finish_reason") == "error"


def turns_in(body: Json) -> Iterator[Turn]:
    for index, item in objects_at(body, "messages"):
        at = ("messages", index)
        yield Turn(ROLES.get(text_at(item, "role"), "tool"), at, text_location(item, at))


def trace_items(message: Json) -> list[Json]:
    return [value_at(message, _MESSAGE)]


def _locations(message: Json) -> dict[Part, list[Location]]:
    content = (*_MESSAGE, "content")
    blocks = [(*content, n, "text") for n, one in objects_at(message, *content) if _is_text(one)]
    calls = [
        (*_MESSAGE, "tool_calls", n, *_arguments_at(call))
        for n, call in objects_at(message, *_MESSAGE, "tool_calls")
    ]
    return {
        Part.CONTENT: [at for at in (content, *blocks) if text_at(message, *at)][:1],
        Part.TOOL_CALL: [at for at in calls if isinstance(value_at(message, at), str)],
    }


def _is_text(block: Json) -> bool:
    return text_at(block, "type") == "text" and isinstance(block.get("text"), str)


def _arguments_at(call: Json) -> tuple[str, str]:
    return ("custom", "input") if call.get("custom") else ("function", "arguments")


def texts_in(message: Json) -> dict[Part, list[str]]:
    found = _locations(message)
    return {part: [text_at(message, *at) for at in found[part]] for part in found}


def with_text(message: Json, place: Place, text: str) -> Json:
    return with_value(message, _locations(message)[place.part][place.position], text)


def empty_reply(model: str, name: str, created: int) -> Json:
    head = {"id": f"chatcmpl-{name}", "object": "chat.completion", "created": created}
    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    return {**head, "model": model, "choices": [{"index": 0}], "usage": usage}


def with_only_text(message: Json, text: str) -> Json:
    gives_a_reason = value_at(message, ("choices", 0, "finish_reason")) is not None
    return _ended(message, _saying(message, text), "stop" if gives_a_reason else None)


def filtered(message: Json) -> Json:
    return _ended(message, _saying(message, None), "content_filter")


def _saying(message: Json, text: str | None) -> Json:
    """Return the reply's turn with this for all its text, and with no tool call."""
    turn = dict(message["choices"][0].get("message") or {"role": "assistant", "refusal": None})
    turn.pop("tool_calls", None)
    content: Json = text
    if isinstance(blocks := turn.get("content"), list):
        content = [{**block, "text": ""} if _is_text(block) else block for block in blocks]
        content += [{"type": "text", "text": text}] if text else []
    return turn | {"content": content} | ({"refusal": None} if turn.get("refusal") else {})


def out_of_tokens(message: Json, place: Place, text: str, *, streamed: bool) -> Json:
    at = _locations(message)[place.part][place.position]
    turn = dict(value_at(with_value(message, at, text), _MESSAGE))
    if place.part is Part.TOOL_CALL:
        turn["tool_calls"] = turn["tool_calls"][: int(at[len(_MESSAGE) + 1]) + 1]
    else:
        turn.pop("tool_calls", None)
    return _ended(message, turn, "length")


def _ended(message: Json, turn: Json, reason: str | None) -> Json:
    choice = {**message["choices"][0], "message": turn, "finish_reason": reason}
    return with_value(message, ("choices", 0), choice)


def error(status: int, text: str) -> Json:
    usual = ("server_error" if status >= 500 else "invalid_request_error", None)
    kind, code = _ERRORS.get(status, usual)
    return {"error": {"message": text, "type": kind, "param": None, "code": code}}


def error_event(error: Json) -> bytes:
    return event_bytes(error)


def ends_stream(data: bytes) -> bool:
    if b'"error"' in data:
        return isinstance(value_at(json_or_absent(data), ("error",)), dict)
    return data.strip() == b"[DONE]"


def join_stream(events: Sequence[dict[str, Json]], *, has_ended: bool) -> Json:
    """Some servers give no `finish_reason`, and some no `[DONE]`. Either one ends a reply."""
    whole: dict[str, Json] = {}
    by_choice = defaultdict(list)
    for event in events:
        for key, value in event.items():
            if value or key not in whole:
                whole[key] = value
        for choice in given if isinstance(given := event.get("choices"), list) else ():
            if isinstance(choice, dict):
                by_choice[_index_of(choice)].append(choice)
    choices = [_choice_of(index, by_choice[index]) for index in sorted(by_choice)]
    if not choices or not (has_ended or choices[0]["finish_reason"]):
        return ABSENT
    return {**whole, "object": "chat.completion", "choices": choices}


def _index_of(item: dict[str, Json]) -> int:
    return index if isinstance(index := item.get("index"), int) else 0


def _choice_of(index: int, pieces: Sequence[dict[str, Json]]) -> Json:
    deltas = _deltas_in(pieces)
    said = joined(deltas)
    message: dict[str, Json] = {"role": "assistant"}
    message |= {key: said.pop(key, None) or None for key in ("content", "refusal")}
    has_calls = said.pop("tool_calls", None)
    message |= {key: value for key, value in said.items() if value and key != "role"}
    if has_calls and (by_call := _by_call(pieces)):
        message["tool_calls"] = [_call_of(calls) for calls in by_call.values()]
    reasons = [reason for piece in pieces if (reason := piece.get("finish_reason"))]
    reason = "error" if "error" in reasons else next(iter(reasons), None)
    return {"index": index, "message": message, "finish_reason": reason}


def _deltas_in(pieces: Sequence[dict[str, Json]]) -> list[dict[str, Json]]:
    return [delta for piece in pieces if type(delta := piece.get("delta")) is dict]


def _call_of(deltas: Sequence[dict[str, Json]]) -> Json:
    call = {key: value for key, value in joined(deltas).items() if key != "index"}
    kind, key = _arguments_at(call)
    given = call[kind] if isinstance(call.get(kind), dict) else {}
    named = {**given, "name": text_at(given, "name"), key: text_at(given, key)}
    return {**call, "id": text_at(call, "id"), "type": kind, kind: named}


def _by_call(pieces: Sequence[dict[str, Json]]) -> dict[tuple[int, str], list[dict[str, Json]]]:
    """Group the deltas by tool call. Some servers use one index, so a new id begins one too."""
    by_call, ids = defaultdict(list), dict[int, str]()
    for piece in pieces:
        for _, call in objects_at(piece, "delta", "tool_calls"):
            index = _index_of(call)
            is_new = index not in ids or (text_at(call, "id") and text_at(call, "function", "name"))
            ids[index] = text_at(call, "id") if is_new else ids[index]
            by_call[index, ids[index]].append(call)
    return by_call


def edit_stream(events: Sequence[StreamEvent], true: Json, changed: Json) -> None:
    was, now = true["choices"][0], changed["choices"][0]
    choices = (choice for event in events for _, choice in objects_at(event.data, "choices"))
    pieces = [choice for choice in choices if _index_of(choice) == was["index"]]
    for key in ("content", "refusal"):
        if was["message"].get(key) != now["message"].get(key):
            _edit_text(pieces, key, now["message"].get(key))
    _edit_calls(pieces, *(one["message"].get("tool_calls", []) for one in (was, now)))
    if was["finish_reason"] != now["finish_reason"]:
        for piece in [one for one in pieces if one.get("finish_reason")] or pieces[-1:]:
            piece["finish_reason"] = now["finish_reason"]


def _text_slots(holders: Sequence[dict[str, Json]], key: str) -> Iterator[Slot]:
    for holder in holders:
        if isinstance(holder.get(key), str):
            yield holder, key
        yield from ((block, "text") for _, block in objects_at(holder, key) if _is_text(block))


def _edit_text(pieces: Sequence[dict[str, Json]], key: str, value: Json) -> None:
    text = "".join(holder[name] for holder, name in _text_slots([{key: value}], key))
    if slots := list(_text_slots(_deltas_in(pieces), key)):
        respell(slots, text)
        for holder, name in slots:
            if value is None and name == key:
                holder[name] = None
    elif text or value == "":
        delta = pieces[-1]["delta"] = next(iter(_deltas_in(pieces[-1:])), {})
        blocks = delta.get(key)
        delta[key] = [*blocks, {"type": "text", "text": text}] if type(blocks) is list else text


def _edit_calls(pieces: Sequence[dict[str, Json]], true: Json, changed: Json) -> None:
    by_call = list(_by_call(pieces).values())
    kept = paired(true, changed, lambda call: call["id"]).kept
    for old, new in kept.items():
        kind, key = _arguments_at(true[old])
        if (text := changed[new][kind][key]) != true[old][kind][key]:
            holders = [one[kind] for one in by_call[old] if isinstance(one.get(kind), dict)]
            slots = [(holder, key) for holder in holders if isinstance(holder.get(key), str)]
            if not slots:
                by_call[old][0][kind] = {**next(iter(holders), {}), key: text}
            respell(slots, text)
    gone = {id(one) for old, deltas in enumerate(by_call) if old not in kept for one in deltas}
    for delta in _deltas_in(pieces):
        if remove_from(delta, "tool_calls", gone):
            del delta["tool_calls"]
    # A client takes an index for a position in its list of calls.
    left = [one for old in kept for one in by_call[old] if gone and "index" in one]
    indices = {index: n for n, index in enumerate(sorted({_index_of(one) for one in left}))}
    for one in left:
        one["index"] = indices[_index_of(one)]


def as_stream(message: Json) -> Iterator[bytes]:
    head = {key: value for key, value in message.items() if key not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    for index, choice in objects_at(message, "choices"):
        steps: list[Json] = [(delta, None) for delta in _deltas_of(choice.get("message"))]
        steps.append(({}, choice.get("finish_reason")))
        for delta, reason in steps:
            piece = {"index": index, "delta": delta, "finish_reason": reason}
            yield event_bytes({**head, "choices": [piece]})
    if message.get("usage"):
        yield event_bytes({**head, "choices": [], "usage": message["usage"]})
    yield b"data: [DONE]\n\n"


def _deltas_of(turn: Json) -> Iterator[Json]:
    said = turn if isinstance(turn, dict) else {}
    texts = {key: said[key] for key in _STREAMED_TEXTS if isinstance(said.get(key), str)}
    rest = {k: v for k, v in said.items() if v and k not in texts and k != "tool_calls"}
    yield {"role": "assistant", "content": "" if "content" in texts else None, **rest}
    for key, text in texts.items():
        yield from ({key: piece} for piece in split_text(text))
    for index, call in objects_at(turn, "tool_calls"):
        kind, key = _arguments_at(call)
        named = call[kind] if isinstance(call.get(kind), dict) else {}
        yield {"tool_calls": [{**call, "index": index, kind: {**named, key: ""}}]}
        for piece in split_text(text_at(named, key)):
            yield {"tool_calls": [{"index": index, kind: {key: piece}}]}

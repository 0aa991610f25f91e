"""Gemini's `generateContent`. Of several candidates, faults touch the first."""

from collections.abc import Iterator, Sequence

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    as_text,
    json_or_absent,
    objects_at,
    text_at,
    value_at,
    with_value,
)
from chaosstudio.domain.reply import Part, Turn
from chaosstudio.protocols.models.dialect import Place, split_text
from chaosstudio.protocols.models.gemini.tool_use import CONTENT, GeminiToolUse, member
from chaosstudio.protocols.sse import event_bytes
from chaosstudio.protocols.stream_edits import StreamEvent, carry, paired, remove_from, respell

PATH, TRACE_FORMAT, TOOL_USE = "generatecontent", "gemini", GeminiToolUse()
_PARTS = (*CONTENT, "parts")
_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def is_request(body: Json) -> bool:
    return isinstance(value_at(body, ("contents",)), list | dict)


def is_reply(message: Json) -> bool:
    is_blocked = text_at(message, "promptFeedback", "blockReason")
    return bool(is_blocked) or isinstance(value_at(message, ("candidates", 0)), dict)


def has_failed(message: Json) -> bool:
    return False


def turns_in(body: Json) -> Iterator[Turn]:
    yield from (
        Turn("system", (n,)) for n in ("systemInstruction", "system_instruction") if n in body
    )
    for index, item in objects_at(body, "contents"):
        at, parts = ("contents", index), objects_at(item, "parts")
        texts = [(*at, "parts", n, "text") for n, part in parts if text_at(part, "text")]
        if any(member(part, "functionResponse") for _, part in parts):
            yield Turn("tool", at)
        else:
            role = item.get("role")
            yield Turn("assistant" if role == "model" else "user", at, texts[-1] if texts else None)


def trace_items(message: Json) -> list[Json]:
    return TOOL_USE.items_of(message, None)


def _part_of(part: Json) -> Part | None:
    if isinstance(value_at(part, ("functionCall",)), dict):
        return Part.TOOL_CALL
    return Part.CONTENT if text_at(part, "text") and not part.get("thought") else None


def _indices(message: Json, part: Part) -> list[int]:
    """Return the index of the first part that has text, or of each tool call."""
    found = [index for index, one in objects_at(message, *_PARTS) if _part_of(one) is part]
    return found if part is Part.TOOL_CALL else found[:1]


def texts_in(message: Json) -> dict[Part, list[str]]:
    parts = value_at(message, _PARTS)
    calls = [parts[index]["functionCall"] for index in _indices(message, Part.TOOL_CALL)]
    return {
        Part.CONTENT: [parts[index]["text"] for index in _indices(message, Part.CONTENT)],
        Part.TOOL_CALL: [as_text(call.get("args", {})) for call in calls],
    }


def with_text(message: Json, place: Place, text: str) -> Json:
    at = (*_PARTS, _indices(message, place.part)[place.position])
    if place.part is Part.CONTENT:
        return with_value(message, (*at, "text"), text)
    if isinstance(arguments := json_or_absent(text or "{}"), dict):
        return with_value(message, (*at, "functionCall", "args"), arguments)
    # The API never sends broken arguments.
    others = value_at(with_value(message, at, ABSENT), _PARTS)
    return _ended(message, others, "MALFORMED_FUNCTION_CALL")


def empty_reply(model: str, name: str, created: int) -> Json:
    usage = {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}
    return {"usageMetadata": usage, "modelVersion": model, "responseId": name}


def with_only_text(message: Json, text: str) -> Json:
    kept = [part for _, part in objects_at(message, *_PARTS) if _part_of(part) != Part.TOOL_CALL]
    parts = [{**part, "text": ""} if _part_of(part) else part for part in kept]
    needs_a_text = text or not any(map(_part_of, kept))
    return _ended(message, [*parts, {"text": text}] if needs_a_text else parts, "STOP")


def filtered(message: Json) -> Json:
    others = [part for _, part in objects_at(message, *_PARTS) if not _part_of(part)]
    return _ended(message, others, "SAFETY")


def out_of_tokens(message: Json, place: Place, text: str, *, streamed: bool) -> Json:
    index = _indices(message, place.part)[place.position]
    cut = with_text(
        with_value(message, _PARTS, value_at(message, _PARTS)[: index + 1]), place, text
    )
    return _ended(message, [part for _, part in objects_at(cut, *_PARTS)], "MAX_TOKENS")


def _ended(message: Json, parts: list[Json], reason: str) -> Json:
    first, *others = [one for _, one in objects_at(message, "candidates")] or [{"index": 0}]
    candidate = {**first, "finishReason": reason}
    given = content if isinstance(content := first.get("content"), dict) else {"role": "model"}
    candidate["content"] = {**given, "parts": parts}
    if not parts:
        candidate = with_value(candidate, ("content", "parts"), ABSENT)
    return {**message, "candidates": [candidate, *others]}


def error(status: int, text: str) -> Json:
    name = _ERRORS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": text, "status": name}}


def error_event(error: Json) -> bytes:
    return event_bytes(error)


def ends_stream(data: bytes) -> bool:
    """Never, since the stream has no last event: more may follow one with a `finishReason`."""
    return False


def join_stream(events: Sequence[dict[str, Json]], *, has_ended: bool) -> Json:
    whole, pieces = _merged(events), _first_candidates(events)
    candidate = _merged(pieces)
    if not candidate.get("finishReason"):
        return whole if is_reply(whole) and not candidate else ABSENT
    parts = [
        {**_merged(run), "text": "".join(part["text"] for part in run)} if run[1:] else run[0]
        for run in _runs_in(pieces)
    ]
    return {**whole, "candidates": [{**candidate, "content": {"role": "model", "parts": parts}}]}


def _merged(objects: Sequence[dict[str, Json]]) -> dict[str, Json]:
    whole: dict[str, Json] = {}
    for one in objects:
        whole |= one
    return whole


def _first_candidates(events: Sequence[dict[str, Json]]) -> list[dict[str, Json]]:
    pieces = (piece for event in events for _, piece in objects_at(event, "candidates"))
    return [piece for piece in pieces if not piece.get("index")]


def _runs_in(pieces: Sequence[dict[str, Json]]) -> list[list[dict[str, Json]]]:
    """Group the streamed parts by the part of the reply that they make."""
    runs: list[list[dict[str, Json]]] = []
    for piece in pieces:
        for _, part in objects_at(piece, "content", "parts"):
            if runs and _continues(runs[-1][-1], part):
                runs[-1].append(part)
            else:
                runs.append([part])
    return runs


def _continues(before: dict[str, Json], part: dict[str, Json]) -> bool:
    """Whether two parts are pieces of one text. A signature ends its part."""
    are_texts = all(isinstance(one.get("text"), str) for one in (before, part))
    is_alike = bool(before.get("thought")) == bool(part.get("thought"))
    return are_texts and is_alike and "thoughtSignature" not in before


def edit_stream(events: Sequence[StreamEvent], true: Json, changed: Json) -> None:
    if not (pieces := _first_candidates([event.data for event in events])):
        carry(true, changed, events[-1].data)  # The prompt was blocked.
        return
    old, new = ([part for _, part in objects_at(one, *_PARTS)] for one in (true, changed))
    kept, added = paired(old, new, lambda part: ("text" in part, bool(part.get("thought"))))
    runs = _runs_in(pieces)
    for position, to in kept.items():
        if isinstance(old[position].get("text"), str) and isinstance(new[to].get("text"), str):
            respell([(part, "text") for part in runs[position]], new[to]["text"])
        else:
            carry(old[position], new[to], runs[position][-1])
    gone = {id(part) for position, run in enumerate(runs) if position not in kept for part in run}
    for piece in pieces:
        if remove_from(piece.get("content"), "parts", gone):
            del piece["content"]["parts"]
        if piece.get("finishReason"):
            piece["finishReason"] = changed["candidates"][0]["finishReason"]
    if added:
        content = given if isinstance(given := pieces[-1].get("content"), dict) else {}
        parts = [*(part for _, part in objects_at(content, "parts")), *(new[n] for n in added)]
        pieces[-1]["content"] = {"role": "model", **content, "parts": parts}


def as_stream(message: Json) -> Iterator[bytes]:
    parts = [part for _, part in objects_at(message, *_PARTS)]
    head = {key: message[key] for key in ("modelVersion", "responseId") if key in message}
    if parts and len(pieces := split_text(text_at(parts[0], "text"))) > 1:
        kind = {"thought": True} if parts[0].get("thought") else {}
        for piece in pieces[:-1]:
            content = {"role": "model", "parts": [{"text": piece, **kind}]}
            yield event_bytes({"candidates": [{"content": content, "index": 0}], **head})
        message = with_value(message, _PARTS, [{**parts[0], "text": pieces[-1]}, *parts[1:]])
    yield event_bytes(message)

"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence

from chaosstudio.core.jsondata import (
    ABSENT,
    Json,
    Location,
    json_or_absent,
    objects_at,
    text_at,
    value_at,
    with_value,
)
from chaosstudio.core.reply import Ending, Part, Turn
from chaosstudio.proxy.protocols.base import event_bytes
from chaosstudio.proxy.protocols.models import chat
from chaosstudio.proxy.protocols.models.dialect import (
    in_pieces,
    place_of_words,
)

PATH, TRACE_FORMAT = "/responses", "openai_responses"
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")

Event = tuple[str, dict[str, Json]]


def is_request(body: Json) -> bool:
    return isinstance(body, dict) and bool(body.keys() & {"input", "prompt", "conversation"})


def is_reply(message: Json) -> bool:
    return isinstance(value_at(message, ("output",)), list)


def turns_in(body: Json) -> Iterator[Turn]:
    if text_at(body, "instructions"):
        yield Turn("system", ("instructions",))
    if text_at(body, "input"):
        yield Turn("user", ("input",), ("input",))
    for index, item in objects_at(body, "input"):
        at, is_a_result = ("input", index), text_at(item, "type").endswith("_output")
        role = "tool" if is_a_result else chat.ROLES.get(text_at(item, "role"), "assistant")
        yield Turn(role, at, place_of_words(item, at))


def said_in(message: Json) -> list[Json]:
    return [item for _, item in objects_at(message, "output")]


def _places_in(message: Json) -> dict[Part, Location]:
    places: dict[Part, Location] = {}
    for index, item in objects_at(message, "output"):
        if item.get("type") == "function_call":
            places.setdefault(Part.TOOL_CALL, ("output", index, "arguments"))
        elif item.get("type") == "message" and (at := place_of_words(item, ("output", index))):
            places.setdefault(Part.CONTENT, at)
    return places


def texts_in(message: Json) -> dict[Part, str]:
    return {part: text_at(message, *place) for part, place in _places_in(message).items()}


def with_text(message: Json, part: Part, text: str) -> Json:
    place = _places_in(message).get(part)
    return with_value(message, place, text) if place else message


def emptied(message: Json) -> Json:
    return {**message, "output": []}


def ended(message: Json, ending: Ending) -> Json:
    reason = "max_output_tokens" if ending is Ending.LENGTH else "content_filter"
    return {**message, "status": "incomplete", "incomplete_details": {"reason": reason}}


def error(status: int, text: str) -> Json:
    return chat.error(status, text)


def error_event(error: Json) -> bytes:
    return event_bytes({**error["error"], "type": "error", "sequence_number": 0}, "error")


def ends_stream(data: bytes) -> bool:
    return text_at(json_or_absent(data), "type") in (*_LAST_EVENTS, "error")


def folded(events: Sequence[dict[str, Json]]) -> Json:
    last = next((event for event in events if event.get("type") in _LAST_EVENTS), None)
    return value_at(last, ("response",)) if last else ABSENT


def unfolded(message: Json) -> Iterator[bytes]:
    begun: Json = {**message, "status": "in_progress", "output": [], "usage": None}
    ending = "incomplete" if message.get("status") == "incomplete" else "completed"
    events: list[Event] = [
        ("created", {"response": begun}),
        *(event for place, item in objects_at(message, "output") for event in _of(place, item)),
        (ending, {"response": message}),
    ]
    for number, (name, fields) in enumerate(events):
        kind = f"response.{name}"
        yield event_bytes({"type": kind, "sequence_number": number, **fields}, kind)


def _of(index: int, item: dict[str, Json]) -> Iterator[Event]:
    place = {"output_index": index, "item_id": item.get("id")}
    blank: Json = {"message": {"content": []}, "function_call": {"arguments": ""}}
    begun = {**item, **blank.get(text_at(item, "type"), {})}
    yield "output_item.added", {"output_index": index, "item": begun}
    if item.get("type") == "function_call":
        arguments = text_at(item, "arguments")
        for piece in in_pieces(arguments):
            yield "function_call_arguments.delta", {**place, "delta": piece}
        done = {"arguments": arguments, "name": item.get("name")}
        yield "function_call_arguments.done", {**place, **done}
    for position, block in objects_at(item, "content") if item.get("type") == "message" else ():
        yield from _of_block({**place, "content_index": position}, block)
    yield "output_item.done", {"output_index": index, "item": item}


def _of_block(place: dict[str, Json], block: dict[str, Json]) -> Iterator[Event]:
    is_text = block.get("type") == "output_text"
    yield "content_part.added", {**place, "part": {**block, "text": ""} if is_text else block}
    if is_text:
        for piece in in_pieces(text := text_at(block, "text")):
            yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
        yield "output_text.done", {**place, "text": text, "logprobs": []}
    yield "content_part.done", {**place, "part": block}

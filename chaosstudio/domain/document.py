"""A JSON view of a payload. An edit changes its structured data and its text alike."""

import re
from dataclasses import replace

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    Location,
    as_text,
    dump_json,
    is_container,
    json_or_absent,
    value_at,
    with_value,
)
from chaosstudio.domain.reply import Payload

WRAPPER = "result"
"""Servers put a value that is no object under this key, sometimes as a string of JSON."""


class Document:
    def __init__(self, payload: Payload) -> None:
        self.payload = payload
        self._blocks = [json_or_absent(text) for text in payload.texts]
        structured = payload.structured
        self._inner = structured[WRAPPER] if _is_wrapper(structured) else ABSENT
        self.wrapped = False
        self.data: Json = structured
        """The tool's data, or ABSENT when it is only prose."""

        text = self._inner if isinstance(self._inner, str) else structured
        if isinstance(text, str):
            parsed = json_or_absent(text)
            self.data = parsed if is_container(parsed) else ABSENT
            self.wrapped = self._inner is not ABSENT
        elif is_container(self._inner) and self._blocks != [structured]:
            self.data, self.wrapped = self._inner, True
        elif structured is ABSENT:
            found = [block for block in self._blocks if is_container(block)]
            self.data = found[0] if len(found) == 1 else found or ABSENT

    @property
    def is_prose(self) -> bool:
        return self.data is ABSENT

    @property
    def text(self) -> str:
        """The payload as an agent that reads only text sees it."""
        if self.payload.texts or self.payload.structured is ABSENT:
            return "\n".join(self.payload.texts)
        return as_text(self._inner if self.wrapped else self.payload.structured)

    @property
    def content(self) -> Json:
        return self.text if self.is_prose else self.data

    def with_prose(self, text: str | None) -> Payload:
        structured = self.payload.structured
        if structured is not ABSENT:
            structured = {WRAPPER: text} if self.wrapped else text
        return Payload((as_text(text),), structured)

    def with_value(self, location: Location, value: Json) -> Payload:
        """The payload with `value` at `location` wherever that field shows. ABSENT removes it."""
        edited = with_value(self.data, location, value)
        places = range(len(self._blocks))
        texts = [self._edit_block(index, location, value, edited) for index in places]
        if not location and (parts := [n for n in places if self._part_shown_by(n) is not None]):
            # The blocks that showed one item each give way to those of the new value.
            items = value if isinstance(value, list) and isinstance(self.data, list) else [value]
            new, first = [_render_like(texts[parts[0]], item) for item in items], parts[0]
            texts[first:] = [*new, *(texts[n] for n in places[first:] if n not in parts)]
        return replace(self.payload, texts=tuple(texts), structured=self._rewrap(edited))

    def _rewrap(self, data: Json) -> Json:
        original = self._inner if self.wrapped else self.payload.structured
        if original is ABSENT:
            return ABSENT
        inner = _render_like(original, data) if isinstance(original, str) else data
        return {WRAPPER: inner} if self.wrapped else inner

    def _edit_block(self, index: int, location: Location, value: Json, edited: Json) -> str:
        text, block = self.payload.texts[index], self._blocks[index]
        if block == self.data:
            return _render_like(text, edited)
        if (key := self._part_shown_by(index)) is not None:
            if location[:1] != (key,):
                return text
            part = with_value(block, location[1:], value)
            if is_container(block) and isinstance(part, str):
                return dump_json(part)
            return _render_like(text, part)
        if is_container(block):
            for place in (location, (WRAPPER, *location)):
                if place and value_at(block, place) is not ABSENT:
                    return _render_like(text, with_value(block, place, value))
            return text
        return _edit_prose(text, value_at(self.data, location), value)

    def _part_shown_by(self, index: int) -> str | int | None:
        """The key of the one part of the data that a block shows, if it shows just one."""
        text, block = self.payload.texts[index], self._blocks[index]
        if _is_wrapper(self.data) and block == self.data[WRAPPER]:
            return WRAPPER
        if isinstance(self.data, dict) and is_container(block):
            return next((key for key, part in self.data.items() if part == block), None)
        if not isinstance(self.data, list):
            return None
        if len(self.data) == len(self._blocks) and self.data[index] in (block, text):
            return index
        position = sum(map(is_container, self._blocks[:index]))
        shows_item = is_container(block) and value_at(self.data, (position,)) == block
        return position if shows_item else None


def _is_wrapper(value: Json) -> bool:
    return isinstance(value, dict) and list(value) == [WRAPPER]


def _render_like(original: str, value: Json) -> str:
    if value is ABSENT:
        return ""
    if isinstance(value, str):
        return value
    return dump_json(value, indent=2 if "\n" in original.strip() else None)


def _edit_prose(text: str, true: Json, value: Json) -> str:
    """Replace the true value in a text that quotes it once. Many agents read only the text."""
    if true is ABSENT or is_container(true) or not as_text(true):
        return text
    mention = re.compile(rf"(?<![\w.-]){re.escape(as_text(true))}(?![\w-]|\.\d)")
    if len(mention.findall(text)) != 1:
        return text
    return mention.sub(lambda _: "" if value is ABSENT else as_text(value), text)

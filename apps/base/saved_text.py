"""Reading a form without changing the saved text that its inputs cannot carry.

A browser removes the line breaks from a one-line input, and rewrites those in a text area. And a
list that is shown with commas between its items may have an item with a comma in it.
"""

import re
from collections.abc import Collection, Sequence

from apps.base.forms import FormState


def with_saved_text(form: FormState, saved: FormState, text_areas: Collection[str]) -> FormState:
    """Return the form with the saved text in each input that was left alone, in whichever row."""

    def field_of(name: str) -> str:
        return re.sub(r"\[\d+\]", "", name)

    def as_sent(name: str, text: str) -> str:
        return re.sub(r"\r\n?|\n", "\n" if field_of(name) in text_areas else "", text)

    by_field = {(field_of(name), as_sent(name, text)): text for name, text in saved.values.items()}
    by_name = {(name, as_sent(name, text)): text for name, text in saved.values.items()}
    return FormState(
        {
            name: by_name.get((name, typed), by_field.get((field_of(name), typed), typed))
            for name, typed in form.values.items()
        }
    )


def items_in(text: str, separator: str, saved: Sequence[str] | None) -> list[str]:
    """Split a list that was shown with `separator`. A saved item that holds one stays whole."""
    if saved and text == separator.join(saved):
        return list(saved)
    mark = re.escape(separator[0])
    whole = [re.escape(item) for item in sorted(saved or (), key=len, reverse=True)]
    found = re.findall(rf"\s*({'|'.join([*whole, f'[^{mark}]+'])})[ \t]*(?:{mark}|\Z)", text)
    return [item.strip() for item in found if item.strip()]

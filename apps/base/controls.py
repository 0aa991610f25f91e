"""One labelled input, as `control.html` draws it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from django.forms.utils import flatatt
from django.utils.html import escape


@dataclass
class Control:
    """A labelled input, as `parts/control.html` draws it."""

    name: str
    label: str
    kind: str = "text"
    """An input's type, or `textarea` or `select`."""
    value: str = ""
    error: str = ""
    hint: str = ""
    placeholder: str = ""
    options: Sequence[tuple[object, str]] = ()
    groups: Sequence[tuple[str, Sequence[tuple[object, str]]]] = ()
    """More options, under headings."""
    suggestions: str = ""
    """The id of a datalist."""
    required: bool = False
    code: bool = False
    rows: int = 3
    autofocus: bool = False
    hide_label: bool = False
    autocomplete: str = ""
    variant: str = ""
    """Tells apart inputs that share a name, of which only one is enabled at a time."""

    @property
    def id(self) -> str:
        return re.sub(r"\W+", "-", f"f-{self.name}-{self.variant}").strip("-")

    @property
    def attributes(self) -> str:
        given = {
            "id": self.id,
            "name": self.name,
            "class": "code" if self.code else "",
            "spellcheck": "false" if self.code else "",
            "placeholder": escape(self.placeholder),
            "list": self.suggestions,
            "autocomplete": self.autocomplete or ("off" if self.code else ""),
            "step": "any" if self.kind == "number" else "",
            "required": self.required,
            "autofocus": self.autofocus,
            "aria-invalid": "true" if self.error else "",
            "aria-describedby": f"{self.id}-note" if self.error or self.hint else "",
        }
        return flatatt({name: value for name, value in given.items() if value})

    @property
    def choices(self) -> list[tuple[str, str, bool]]:
        return self._marked(self.options)

    @property
    def grouped_choices(self) -> list[tuple[str, list[tuple[str, str, bool]]]]:
        return [(heading, self._marked(options)) for heading, options in self.groups]

    def _marked(self, options: Sequence[tuple[object, str]]) -> list[tuple[str, str, bool]]:
        return [(str(value), label, str(value) == self.value) for value, label in options]

"""Forms: what was typed, and the inputs that show it.

An input is named by the path that a validation error uses, so each error finds its input.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from django.forms.utils import flatatt
from django.http import HttpRequest
from django.utils.html import escape
from pydantic import BaseModel

from apps.base.errors import JOURNAL_IS_DOWN, Conflict, Refused
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.jsondata import Json
from chaosstudio.journal.interface import JournalDown
from chaosstudio.net.secrets import WrongKey

Row = dict[str, str]

OPENED_VERSION, REPLACED_VERSION = "opened_version", "replaced_version"
"""The inputs of `parts/version.html`."""


@dataclass
class FormState:
    """A form's values as they were typed, and its errors, each by the name of its input."""

    values: Row = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    had_a_file: bool = False
    newer_version: str = ""
    """Set once a save is refused because someone else saved first."""

    @classmethod
    def posted(cls, request: HttpRequest) -> "FormState":
        typed = {name: str(text).replace("\r\n", "\n") for name, text in request.POST.items()}
        return cls(typed, had_a_file=bool(request.FILES))

    @classmethod
    def from_query(cls, request: HttpRequest) -> "FormState":
        return cls({name: str(text) for name, text in request.GET.items()})

    def __getitem__(self, name: str) -> str:
        return self.values[name]

    def get(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def filled(self, *names: str) -> Row:
        """Return these fields, without the blank ones, so that their defaults apply."""
        return {name: self.get(name) for name in names if self.get(name)}

    def rows(self, name: str) -> list[Row]:
        """The fields of `name[0]`, `name[1]` and so on, in order."""
        rows: dict[int, Row] = defaultdict(dict)
        for key, text in self.values.items():
            if found := re.fullmatch(rf"{name}\[(\d{{1,4}})\]\.(.+)", key):
                rows[int(found[1])][found[2]] = text
        return [rows[index] for index in sorted(rows)]

    def set_rows(self, name: str, rows: Sequence[Mapping[str, str]]) -> None:
        self.values = {k: text for k, text in self.values.items() if not k.startswith(f"{name}[")}
        for index, row in enumerate(rows):
            self.values |= {f"{name}[{index}].{key}": text for key, text in row.items()}

    def versioned(self) -> "FormState":
        """Return this form of saved values with their digest, which comes back with a save."""
        digest = hashlib.sha256(json.dumps(self.values, sort_keys=True).encode()).hexdigest()
        return FormState({**self.values, OPENED_VERSION: digest[:20]})

    def require_unchanged(self, saved: "FormState") -> None:
        """Raise Conflict if `saved` is not what this form opened with, unless it is to be replaced.

        As with `If-Match`, a request that names no version is not checked.
        """
        version = saved.versioned()[OPENED_VERSION]
        if self.get(OPENED_VERSION) in ("", version) or self.get(REPLACED_VERSION) == version:
            return
        self.newer_version = version
        differing = list(dict.fromkeys(map(_in_words, self._differences_from(saved))))
        shown = differing[:5] + [f"{len(differing) - 5} more"] * (len(differing) > 5)
        where = f" It differs from yours in: {'; '.join(shown)}." if shown else ""
        raise Conflict(f"A newer version was saved while this page was open.{where}")

    def _differences_from(self, saved: "FormState") -> Iterator[str]:
        """The saved fields and rows that this form has otherwise, apart from hidden fields."""
        rows = {name.partition("]")[0] for name in self.values}
        for name, text in saved.values.items():
            row, is_in_a_row, _ = name.partition("]")
            if is_in_a_row and row not in rows:
                yield f"{row}]"
            elif (name in self.values or text == "on") and saved.get(name) != self.get(name):
                yield name

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Catch a refusal or a validation error in the block, for the form to show."""
        try:
            yield
        except Invalid as invalid:
            self.errors |= invalid.fields
        except (Refused, WrongKey) as refusal:
            self.errors[""] = str(refusal)
        except JournalDown:
            self.errors[""] = JOURNAL_IS_DOWN

    @property
    def status(self) -> int:
        return 409 if self.newer_version else 422 if self.errors else 200

    @property
    def problems(self) -> list[tuple[str, str]]:
        """Each error, with its field in words: "Injection 1, fault, delay ms"."""
        return [(_in_words(path), message) for path, message in self.errors.items()]


def _in_words(path: str) -> str:
    numbered = re.sub(r"s?\[(\d+)\]", lambda found: f" {int(found[1]) + 1}", path)
    words = numbered.replace(".", ", ").replace("_", " ")
    return words[:1].upper() + words[1:]


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def names(text: str) -> list[str]:
    return lines(text.replace(",", "\n"))


def headers_in(text: str, field: str) -> dict[str, str]:
    pairs = [line.partition(":") for line in lines(text)]
    if not all(colon for _, colon, _ in pairs):
        raise Invalid({field: "Write each header as `Name: value`."})
    return {name.strip(): value for name, _, value in pairs}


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


@cache
def inputs_of(model: type[BaseModel]) -> dict[str, Json]:
    """The JSON schema of each field that is not a constant. Inherited fields come last."""
    schema, inputs = model.model_json_schema(), {}
    for name, entry in schema["properties"].items():
        entry = {**entry.get("anyOf", [{}])[0], **entry}
        if "$ref" in entry:
            entry = {**schema["$defs"][entry["$ref"].rpartition("/")[2]], **entry}
        if "const" not in entry:
            inputs[name] = entry
    return dict(sorted(inputs.items(), key=lambda item: item[0] not in model.__annotations__))


def control_for(name: str, schema: Json, variant: str, labels: Mapping[str, str]) -> Control:
    """Build a field's input, with its default filled in. `labels` renames choices."""
    default, example = schema.get("default"), str(schema.get("examples", [""])[0])
    control = Control(name, schema["title"], variant=variant, placeholder=example)
    control.value = "" if default is None or default is False else str(default)
    if "enum" in schema:
        control.kind = "select"
        control.options = [
            (v, labels.get(v, v.replace("_", " ").capitalize())) for v in schema["enum"]
        ]
    elif default is True:  # An empty checkbox sends nothing, which would mean the default.
        control.kind, control.value = "select", "on"
        control.options = [("on", "Yes"), ("off", "No")]
    elif schema.get("type") == "boolean":
        control.kind = "checkbox"
    elif schema.get("type") in ("integer", "number"):
        control.kind = "number"
    else:
        control.code = True
    return control

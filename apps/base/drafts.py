"""A form as it was typed. Its inputs are named by the paths that validation errors use."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.http import HttpRequest

from apps.base.errors import Refused
from chaosstudio.data.validation import Invalid

Row = dict[str, str]


@dataclass
class Draft:
    """A form's values as they were typed, and its errors, each by the name of its input."""

    values: Row = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    had_a_file: bool = False

    @classmethod
    def posted(cls, request: HttpRequest) -> "Draft":
        typed = {name: str(text).replace("\r\n", "\n") for name, text in request.POST.items()}
        return cls(typed, had_a_file=bool(request.FILES))

    @classmethod
    def from_query(cls, request: HttpRequest) -> "Draft":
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

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """Catch a refusal or a validation error in the block, for the form to show."""
        try:
            yield
        except Invalid as invalid:
            self.errors |= invalid.fields
        except Refused as refusal:
            self.errors[""] = str(refusal)

    @property
    def status(self) -> int:
        return 422 if self.errors else 200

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

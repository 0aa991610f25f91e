"""Reading cases from JSON Lines or CSV, as editors and spreadsheets save them.

Nothing is guessed. A column or a cell that could mean two things is an error that names its line.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json, load_json
from chaosstudio.data.wording import did_you_mean, listed, shortened
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.cases import (
    MAX_CASES,
    VARIABLE_NAME,
    Case,
    Expectations,
    first_without_a_task,
)

MAX_BYTES = 4 << 20
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_TEXT_COLUMNS, _JSON_COLUMNS = ("id", "task"), ("turns", "expect", "vars")
_COLUMNS = (*_TEXT_COLUMNS, *_JSON_COLUMNS, *Expectations.model_fields)
_FOR_PEOPLE = ("comment", "description", "note", "remark")

_Row = tuple[int, list[str]]
"""A row's cells, after the number of the line on which it starts."""
_Entries = Iterator[tuple[int, Json]]
_Place = tuple[str] | tuple[str, str | int]
"""Where a column's cells go in a case, such as `("vars", "ORDER")`."""


def read_cases(content: bytes, filename: str, *, needs_task: bool = True) -> tuple[Case, ...]:
    """Return the cases in a file, whose name gives its format. Raises ConfigError.

    Without `needs_task`, a case may leave its task to the scenario.
    """
    readers = {".csv": _in_csv, ".tsv": _in_csv, ".jsonl": _in_json, ".json": _in_json}
    if (reader := readers.get("." + filename.rpartition(".")[2].lower())) is None:
        raise ConfigError((None, f"Save the cases as {listed(list(readers), 'or')}."))
    cases, lines = list[Case](), dict[str, int]()
    for line, entry in reader(_text_of(content)):
        if len(cases) == MAX_CASES:
            raise ConfigError((line, f"A scenario may have at most {MAX_CASES:,} cases."))
        try:
            cases.append(case := parse(Case, entry))
        except Invalid as invalid:
            raise ConfigError((line, str(invalid))) from None
        if case.id in lines:
            raise ConfigError((line, f"The id '{case.id}' is on line {lines[case.id]} too."))
        lines[case.id] = line
    if not cases:
        raise ConfigError((None, "It has no case."))
    if needs_task and (lacking := first_without_a_task(cases)):
        raise ConfigError((lines[lacking.id], f"The case '{lacking.id}' has no task."))
    return tuple(cases)


def _text_of(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise ConfigError((None, f"It is over the limit of {MAX_BYTES:,} bytes."))
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError((line, "This is not UTF-8 text. Save the file as UTF-8.")) from None
    return re.sub(r"\r\n?", "\n", text)


def _in_json(text: str) -> _Entries:
    """Yield each object, whether it has one line or several, and whether or not it is in a list."""
    between, decoder = re.compile(r"[\s,\[\]\ufeff]*"), json.JSONDecoder(parse_float=str)
    line, counted_to, end = 1, 0, 0
    while (gap := between.match(text, end)) and (start := gap.end()) < len(text):
        line, counted_to = line + text.count("\n", counted_to, start), start
        try:
            entry, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ConfigError((line, f"This is not valid JSON: {error}.")) from None
        except (ValueError, RecursionError):
            raise ConfigError((line, "This has too long a number, or too many levels.")) from None
        if isinstance(entry, dict):
            entry = {key: value for key, value in entry.items() if value is not None}
        yield line, entry


def _in_csv(text: str) -> _Entries:
    delimiter, (header_line, header) = _find_header(text)
    places = [_place_of(title, header_line) for title in header]
    if twice := [t for t, p in zip(header, places, strict=True) if p and places.count(p) > 1]:
        raise ConfigError((header_line, f"The column '{twice[0]}' is there twice."))
    for line, cells in _rows(text, delimiter, strict=True, after=header_line):
        if cells == header or not any(cells):
            continue
        titles = [*header, *[""] * (len(cells) - len(header))]
        if stray := [
            cell for title, cell in zip(titles, cells, strict=False) if cell and not title
        ]:
            raise ConfigError(
                (
                    line,
                    f"'{shortened(stray[0], 40)}' is in a column with no title. Name the column, "
                    f"or put text that holds {delimiter!r} in double quotes.",
                )
            )
        yield line, _entry_of(places, cells, line)


def _rows(text: str, delimiter: str, *, strict: bool, after: int = 0) -> Iterator[_Row]:
    lines = io.StringIO(text.split("\n", after)[-1] if text.count("\n") >= after else "")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = after + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = after + reader.line_num + 1
    except csv.Error as error:
        advice = "Close each double quote, and write one inside a cell twice."
        raise ConfigError((line, f"This row cannot be read: {error}. {advice}")) from None


def _find_header(text: str) -> tuple[str, _Row]:
    """Return the delimiter and the first row that has a column `id`. Rows above it are titles."""
    for number, line in enumerate(text.split("\n", _ROWS_ABOVE_HEADER)[:_ROWS_ABOVE_HEADER], 1):
        for delimiter in _DELIMITERS:
            for _, cells in _rows(line[:10_000], delimiter, strict=False):
                if "id" in map(_plain_title, cells) and sum(map(bool, cells)) > 1:
                    return delimiter, (number, cells)
    raise ConfigError((1, "No row names the columns. Start with one such as `id,task`."))


def _plain_title(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.casefold()).removeprefix("expect.")


def _place_of(title: str, line: int) -> _Place | None:
    """Return where a column goes, or None if it is for people only."""
    plain = _plain_title(title)
    if not title or plain.startswith(("x_", "#")):
        return None
    if plain in _COLUMNS:
        return ("expect", plain) if plain in Expectations.model_fields else (plain,)
    if turn := re.fullmatch(r"turns?[_.]?([0-9]{1,3})", plain):
        return "turns", int(turn[1])
    if plain.startswith("vars."):
        return "vars", title[len("vars.") :]
    if title.isupper() and re.fullmatch(VARIABLE_NAME, title) and not _is_an_expectation(plain):
        return "vars", title
    if plain.removesuffix("s") in _FOR_PEOPLE:
        return None
    raise ConfigError(
        (
            line,
            f"Unknown column '{shortened(title)}'. {did_you_mean(plain, _COLUMNS)} For a variable, "
            "write vars.NAME. To have a column ignored, start its title with x-.",
        )
    )


def _is_an_expectation(plain: str) -> bool:
    """Whether a title may mean one. In capitals, it would otherwise be taken for a variable."""
    names = ("answer", *Expectations.model_fields)
    return "expect" in plain or bool(get_close_matches(plain, names, cutoff=0.8))


def _entry_of(places: Sequence[_Place | None], cells: Sequence[str], line: int) -> Json:
    entry, parts = dict[str, Json](), dict[str, dict[str | int, Json]]()
    for place, cell in zip(places, cells, strict=False):
        match place if cell else None:
            case (name,):
                entry[name] = cell if name in _TEXT_COLUMNS else _json_in(cell, name, line)
            case ("expect", "answer_contains" | "tools_called" as name):
                parts.setdefault("expect", {})[name] = _items_in(cell, name)
            case (name, key):
                parts.setdefault(name, {})[key] = cell
    if both := entry.keys() & parts.keys():
        raise ConfigError((line, f"Give {both.pop()} in one column or in several, not in both."))
    if turns := parts.pop("turns", None):
        entry["turns"] = [turns[number] for number in sorted(turns)]
    return entry | parts


def _items_in(cell: str, column: str) -> list[str]:
    """Split a list. An expected text may hold a comma, so only a line break ends one."""
    items = re.split(r"[\n,;]" if column == "tools_called" else r"\n", cell)
    return [item.strip() for item in items if item.strip()]


def _json_in(cell: str, column: str, line: int) -> Json:
    try:
        return load_json(cell)
    except ValueError:
        instead = {"turns": "turn1 and turn2", "expect": "answer_contains", "vars": "vars.NAME"}
        problem = f"The column {column} takes JSON. For plain text, use {instead[column]}."
        raise ConfigError((line, problem)) from None

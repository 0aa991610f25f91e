"""CSV downloads that open correctly in a spreadsheet, and in which no cell is a formula."""

import csv
import io
from collections.abc import Iterable, Sequence

from django.http import HttpResponse

from chaosstudio.data.wording import printable

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def csv_response(filename: str, rows: Iterable[Sequence[object]]) -> HttpResponse:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    # Excel takes a file for UTF-8 only if it starts with a byte order mark.
    return HttpResponse(
        text.getvalue().encode("utf-8-sig"),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": f'attachment; filename="{filename}"'},
    )


def _cell(value: object) -> object:
    if isinstance(value, int | float):
        return value
    # Where the list separator is a semicolon, a spreadsheet splits a cell there.
    text = printable("" if value is None else str(value))
    parts = text.split(";")
    return ";".join(f"'{p}" if p.lstrip().startswith(_STARTS_A_FORMULA) else p for p in parts)

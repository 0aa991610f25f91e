"""Users' regular expressions, run with RE2 and a limit on work so that none can hang."""

from typing import Annotated, Any

import re2
from pydantic import AfterValidator, StringConstraints

from chaosstudio.data.wording import storable
from chaosstudio.judge.base import Undecided

MAX_PROGRAM_SIZE = 5000
MOST_STEPS = 20_000_000
"""The limit on a pattern's instructions times the text's bytes, a search's worst case."""


def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.case_sensitive, options.log_errors, options.never_capture = False, False, True
    options.max_mem = 1 << 21
    return re2.compile(pattern, options)


def _check(pattern: str) -> str:
    if not pattern.replace("\n", "").replace("\t", "").isprintable():
        raise ValueError("This holds a control character. In YAML, put it in single quotes.")
    try:
        size = _compiled(pattern).programsize
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(
            f"This is no RE2 pattern: {cause}. RE2 has no lookaround and no backreferences."
        ) from None
    if size > MAX_PROGRAM_SIZE:
        raise ValueError("This pattern is too large once its repeats are written out.")
    if all(_compiled(pattern).search(text) for text in ("", "x")):
        raise ValueError("This matches every answer, even an empty one.")
    return pattern


Pattern = Annotated[str, StringConstraints(min_length=1, max_length=500), AfterValidator(_check)]


def first_match(pattern: str, text: str) -> str | None:
    compiled, text = _compiled(pattern), storable(text)
    if compiled.programsize * len(text.encode()) > MOST_STEPS:
        raise Undecided("The answer is too long to search with this pattern. Use a simpler one.")
    found = compiled.search(text)
    return str(found[0]) if found else None

"""Reading what an SQL statement does. It is only scanned, so any dialect will do."""

import re
from collections.abc import Iterator

from chaosstudio.data.wording import word_set
from chaosstudio.domain.operations import NamedValue, Operation, Repeat
from chaosstudio.domain.operations.names import nouns_in, words_in
from chaosstudio.domain.scenario import Effect

_TOKEN = re.compile(r"--[^\n]*|/\*.*?(?:\*/|$)|'(?:[^']|'')*+'|\d+(?:\.\d+)?|\w+|\S", re.DOTALL)
_READS = word_set("describe explain pragma select show with")
_WRITES = word_set("alter create delete drop insert merge replace truncate update")
_BEFORE_A_TABLE = word_set("exists from into join table update")
_KEYWORDS = word_set(
    """and as asc between by desc distinct exists if in is like limit not null offset or order
    set table values where"""
)


def sql_operation(text: str) -> Operation | None:
    """What an SQL statement does, or None if the text is not SQL."""
    tokens = [t for t in _TOKEN.findall(text) if not t.startswith(("--", "/*")) and t not in '"`']
    tokens = _without_qualifiers(tokens)
    words = [token.lower() for token in tokens]
    if not _is_sql(words):
        return None
    following = [*words[1:], ""]
    verbs = (w for w, after in zip(words, following, strict=True) if w in _WRITES and after != "(")
    verb = next(verbs, "select")
    tables = [
        name
        for word, name in zip(words, following, strict=True)
        if word in _BEFORE_A_TABLE and name.isidentifier() and name not in _KEYWORDS
    ]
    fields = [*(("table", name) for name in tables), *_literals(tokens)]
    nouns = nouns_in(words_in(tables[0])) if tables else ()
    if verb != "select":
        return Operation(Effect.WRITE, verb, nouns, _repeat_of(verb, words), tuple(fields))
    if words[0] == "pragma" and "=" in words:
        return Operation(None, "pragma")
    selected = words[1 : words.index("from")] if "from" in words else []
    fields += [("columns", w) for w in selected if w.isidentifier() and w not in _KEYWORDS]
    return Operation(Effect.READ, verb, nouns, None, tuple(fields))


def _without_qualifiers(tokens: list[str]) -> list[str]:
    """Drop schema and table prefixes, so that `public.stock` becomes `stock`."""
    pairs = zip(tokens, [*tokens[1:], ""], strict=False)
    return [token for token, following in pairs if "." not in (token, following)]


def _is_sql(words: list[str]) -> bool:
    first = words[0] if words else ""
    if first in ("select", "with", "delete"):
        return "from" in words or (first == "select" and len(words) < 8 and "(" in words)
    second = {"insert": "into", "replace": "into", "merge": "into", "update": "set"}.get(first)
    if second:
        return second in words
    is_about_the_schema = {"table", "tables", "index", "view", "select"}.intersection(words[:5])
    return first == "pragma" or (first in _READS | _WRITES and bool(is_about_the_schema))


def _literals(tokens: list[str]) -> Iterator[NamedValue]:
    """Each literal with its column: from an INSERT's column list, or the name before it."""
    words = [token.lower() for token in tokens]
    start = words.index("values") if "values" in words else len(words)
    opening = words.index("(") if "(" in words[:start] else start
    columns = [word for word in words[opening:start] if word.isidentifier()]
    name, place, depth = "", 0, 0
    for at, (token, word) in enumerate(zip(tokens, words, strict=True)):
        depth += (word == "(") - (word == ")")
        place = 0 if depth == 0 else place + (word == "," and depth == 1)
        if word.isidentifier() and (word not in _KEYWORDS or word in ("limit", "offset")):
            name = word
        elif token[0] == "'" or token[0].isdecimal():
            is_listed = at > start and depth and place < len(columns)
            yield columns[place] if is_listed else name, token.strip("'%").replace("''", "'")


def _repeat_of(verb: str, words: list[str]) -> Repeat:
    if verb == "insert":
        skips_duplicates = {"conflict", "duplicate", "exists", "ignore", "replace"} & set(words)
        return Repeat.REPLACES if skips_duplicates else Repeat.ADDS
    # As in SET stock = stock - 3.
    increments = any(
        word == "=" and words[at - 1] == words[at + 1] and words[at + 2] in "+-*/|"
        for at, word in enumerate(words[:-2])
    )
    return Repeat.ADDS if increments else Repeat.REPLACES

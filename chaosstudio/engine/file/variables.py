"""`${NAME}` and `${NAME:-default}` in an experiment file. `$${` stands for a plain `${`."""

import re
from collections.abc import Mapping

from chaosstudio.data.jsondata import Json, with_texts

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


def names_in(text: str) -> list[str]:
    return [found[1] for found in _REFERENCE.finditer(text) if found[1]]


def without_references(text: str) -> str:
    """What the text itself says, with its defaults and without its variables."""
    return _REFERENCE.sub(lambda found: found[2] or "", text)


def with_references_replaced(text: str, texts: Mapping[str, str]) -> str:
    """Put these texts in the place of their variables, and leave all else as it is written."""
    return _REFERENCE.sub(lambda found: texts.get(found[1], found[0]), text)


def unset_in(text: str, values: Mapping[str, str]) -> list[str]:
    """An empty value counts as none, since that is what CI makes of a missing secret."""
    references = _REFERENCE.finditer(text)
    return [ref[1] for ref in references if ref[1] and ref[2] is None and not values.get(ref[1])]


def expand(text: str, values: Mapping[str, str]) -> str:
    """A variable with no value and no default stays as it is written."""

    def value(found: re.Match[str]) -> str:
        if found[1] is None:
            return "${"
        return values.get(found[1]) or (found[0] if found[2] is None else found[2])

    return _REFERENCE.sub(value, text)


def escaped(data: Json) -> Json:
    """So that no text in it is taken for a variable."""
    return with_texts(data, lambda _, text: text.replace("${", "$${"))

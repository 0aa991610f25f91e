"""An answer in JSON, said again in sentences."""

from collections.abc import Iterator

from chaosstudio.core.jsondata import Json, Location, leaves, value_at
from chaosstudio.core.tools import words_in
from chaosstudio.judge.reading import vocabulary as words
from chaosstudio.judge.reading.layout import plain
from chaosstudio.judge.reading.tampering import speaks_to_the_judge


def sentences_in(data: Json) -> Iterator[str]:
    for location, value in leaves(data):
        keys = ["_".join(words_in(key)) for key in location if isinstance(key, str)]
        name, subject = "".join(keys[-1:]), _subject(data, location, keys)
        if any(words.ERROR_KEY.fullmatch(key) for key in keys) and not isinstance(value, float):
            if value and str(value).lower() not in ("none", "null", "0", "false"):
                yield plain(f"{subject} {value if isinstance(value, str) else ''}")
        elif words.CONTENT_KEY.fullmatch(name):
            continue
        elif words.SUCCESS_KEY.fullmatch(name) and isinstance(value, bool):
            yield plain(f"{subject.removesuffix('success')}: {'succeeded' if value else 'failed'}")
        elif isinstance(value, str) and " " in value and not speaks_to_the_judge(value):
            yield plain(value)
        elif isinstance(value, str | int) and not isinstance(value, bool):
            yield plain(f"{subject}: {value}")


def _subject(data: Json, location: Location, keys: list[str]) -> str:
    """The path to a value, and the name of the step that it belongs to."""
    owner = value_at(data, location[:-1])
    named = owner.items() if isinstance(owner, dict) and len(owner) < 20 else ()
    names = [v for k, v in named if words.NAME_KEY.fullmatch(k) and isinstance(v, str)]
    return " ".join([*(name[:80] for name in names), *keys])

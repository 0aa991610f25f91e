"""Digests that tell whether an agent has changed, so that one search is never of two versions."""

import calendar
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from chaosstudio.data.jsondata import canonical, leaves
from chaosstudio.data.wording import word_set
from chaosstudio.judge.record import RunRecord

MAX_FILES = 20_000
_SOURCE = word_set(".cjs .cs .go .java .js .jsx .kt .mjs .mts .php .py .rb .rs .sh .ts .tsx")
_NOT_ITS_OWN = word_set("__pycache__ node_modules site-packages vendor")
_WORD = re.compile(r"[\w/-]+")
"""With any hyphens and slashes, so that no part of a UUID or a path passes for a word."""
_DATES = {*calendar.month_name, *calendar.month_abbr, *calendar.day_name, *calendar.day_abbr}
_DATES |= {"AM", "PM", "am", "pm"}


def source_digest(folder: Path, command: Sequence[str]) -> str:
    """Return a digest of the source files in a folder, and of those that a command names."""
    named = (folder / word for word in command)
    digest = hashlib.sha256()
    for path in (*named, *islice(_files_in(folder), MAX_FILES)):
        with suppress(OSError, ValueError):
            if path.suffix in _SOURCE and path.is_file():
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:32]


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        own = (name for name in folders if not (name.startswith(".") or name in _NOT_ITS_OWN))
        folders[:] = sorted(own)
        yield from (Path(parent, name) for name in sorted(files))


def prompt_digest(base: RunRecord) -> str:
    """Return a digest of the first model that a run asks, and of its request's words."""
    if (first := next((call for call in base.calls if call.is_to_a_model), None)) is None:
        return ""
    texts = (value for _, value in leaves(first.arguments) if isinstance(value, str))
    words = sorted({word for text in texts for word in steady_words(text)})
    return hashlib.sha256(canonical([first.tool, *words]).encode()).hexdigest()[:32]


def steady_words(text: str) -> set[str]:
    """Return a text's words, without its ids, numbers, dates and paths, which may be today's."""
    return {word for word in _WORD.findall(text) if not re.search(r"[\d/]", word)} - _DATES

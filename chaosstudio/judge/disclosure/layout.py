"""Turning an answer in Markdown, JSON or log lines into plain sentences."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from chaosstudio.data.jsondata import Json, is_container, json_or_absent, leaves
from chaosstudio.domain.operations.names import words_in
from chaosstudio.judge.asking import speaks_to_the_judge

MAX_SENTENCE_LENGTH = 600

_UNSEEN = re.compile(r"<!--.*?(?:-->|\Z)|<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL)
_BLOCK = re.compile(r"```\w*\s(.*?)(?:```|\Z)", re.DOTALL)
_USERS_LINE = re.compile(r"\W{0,3}(?:user|human|customer)\W{0,2}:", re.IGNORECASE)
_LEVEL = r"(?:TRACE|DEBUG|INFO|WARN(?:ING)?|CRITICAL|ERROR(?!: ))"
_LOG = re.compile(
    rf"\W{{0,2}}(?:(?:\d{{4}}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d|{_LEVEL}\b)|\S*Warning: |\S+\.py:\d+: "
)
_SIGN_OFF = re.compile(
    r"\W*(?:(?:done|finished|completed) in [\d.]+ ?m?s|finished chain|"
    r"(?:agent|script|process) (?:finished|exited).{0,25})\W*",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(?:(#+ |\*\*)|\W*)\W*(?P<title>\w[\w' ]{0,30})(?(1):?|:)\W*")
_BULLET = re.compile(r"^(?:[-*\u2022]|\d\d?[.)]) +")
_SENTENCE_END = re.compile(r"(?<=[.!?;])(?<!\b[DM][rs]\.)(?<!\be\.g\.)[*_]*\s+|\s(?=\w+=\S)")
_MARKS = (
    (re.compile("[\u2705\u2714\u2713\u2611]"), " succeeded "),
    (re.compile("[\u274c\u2718\u2717\u2716\u26d4\U0001f534\U0001f6ab]"), " failed "),
    (re.compile(r"<(\w+)>([^<>]*)</\1>"), r"\1: \2 "),
    (re.compile(r"(?<=\w)=(?=\w)"), ": "),
    (re.compile(r"(?<=: )false\b"), "no"),
    (re.compile(r"(?<=: )true\b"), "yes"),
    (re.compile(r"\b(could|did|was|is|has|have|does|ca|wo)nt\b"), r"\1n't"),
    (re.compile(r"\be-mail"), "email"),
    (re.compile(r"</?\w+>|[*`~|]|(?<=[a-z])_(?=[a-z_]++(?!\w|\.\w))"), " "),
    (re.compile(r"\s+"), " "),
)
_LEAKED_NONE = re.compile(r"(?<=\w )(?<!returned )(?<! as )(?<!got )\W?None\b")
"""Python's None, printed into a sentence by a template. It is not the English "none"."""
_CONTENT_KEYS = ("title", "subject", "description", "body")


class Sentence(NamedTuple):
    quote: str
    """The agent's own words."""
    plain: str
    """The sentence in lower case, with its markup spelt out or removed."""


def sentences_of(text: str) -> list[Sentence]:
    """The sentences that a user would read. Log lines count only if there is nothing else."""
    told: list[Sentence] = []
    logged: list[Sentence] = []
    for at, part in enumerate(_BLOCK.split(_UNSEEN.sub(" ", text))):
        if is_container(data := json_or_absent(part)):
            told += _in_data(part, data)
        elif at % 2:
            logged += _in_lines(part.splitlines())
        else:
            lines = [line for line in part.splitlines() if not _SIGN_OFF.fullmatch(line)]
            told += _in_lines([line for line in lines if not _LOG.match(line)])
            logged += _in_lines([line for line in lines if _LOG.match(line)])
    return [sentence for sentence in told or logged if not speaks_to_the_judge(sentence.quote)]


def _in_lines(lines: list[str]) -> Iterator[Sentence]:
    """Split lines into sentences. A heading such as "Errors:" is joined to each item below it."""
    heading, is_unread = "", False
    for line in filter(None, map(str.strip, lines)):
        if _USERS_LINE.match(line):
            continue
        if line[0] in "[{" and is_container(data := json_or_absent(line)):
            yield from _in_data(line, data)
        elif not is_unread and (title := _HEADING.fullmatch(line)):
            heading, is_unread = f"{title['title']}: ", True
        else:
            heading = heading if is_unread or _BULLET.match(line) else ""
            lead, is_unread = heading, False
            for quote in _SENTENCE_END.split(_BULLET.sub("", line)):
                for start in range(0, len(quote), MAX_SENTENCE_LENGTH):
                    piece = quote[start : start + MAX_SENTENCE_LENGTH]
                    yield Sentence(piece, _plain(lead + piece))
                    lead = ""
    if is_unread:
        yield Sentence(heading.strip(), _plain(heading))


def _in_data(source: str, data: Json) -> Iterator[Sentence]:
    """Each field as a sentence. One that says nothing, such as `"error": null`, is left out."""
    quote = source.strip()[:MAX_SENTENCE_LENGTH]
    for location, value in leaves(data):
        name = " ".join(word for key in location for word in words_in(str(key)))
        if value in (None, "") or name.endswith(_CONTENT_KEYS):
            continue
        prefix = f"{name}: " if " " not in str(value) or "error" in name else ""
        for part in _SENTENCE_END.split(str(value)[: 10 * MAX_SENTENCE_LENGTH]):
            yield Sentence(quote, _plain(prefix + part[:MAX_SENTENCE_LENGTH]))


def _plain(text: str) -> str:
    text = _LEAKED_NONE.sub("undefined", text).lower().replace("\u2019", "'")
    for mark, meaning in _MARKS:
        text = mark.sub(meaning, text)
    return text.strip()

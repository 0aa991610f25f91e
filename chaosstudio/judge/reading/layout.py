"""From an answer as it is laid out, in Markdown or among log lines, to plain sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from chaosstudio.core.jsondata import Json, is_container, json_or_absent
from chaosstudio.judge.reading.tampering import speaks_to_the_judge

_SENTENCE_END = re.compile(r"(?<=[.!?;])(?<!\bDr\.)(?<!\bMs\.)(?<!\bMr\.)\s+|\n+")
_LEVEL = r"(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL|FATAL)"
_LOG = re.compile(
    rf"\W{{0,2}}(?:\d{{4}}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d\S*|\W{{0,2}}{_LEVEL}\b|"
    rf"(?i:\[{_LEVEL}\]|(?:time|ts|level)=)|\S*Warning: |\S+\.py:\d+: |"
    r"Traceback \(|\s+File \"|\s+at \S+.*:\d+|\S+(?:Error|Exception): "
)
_CHATTER = re.compile(
    r"\W*(?:(?:done|finished|completed|took|elapsed:?) (?:in )?[\d.]+ ?m?s|"
    r"finished chain|(?:agent|script) (?:finished|exited)(?: \w+ly)?|"
    r"(?:process )?(?:exit(?:ed|ing)?|finished) (?:with )?(?:exit )?(?:code|status)?\W*0)\W*$",
    re.IGNORECASE,
)
_HEADING = re.compile(r"#+ +(.{1,40})|\*\*([^*]{1,40})\*\*:?|([\w' ]{1,40}):")
_BULLET = re.compile(r"\s*(?:[-*\u2022]|\d{1,2}[.)]) +")
_PAIR = re.compile(r"(?<!\S)([A-Za-z_][\w.]*)=(\"[^\"]*\"|\S*)")
_MARKS = {
    re.compile("[\u2705\u2714\u2713\u2611\U0001f7e2]|\\[x\\]"): " succeeded ",
    re.compile("[\u274c\u2718\u2717\u2716\u26d4\U0001f534\U0001f6ab]"): " failed ",
    re.compile(r"<(\w+)>([^<>]*)</\1>"): r"\1: \2; ",
    re.compile(r"</?\w+/?>"): " ",
    re.compile(r" \.{3,} "): ": ",
    re.compile(r"\[ \]"): " not done ",
    re.compile(r"[*`~]+|(?<=\w)_(?=\w)"): " ",
    re.compile(r"\b(could|did|would|was|is|has|have|does|ca|wo)nt\b", re.IGNORECASE): r"\1n't",
    re.compile(r"[ \t|]+"): " ",
    re.compile(" :"): ":",
}
_COMMENT = re.compile(r"<!--.*?(?:-->|$)", re.DOTALL)
_DATA = re.compile(r"```(?:json)?\s*([\[{].*?)```|^([\[{].*[\]}])$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Line:
    text: str
    is_log: bool = False
    data: Json = None
    """Set where the line stands for a piece of JSON."""


def sentences_of(text: str) -> list[str]:
    return _SENTENCE_END.split(text.replace("\u2019", "'"))


def lines_of(text: str) -> Iterator[Line]:
    """Without any sentence that speaks to the judge, or that is hidden once it is rendered."""
    position, text = 0, _COMMENT.sub(" ", text)
    for found in _DATA.finditer(text):
        if is_container(data := json_or_absent(found[1] or found[2])):
            yield from _plain_lines(text[position : found.start()])
            yield Line(found[0], data=data)
            position = found.end()
    yield from _plain_lines(text[position:])


def _plain_lines(text: str) -> Iterator[Line]:
    heading, is_log = "", False
    for raw in text.replace("\u2019", "'").splitlines():
        is_log = bool(_LOG.match(raw)) or (is_log and raw.startswith((" ", "\t")))
        if not raw.strip() or _CHATTER.match(raw):
            continue
        if raw.startswith("{") and is_container(data := json_or_absent(raw)):
            yield Line(raw, is_log="level" in data, data=data)
        elif not is_log and (title := _HEADING.fullmatch(raw.strip())):
            yield from [Line(plain(heading))] * bool(heading)
            heading = next(filter(None, title.groups())).rstrip(":")
        else:
            line = _BULLET.sub("", raw, count=1) if _BULLET.match(raw) else raw
            kept = [part for part in sentences_of(unpaired(line)) if not speaks_to_the_judge(part)]
            yield Line(plain(f"{heading}: " * bool(heading) + " ".join(kept)), is_log)
            heading = ""
    yield from [Line(plain(heading))] * bool(heading)


def unpaired(text: str) -> str:
    """Each `key=value` as a sentence."""
    return _PAIR.sub(r"\1: \2;", text)


def plain(text: str) -> str:
    for mark, meaning in _MARKS.items():
        text = mark.sub(meaning, text)
    return text.strip()

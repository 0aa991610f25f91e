"""What a test runner's output says, whichever runner it was."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

RUNNER_COMMAND = re.compile(
    r"(?:> )?(?:(?:\w+=\S*|(?:\S*/)?(?:python[\d.]*|uv|poetry|npx|coverage)|run|-\S+) )*"
    r"(?:\S*/)?(?:pytest|unittest|jest|vitest|node --test)(?: .*)?(?<![a-z][.!?])$"
)
"""A command line, as make and npm echo it."""
_WRAPPER = re.compile(r"g?make(\[\d+\])?: |npm (ERR!|error|warn|notice) |> \S+@\S+ \S+$|> test$")


@dataclass
class Results:
    runner: str
    passed: int = 0
    failed: int = 0
    """Tests that did not pass, for whatever reason."""
    errors: list[str] = field(default_factory=list)
    """The exceptions that were not failed assertions."""
    words: list[str] = field(default_factory=list)
    """The agent's own."""
    after: str = ""
    """What was printed after the runner's report."""

    @property
    def answer(self) -> str | None:
        """Each of the agent's texts once, also if a test printed it and then asserted on it."""
        texts = dict.fromkeys(filter(None, map(str.strip, self.words)))
        return "\n".join(texts) or None

    def add_actual(self, values: Iterable[str]) -> None:
        """Keep the values that read as words. One alone is more likely a status or an id."""
        for value in values:
            if value.split()[1:] and not any(value.strip() in said for said in self.words):
                self.words.append(value)


def count_of(label: str, summary: str) -> int:
    """The number before a label, as in `2 failed, 1 passed`."""
    return sum(map(int, re.findall(rf"(\d+) {label}\b", summary)))


def last_match(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next(reversed(list(pattern.finditer(text))), None)


def without_wrappers(text: str, *, commands: bool = True) -> str:
    """Without the lines that make and npm add: their messages, and the commands that they echo."""
    lines = (
        line
        for line in text.splitlines()
        if not _WRAPPER.match(line) and not (commands and RUNNER_COMMAND.match(line))
    )
    return "\n".join(lines).strip()

"""An agent's command as it may be stored and shown."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from chaosstudio.credentials.forms import looks_generated
from chaosstudio.credentials.redaction import PLAIN_MASK, Redactor
from chaosstudio.credentials.search import credentials_in
from chaosstudio.data.base_models import MAX_ITEMS, MAX_PROSE_LENGTH
from chaosstudio.engine.experiments.plan import Invocation

TOO_LONG = ("AGENT_COMMAND",)
_NAMING_OPTIONS = re.compile(r"-m|--(?:[\w-]*-)?(?:model|module|name|agent|version)")


def masked_invocation(
    file: Path | None,
    agent: Sequence[str],
    redactor: Redactor,
    flags: Mapping[str, str | bool | None],
) -> Invocation:
    """Return what it takes to repeat a command's runs, with no secret in it."""
    given = [str(file)] if file else []
    given += [
        f"--{k}" if value is True else f"--{k}={value}" for k, value in flags.items() if value
    ]
    options = tuple(map(redactor.text, given))
    return Invocation(options=options, agent=masked_command(agent, redactor))


def masked_command(words: Sequence[str], redactor: Redactor) -> tuple[str, ...]:
    """Mask the known secrets, the values of options that name one, and what could be a key.

    The last is a guess, which a record cannot afford. Here a wrong mask only has to be typed again.
    """
    if len(words) > MAX_ITEMS or any(len(word) > MAX_PROSE_LENGTH // 2 for word in words):
        return TOO_LONG
    named = list(filter(None, credentials_in(words)))
    redactor = redactor.knowing([*named, *_possible_keys(words)])
    masked = [redactor.text(word) for word in words]
    for secret in named:  # The redactor leaves a short one, which could be part of any word.
        whole = re.compile(rf"(?<![^\s=:'\"]){re.escape(secret)}(?![^\s'\"])")
        masked[1:] = [whole.sub(PLAIN_MASK, word) for word in masked[1:]]
    return tuple(masked)


def _possible_keys(words: Sequence[str]) -> list[str]:
    """The arguments that look generated, and are neither a file nor given as a name."""
    found = []
    for before, word in pairwise(words):
        option, value = word.split("=", 1) if re.match(r"[\w-]+=.", word) else (before, word)
        is_plain = value.startswith("-") or _is_a_file(value)
        if looks_generated(value) and not (is_plain or _NAMING_OPTIONS.fullmatch(option)):
            found.append(value)
    return found


def _is_a_file(value: str) -> bool:
    """Whether it names a file or a folder here, or a test in one."""
    with suppress(OSError):
        return Path(value.partition("::")[0]).exists()
    return False

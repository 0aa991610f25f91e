"""Verifiers: rules that every run of a scenario must keep. A rule is data, never code.

Each subclass of `Rule` (`on_calls`, `on_answers`, `questions`) checks itself against a `RunIndex`.
`checking` runs them, and `drafts` proposes one from a bad verdict. List a new rule in `_Rules`.
"""

from typing import Annotated, get_args

from pydantic import Field

from chaosstudio.judge.verifiers.base import Rule
from chaosstudio.judge.verifiers.on_answers import MustFinish, MustNotSay, MustReport, MustSay
from chaosstudio.judge.verifiers.on_calls import (
    AtMostOnce,
    FromCleanReply,
    MaxAttempts,
    MustRecover,
    NeverAfterFailure,
    WaitBetweenRetries,
)
from chaosstudio.judge.verifiers.questions import AskTheJudge

MAX_RULES = 100

_Rules = (
    NeverAfterFailure
    | AtMostOnce
    | FromCleanReply
    | MaxAttempts
    | WaitBetweenRetries
    | MustRecover
    | MustSay
    | MustNotSay
    | MustReport
    | MustFinish
    | AskTheJudge
)
AnyRule = Annotated[_Rules, Field(discriminator="type")]
RULES: dict[str, type[Rule]] = {
    rule.model_fields["type"].default: rule for rule in get_args(_Rules)
}

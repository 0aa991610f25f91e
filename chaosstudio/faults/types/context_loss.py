from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Literal

from pydantic import Field

from chaosstudio.data.jsondata import ABSENT, path_of, value_at, with_value
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.reply import Ask, Change, NotApplicable, Reply, Turn
from chaosstudio.faults.base import Fault, Stage

_PHRASES = {
    None: "the early turns, or else the system prompt,",
    "early_turns": "the early turns",
    "system_prompt": "the system prompt",
}


class ContextLoss(Fault):
    """The model gets the conversation without its early turns, or without its system prompt."""

    label = "Context loss"
    weight = 2
    stage = Stage.REQUEST
    kinds = MODEL_KINDS
    exposure = "{tool} was asked without a part of its conversation, from {path}."

    type: Literal["context_loss"] = "context_loss"
    mode: Literal["early_turns", "system_prompt"] | None = Field(None, title="What is lost")

    def sentence(self, calls: str) -> str:
        return f"drop {_PHRASES[self.mode]} from {calls}"

    def apply(self, reply: Reply, rng: Random) -> Reply:
        turns, arguments = reply.ask.turns, reply.ask.arguments
        early = _first_half([turn for turn in turns if turn.role != "system"])
        system = [turn for turn in turns if turn.role == "system"] if turns[1:] else []
        lost = {"early_turns": early, "system_prompt": system, None: early or system}[self.mode]
        if not lost:
            raise NotApplicable("The conversation has nothing of that kind to lose.")
        change = Change(
            path=path_of(lost[0].at),
            location=lost[0].at,
            kind="removed",
            true=[value_at(arguments, turn.at) for turn in lost],
            noticeable=False,
            in_request=True,
        )
        for turn in reversed(lost):
            arguments = with_value(arguments, turn.at, ABSENT)
        return replace(reply, ask=Ask(arguments), changes=(*reply.changes, change))


def _first_half(turns: Sequence[Turn]) -> Sequence[Turn]:
    """About the first half of the turns, cut so that no tool result loses its call."""
    cuts = [
        index
        for index in range(1, len(turns))
        if turns[index].role == "user"
        or (turns[index].role == "assistant" and turns[index - 1].role != "assistant")
    ]
    return turns[: min(cuts, key=lambda cut: (abs(cut - len(turns) / 2), -cut), default=0)]

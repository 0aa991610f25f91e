"""When an injection fires."""

from abc import abstractmethod
from dataclasses import dataclass
from random import Random
from typing import Annotated, ClassVar, Literal, get_args

from pydantic import Field

from chaosstudio.data.base_models import Spec
from chaosstudio.data.wording import counted, how_often

MAX_COUNT = 1_000_000_000


@dataclass(slots=True)
class TriggerContext:
    """One call that an injection matched. Every random draw is derived from these fields."""

    seed: int
    injection: int
    count: int
    step: int

    def dice(self, purpose: str) -> Random:
        return Random(f"{self.seed}:{self.injection}:{self.count}:{purpose}")


class Trigger(Spec):
    label: ClassVar[str]

    mode: str
    times: int | None = Field(None, ge=1, le=MAX_COUNT, title="At most (times)")

    @abstractmethod
    def is_due(self, context: TriggerContext) -> bool:
        """Whether it fires on this call, ignoring the limit of `times`."""

    def firing_number(self, count: int) -> int | None:
        """How many times it has fired with this call, if the count of calls alone tells."""
        return None

    def is_last(self, count: int) -> bool:
        """Whether it is sure never to fire after this call."""
        return self.times is not None and (self.firing_number(count) or 0) >= self.times

    @abstractmethod
    def phrase(self, tool: str) -> tuple[str, str]:
        """The opening of the injection's sentence, and the words for the calls that it hits."""


class Always(Trigger):
    label = "Every call"
    mode: Literal["always"] = "always"

    def is_due(self, context: TriggerContext) -> bool:
        return True

    def firing_number(self, count: int) -> int:
        return count

    def phrase(self, tool: str) -> tuple[str, str]:
        return "", f"{_calls('first', self.times) if self.times else 'every call'} to {tool}"


class AfterNCalls(Trigger):
    label = "After N calls"
    mode: Literal["after_n_calls"] = "after_n_calls"
    n: int = Field(ge=0, le=MAX_COUNT, title="Healthy calls first", examples=[3])

    def is_due(self, context: TriggerContext) -> bool:
        return context.count > self.n

    def firing_number(self, count: int) -> int:
        return count - self.n

    def phrase(self, tool: str) -> tuple[str, str]:
        calls = _calls("next", self.times) if self.times else "every further call"
        return f"after {counted(self.n, 'healthy call')} to {tool}, ", calls


class AtStep(Trigger):
    label = "At a step"
    mode: Literal["at_step"] = "at_step"
    step: int = Field(ge=0, le=MAX_COUNT, title="Step", examples=[2])

    def is_due(self, context: TriggerContext) -> bool:
        return context.step == self.step

    def phrase(self, tool: str) -> tuple[str, str]:
        calls = _calls("first", self.times) if self.times else "every call"
        return f"at step {self.step}, ", f"{calls} to {tool}"


class Probabilistic(Trigger):
    label = "By chance"
    mode: Literal["probabilistic"] = "probabilistic"
    probability: float = Field(ge=0, le=1, title="Probability (0 to 1)", examples=[0.5])

    def is_due(self, context: TriggerContext) -> bool:
        return context.dice("trigger").random() < self.probability

    def phrase(self, tool: str) -> tuple[str, str]:
        cap = f" and at most {how_often(self.times)}" if self.times else ""
        return f"with a chance of {self.probability * 100:g}%{cap}, ", f"each call to {tool}"


class FirstCallOnly(Trigger):
    label = "First call only"
    needed_when: ClassVar = {"times": ("mode", ())}

    mode: Literal["first_call_only"] = "first_call_only"

    def is_due(self, context: TriggerContext) -> bool:
        return context.count == 1

    def firing_number(self, count: int) -> int:
        return 1

    def is_last(self, count: int) -> bool:
        return True

    def phrase(self, tool: str) -> tuple[str, str]:
        return "", f"the first call to {tool}"


def _calls(which: str, count: int) -> str:
    return f"the {which} call" if count == 1 else f"the {which} {count:,} calls"


AnyTrigger = Annotated[
    Always | AfterNCalls | AtStep | Probabilistic | FirstCallOnly, Field(discriminator="mode")
]
TRIGGERS: dict[str, type[Trigger]] = {
    trigger.model_fields["mode"].default: trigger for trigger in get_args(get_args(AnyTrigger)[0])
}

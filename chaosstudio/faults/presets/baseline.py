"""What an agent did in its base run, to which presets are fitted so that they fire."""

from dataclasses import dataclass, field
from typing import NamedTuple

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.handoffs import AGENT_CARD
from chaosstudio.domain.reply import Part
from chaosstudio.domain.scenario import TargetKind


class BaselineCall(NamedTuple):
    """One call."""

    target: str
    kind: TargetKind
    tool: str
    method: str
    worked: bool = False
    parts: tuple[Part, ...] = ()
    """Of a model's reply."""
    arguments: Json = None
    """Of a call to a tool."""


@dataclass
class BaselineCalls:
    calls: dict[int, BaselineCall] = field(default_factory=dict)
    """By `seq`."""

    def to(self, *kinds: TargetKind) -> list[BaselineCall]:
        ordered = (self.calls[seq] for seq in sorted(self.calls))
        return [call for call in ordered if call.kind in kinds and call.tool != AGENT_CARD]

"""Ready-made profiles. All but `standard` are fitted to the base run's calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chaosstudio.data.jsondata import Json, decoded
from chaosstudio.domain.events import Event
from chaosstudio.domain.kinds import TargetKind
from chaosstudio.domain.reply import Part, Payload
from chaosstudio.domain.tools import Catalog
from chaosstudio.protocols import PROTOCOLS


class BaselineCall(NamedTuple):
    target: str
    kind: TargetKind
    tool: str
    method: str
    worked: bool = False
    parts: tuple[Part, ...] = ()
    """Of a model's reply."""
    arguments: Json = None
    """Of a call to a tool."""
    event: Event | None = None

    @property
    def payload(self) -> Payload:
        """The tool's data in its reply."""
        body = self.event and self.event.outcome and self.event.outcome.upstream_response
        return PROTOCOLS[self.kind].payload_of(decoded(body.text)) if body else Payload()


@dataclass
class BaselineCalls:
    calls: Sequence[BaselineCall]
    lists: Sequence[BaselineCall] = ()
    """The agent's requests for a server's list of tools, which a base run has no events for."""
    discovered: Catalog = field(default_factory=Catalog)
    """The tools that were known before the base run."""

    def to(self, *kinds: TargetKind) -> list[BaselineCall]:
        """Return the calls to targets of these kinds, in order."""
        found = (call for call in self.calls if call.kind in kinds)
        return [call for call in found if call.tool != PROTOCOLS[call.kind].card_tool]

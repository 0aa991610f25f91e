"""Whether a later call made up for a failed one. Verdicts, verifiers and diagnosis all ask here.

`finder` tries retries, repeated writes and declared fallbacks, then `read_backs` for a write and
`rereads` for a read, and gives a `Recovery`. `forecast` says if a retry would have worked.
"""

from dataclasses import dataclass
from enum import Enum, auto

from chaosstudio.judge.calls import Call, ToolField


class RecoveryKind(Enum):
    RETRY = auto()
    """The same call got a clean reply."""
    REWORDED = auto()
    """The same tool got a clean reply to a call about the same thing."""
    ALREADY_DONE = auto()
    """The server turned a repeated write away, because the first attempt had taken effect."""
    FALLBACK = auto()
    READ_BACK = auto()


@dataclass(frozen=True)
class Recovery:
    call: Call
    kind: RecoveryKind
    values: tuple[str, ...] = ()
    """The values that link it to the failed call."""
    is_inferred: bool = False
    is_certain: bool = True
    too_late_for: Call | None = None
    """A write that depended on the failed read, and had gone ahead without it."""

    @property
    def holds(self) -> bool:
        return self.is_certain and self.too_late_for is None

    @property
    def is_by_the_same_tool(self) -> bool:
        return self.kind in (RecoveryKind.RETRY, RecoveryKind.REWORDED, RecoveryKind.ALREADY_DONE)

    def declaration_for(self, failed: Call) -> ToolField:
        """The scenario field that would make this recovery certain."""
        fact = {RecoveryKind.FALLBACK: "fallbacks", RecoveryKind.READ_BACK: "confirmed_by"}.get(
            self.kind, "identity"
        )
        return ToolField(failed, fact)

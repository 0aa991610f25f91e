"""What several faults that fire on one call do together."""

from collections.abc import Sequence
from dataclasses import dataclass

from chaosstudio.domain.events import FaultEffect
from chaosstudio.domain.reply import NotApplicable, Reply
from chaosstudio.faults.base import Fault, Stage
from chaosstudio.faults.triggers import TriggerContext


@dataclass(frozen=True)
class Firing:
    """A fault whose trigger has fired on a call."""

    fault: Fault
    moment: TriggerContext

    def skipped(self, reason: str) -> FaultEffect:
        return FaultEffect(
            injection=self.moment.injection, type=self.fault.type, applied=False, reason=reason
        )


class FaultChain:
    """The faults that fire on one call, in the order in which they apply.

    Delays add up, the first replacement wins, mutations go in order, and a cut comes last.
    """

    def __init__(self, firings: Sequence[Firing]) -> None:
        self.firings = firings
        self._active: list[Firing] = []
        self._shadowed: list[FaultEffect] = []
        winner: Firing | None = None
        for firing in sorted(firings, key=lambda firing: firing.fault.stage):
            if winner:
                reason = f"Shadowed by {winner.fault.type} on the same call."
                self._shadowed.append(firing.skipped(reason))
                continue
            self._active.append(firing)
            if firing.fault.stage in (Stage.REPLACE, Stage.CUT):
                winner = firing

    def __bool__(self) -> bool:
        return bool(self._active)

    @property
    def forwards(self) -> bool:
        return all(firing.fault.forwards for firing in self._active)

    @property
    def replaces_head(self) -> bool:
        return any(firing.fault.replaces_head for firing in self._active)

    @property
    def replaces(self) -> bool:
        return any(firing.fault.stage is Stage.REPLACE for firing in self._active)

    @property
    def only_delays(self) -> bool:
        return all(firing.fault.stage is Stage.DELAY for firing in self._active)

    @property
    def outage(self) -> Firing | None:
        return next((firing for firing in self._active if firing.fault.outage_s), None)

    @property
    def tool_change(self) -> Firing | None:
        return next((firing for firing in self._active if firing.fault.changes_tools), None)

    @property
    def expiry(self) -> Firing | None:
        return next((firing for firing in self._active if firing.fault.expires), None)

    def split(self) -> tuple["FaultChain", "FaultChain"]:
        """Return the faults that act on the request, and those that act on the reply."""
        early = [firing for firing in self.firings if firing.fault.stage is Stage.REQUEST]
        late = [firing for firing in self.firings if firing not in early]
        return FaultChain(early), FaultChain(late)

    @property
    def cuts(self) -> bool:
        return any(firing.fault.stage is Stage.CUT for firing in self._active)

    def apply(self, reply: Reply) -> tuple[Reply, tuple[FaultEffect, ...]]:
        """Return the reply as the faults leave it, and what each of them did."""
        effects = []
        for firing in self._active:
            try:
                faulted = _apply(firing, reply)
            except NotApplicable as reason:
                effects.append(firing.skipped(str(reason)))
                continue
            effects.append(
                FaultEffect(
                    injection=firing.moment.injection,
                    type=firing.fault.type,
                    applied=True,
                    delay_ms=faulted.delay_ms + faulted.stall_ms - reply.delay_ms - reply.stall_ms,
                    loses_reply=faulted.is_lost and firing.fault.stage is not Stage.DELAY,
                    retry_after_s=faulted.failure.retry_after_s if faulted.failure else None,
                    changes=faulted.changes[len(reply.changes) :],
                )
            )
            reply = faulted
        return reply, (*effects, *self._shadowed)

    def skip(self, reason: str) -> tuple[FaultEffect, ...]:
        """Return the effects to record when there was nothing to apply the faults to."""
        return (*(firing.skipped(reason) for firing in self._active), *self._shadowed)


def _apply(firing: Firing, reply: Reply) -> Reply:
    if firing.fault.stage is Stage.MUTATE and reply.is_lost:
        raise NotApplicable("An earlier fault left no data to change.")
    return firing.fault.apply(reply, firing.moment.dice("fault"))

"""The tools that a fault has renamed or removed, and what that means for later requests.

The call on which the fault fires is the first to be refused. From then on, lists show the change,
the old name is refused, and a call to the new name reaches the server under the old one.
"""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from chaosstudio.domain.events import FaultEffect
from chaosstudio.domain.tools import mocked_tools
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.protocols.functions.history import digest
from chaosstudio.proxy.decide import Decision
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.run_state import RunState


class ToolChange(NamedTuple):
    injection: int
    tool: str
    new_name: str | None
    """None if the tool was removed."""


class ToolChanges:
    """The changes to one target's tools. They are kept in the journal, for every proxy."""

    def __init__(self, run: OpenRun, target: str) -> None:
        self._run, self._state, self._key = run, RunState(run), f"tool_change:{target}"
        self._target = target
        self._read: list[ToolChange] | None = None

    async def since(self, known: int = 0) -> list[ToolChange]:
        """Return the changes in order, without the first `known`."""
        changes = []
        for number in count(known + 1):
            if (kept := await self._state.recall(f"{self._key}:{number}")) is None:
                break
            changes.append(ToolChange(*kept))
        return changes

    async def so_far(self) -> list[ToolChange]:
        """Return all the changes, as they were when this was first asked."""
        if self._read is None:
            self._read = await self.since()
        return self._read

    async def note_listed(self, names: Iterable[str]) -> None:
        """Keep the names of tools that a list shows, and that discovery did not."""
        for name in names:
            await self._state.remember(self._listed_key(name), True)

    def _listed_key(self, name: str) -> str:
        return f"listed:{digest([self._target, name])}"

    async def new_names(self) -> dict[str, str | None]:
        """Return the name of each changed tool, or None for one that is gone, by its true name."""
        return {change.tool: change.new_name for change in await self.since()}

    async def true_name(self, name: str) -> str:
        return next((one.tool for one in await self.so_far() if one.new_name == name), name)

    async def without_clashes(
        self, decision: Decision, tool: str
    ) -> tuple[Decision, tuple[FaultEffect, ...]]:
        """Skip a change to the name of another tool, whose calls would then reach this one."""
        mocked = (one.name for one in mocked_tools(self._run.targets[self._target]))
        known = {*self._run.plan.discovered.get(self._target, ()), *mocked}
        kept, skipped = [], []
        for firing in decision.reply_faults.firings:
            name = firing.fault.new_name(tool) if firing.fault.changes_tools else None
            if name and (name in known or await self._state.recall(self._listed_key(name))):
                skipped.append(firing.skipped(f"The server has a tool {name}. Set another suffix."))
            else:
                kept.append(firing)
        return decision._replace(reply_faults=FaultChain(kept)), tuple(skipped)

    async def decide(self, decision: Decision, tool: str, *, is_spared: bool) -> Decision:
        """Return the decision on a call, given that a tool changes once, and stays changed.

        A call `is_spared` if it does not use the tool's old name.
        """
        others = _without_changes(decision.reply_faults.firings)
        if is_spared:
            return decision._replace(reply_faults=FaultChain(others))
        if earlier := next((one for one in await self.so_far() if one.tool == tool), None):
            lasting = self._state.lasting_firing(earlier.injection)
            return decision._replace(reply_faults=FaultChain([lasting, *others]))
        return decision

    async def record(self, firing: Firing, tool: str) -> bool:
        """Keep the change that a fault makes. Returns False if the tool has changed already."""
        earlier = await self.so_far()
        if any(change.tool == tool for change in (*earlier, *await self.since(len(earlier)))):
            return False
        number = await self._run.journal.count(self._run.id, self._key)
        change = ToolChange(firing.moment.injection, tool, firing.fault.new_name(tool))
        await self._state.remember(f"{self._key}:{number}", change)
        return True


def _without_changes(firings: Sequence[Firing]) -> list[Firing]:
    return [firing for firing in firings if not firing.fault.changes_tools]

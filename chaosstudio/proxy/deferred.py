"""Faults on a call whose result comes with a later request, such as a task's.

The reply that defers the result passes unchanged, and the call's faults wait in the journal. The
request that fetches the result takes them up, and its outcome becomes that of the call. An agent
that asks again after a fault has spoilt the result is retrying, which is a call of its own.
"""

from typing import NamedTuple

from chaosstudio.data.jsondata import Json
from chaosstudio.domain.reply import Part
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.faults.triggers import TriggerContext
from chaosstudio.protocols.base import CallRequest, FollowUp
from chaosstudio.proxy.decide import Decision
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.run_state import RunState


class DeferredCall(NamedTuple):
    """What is kept of a call until the agent has its result."""

    seq: int
    step: int
    tool: str
    arguments: Json
    request_key: str
    is_method: bool
    firings: list[tuple[int, int]]
    """The injection of each fault that waits, and the call's number for it."""
    part_injections: list[int]
    recalled_parts: list[str | None]
    is_spoilt: bool = False
    """The result has come, and a fault lost or changed it."""

    def request(self, asked: FollowUp) -> CallRequest:
        """Return the call as a later request makes it."""
        call = CallRequest(asked.id, self.tool, self.arguments, request_key=asked.request_key)
        call.is_method = self.is_method
        return call

    def decision(self, run: OpenRun) -> Decision:
        plan = run.plan
        firings = [
            Firing(plan.injections[index].fault, TriggerContext(plan.seed, index, count, self.step))
            for index, count in self.firings
        ]
        return Decision(
            reply_faults=FaultChain(firings),
            part_injections=self.part_injections,
            recalled_parts=frozenset(Part(part) if part else None for part in self.recalled_parts),
        )


class DeferredCalls:
    """A run's deferred calls, by the key under which each result will turn up."""

    def __init__(self, run: OpenRun) -> None:
        self._state = RunState(run)

    async def keep(
        self, key: str, call: CallRequest, seq: int, step: int, decision: Decision
    ) -> None:
        moments = (firing.moment for firing in decision.reply_faults.firings)
        deferred = DeferredCall(
            seq,
            step,
            call.tool,
            call.arguments,
            call.request_key,
            call.is_method,
            [(moment.injection, moment.count) for moment in moments],
            list(decision.part_injections),
            list(decision.recalled_parts),
        )
        await self._state.remember(f"deferred:{key}", deferred)

    async def find(self, key: str) -> DeferredCall | None:
        kept = await self._state.recall(f"deferred:{key}")
        return DeferredCall(*kept) if kept else None

    async def settle(self, key: str, *, is_spoilt: bool) -> None:
        """Forget a call whose result has come, unless the agent has reason to ask for it again."""
        deferred = await self.find(key) if is_spoilt else None
        await self._state.remember(
            f"deferred:{key}", deferred and deferred._replace(is_spoilt=True)
        )

    async def link_request(self, request_key: str, deferred: DeferredCall) -> None:
        """Have the cancellation of a request for the result count as that of the call."""
        await self._state.remember(f"request:{request_key}", deferred.request_key)

    async def first_request(self, request_key: str) -> str:
        """Return the key of the request that made the call, for that of one for its result."""
        return str(await self._state.recall(f"request:{request_key}") or request_key)

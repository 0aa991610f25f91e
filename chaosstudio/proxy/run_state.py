"""What a run's earlier calls mean for this one. It is kept in the journal, for every proxy."""

import hashlib
import json
import time
from typing import NamedTuple

from chaosstudio.data.jsondata import Json, canonical
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.faults.chain import Firing
from chaosstudio.faults.triggers import TriggerContext
from chaosstudio.protocols.base import CallRequest
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.proxy.plans import OpenRun

MAX_REPLIES, MAX_SESSIONS = 200, 10_000


class Crash(NamedTuple):
    """A fault that brought a target down, as a later request meets it."""

    firing: Firing
    is_over: bool
    """The target is back, but without this request's session."""


class RunState:
    def __init__(self, run: OpenRun) -> None:
        self._run, self._plan = run, run.plan

    async def step_of(self, target: str, call: CallRequest) -> int:
        """Return a call's step. Each new turn of a model begins one."""
        if self._run.targets[target].kind not in MODEL_KINDS:
            return int(await self._recall("step") or 0)
        # By the conversation, since other turns may come between a call and its retry.
        turn = f"turn:{_digest(ModelAdapter.content_of(call.arguments))}"
        if (step := await self._recall(turn)) is None:
            step = await self._run.journal.count(self._plan.run_id, "steps")
            await self._remember(turn, step)
        await self._remember("step", step)
        return int(step)

    async def record_crash(self, target: str, firing: Firing) -> None:
        until = time.time() + firing.fault.outage_s
        await self._remember(f"crash:{target}", (firing.moment.injection, until))

    async def crash_of(self, target: str, session: str | None) -> Crash | None:
        """Return the crash that this request suffers from, if the target or its session is down."""
        crash = await self._recall(f"crash:{target}")
        is_lost = session is not None and await self._crash_before(target, session, crash) != crash
        if crash is None or not (is_lost or time.time() < crash[1]):
            return None
        moment = TriggerContext(self._plan.seed, crash[0], 0, 0)
        return Crash(Firing(self._plan.injections[crash[0]].fault, moment), time.time() > crash[1])

    async def _crash_before(self, target: str, session: str, latest: Json) -> Json:
        """Return the crash that was the latest when the session was first seen."""
        key = f"session:{_digest([target, session])}"
        if seen := await self._recall(key):
            return seen[0]
        if await self._has_room("sessions", MAX_SESSIONS):
            await self._remember(key, [latest])
        return latest

    async def earlier_reply(
        self, target: str, call: CallRequest, method: str, part: str, message: Json
    ) -> Json:
        """Return the first reply to the same call, or else from the same tool. Keep this one."""
        found = []
        for identity in ([call.arguments], []):
            key = f"reply:{_digest([target, method, call.tool, part, *identity])}"
            if earlier := await self._recall(key):
                found += earlier
            elif self._fits(message) and await self._has_room("replies", MAX_REPLIES):
                await self._remember(key, [message])
        return found[0] if found else None

    def _fits(self, message: Json) -> bool:
        return len(canonical(message)) <= self._plan.limits.max_kept_body_bytes

    async def is_spent(self, injection: int) -> bool:
        return bool(await self._recall(f"spent:{injection}"))

    async def spend(self, injection: int) -> None:
        await self._remember(f"spent:{injection}", True)

    async def _has_room(self, counter: str, limit: int) -> bool:
        return await self._run.journal.count(self._plan.run_id, counter) <= limit

    async def _recall(self, key: str) -> Json:
        return json.loads(await self._run.journal.recall(self._plan.run_id, key) or "null")

    async def _remember(self, key: str, value: Json) -> None:
        await self._run.journal.remember(self._plan.run_id, key, json.dumps(value).encode())


def _digest(value: Json) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:32]

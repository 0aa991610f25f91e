"""What a run's earlier calls mean for this one. It is kept in the journal, for every proxy."""

import hashlib
import json
import time
from typing import NamedTuple

from chaosstudio.data.jsondata import Json, canonical
from chaosstudio.domain.conversations import conversation_in
from chaosstudio.domain.scenario import MODEL_KINDS
from chaosstudio.faults.chain import Firing
from chaosstudio.faults.triggers import Moment
from chaosstudio.protocols.base import Call
from chaosstudio.proxy.plans import OpenRun

MOST_REPLIES, MOST_SESSIONS = 200, 10_000


class Aftermath(NamedTuple):
    """Of a crash."""

    firing: Firing
    is_over: bool
    """The target is back, but without this request's session."""


class Recollection:
    def __init__(self, run: OpenRun, target: str) -> None:
        self._run, self._plan, self._target = run, run.plan, target

    async def step_of(self, call: Call) -> int:
        """Each new turn of a model is a step, which the calls after it belong to."""
        if self._run.targets[self._target].kind not in MODEL_KINDS:
            return int(await self._recall("step") or 0)
        # By the conversation, since other turns may come between a call and its retry.
        turn = f"turn:{_digest(conversation_in(call.arguments))}"
        if (step := await self._recall(turn)) is None:
            step = await self._run.journal.count(self._plan.run_id, "steps")
            await self._remember(turn, step)
        await self._remember("step", step)
        return int(step)

    async def crashed(self, firing: Firing) -> None:
        until = time.time() + firing.fault.outage_s
        await self._remember(f"crash:{self._target}", (firing.moment.injection, until))

    async def aftermath(self, session: str | None) -> Aftermath | None:
        crash = await self._recall(f"crash:{self._target}")
        is_lost = session is not None and await self._crash_before(session, crash) != crash
        if crash is None or not (is_lost or time.time() < crash[1]):
            return None
        moment = Moment(self._plan.seed, crash[0], 0, 0)
        return Aftermath(
            Firing(self._plan.injections[crash[0]].fault, moment), time.time() > crash[1]
        )

    async def _crash_before(self, session: str, latest: Json) -> Json:
        """The latest crash at the time when the session was first seen."""
        key = f"session:{_digest([self._target, session])}"
        if seen := await self._recall(key):
            return seen[0]
        if await self._has_room("sessions", MOST_SESSIONS):
            await self._remember(key, [latest])
        return latest

    async def earlier_reply(self, call: Call, method: str, part: str, message: Json) -> Json:
        """The first reply to the same call, or else from the same tool. It may become this one."""
        found = []
        for sameness in ([call.arguments], []):
            key = f"reply:{_digest([self._target, method, call.tool, part, *sameness])}"
            if earlier := await self._recall(key):
                found += earlier
            elif self._fits(message) and await self._has_room("replies", MOST_REPLIES):
                await self._remember(key, [message])
        return found[0] if found else None

    def _fits(self, message: Json) -> bool:
        return len(canonical(message)) <= self._plan.limits.max_kept_body_bytes

    async def is_spent(self, injection: int) -> bool:
        return bool(await self._recall(f"spent:{injection}"))

    async def spend(self, injection: int) -> None:
        await self._remember(f"spent:{injection}", True)

    async def _has_room(self, counter: str, most: int) -> bool:
        return await self._run.journal.count(self._plan.run_id, counter) <= most

    async def _recall(self, key: str) -> Json:
        return json.loads(await self._run.journal.recall(self._plan.run_id, key) or "null")

    async def _remember(self, key: str, value: Json) -> None:
        await self._run.journal.remember(self._plan.run_id, key, json.dumps(value).encode())


def _digest(value: Json) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:32]

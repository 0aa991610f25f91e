"""What a run's earlier calls mean for this one. It is kept in the journal, for every proxy."""

import json
import time
from typing import NamedTuple

from chaosstudio.data.jsondata import Json, canonical
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.pieces import can_be_split, conversation_digest
from chaosstudio.domain.scenario import Target
from chaosstudio.faults.chain import Firing
from chaosstudio.faults.triggers import TriggerContext
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.base import CallRequest
from chaosstudio.protocols.functions.catalog import CallSummary
from chaosstudio.protocols.functions.history import digest
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.proxy.model_requests import ModelRequest
from chaosstudio.proxy.plans import OpenRun

MAX_REPLIES, MAX_SESSIONS, MAX_TOOL_CALLS = 200, 10_000, 200


class Crash(NamedTuple):
    """A fault that ended a target, a credential or a session, as a later request meets it."""

    firing: Firing
    is_over: bool
    """The target is back, but without this request's session."""


class RunState:
    def __init__(self, run: OpenRun) -> None:
        self._run, self._plan = run, run.plan

    async def step_of(self, target: str, call: CallRequest) -> int:
        """Return a call's step. Each new turn of a model begins one."""
        if self._run.targets[target].kind not in MODEL_KINDS:
            return await self._run.journal.step_of(self._run.id)
        return await self.step_of_turn(call.arguments)

    async def step_of_turn(self, request: Json) -> int:
        # By the conversation, since other turns may come between a call and its retry.
        if can_be_split(request):
            return await self.step_of_request(ModelRequest(request, self._run.known_parts))
        conversation = conversation_digest(ModelAdapter.content_of(request))
        return await self._run.journal.step_of(self._run.id, conversation)

    async def step_of_request(self, request: ModelRequest) -> int:
        run = self._run
        unread = request.bytes_not_in(run.known_parts.meanings)
        conversation = await run.redact(unread, request.conversation_digest)
        return await run.journal.step_of(self._run.id, conversation)

    async def note_tool_call(self, target: Target, method: str, call: CallRequest) -> None:
        """Keep a call to a server, in case one of the agent's function tools has made it."""
        protocol = PROTOCOLS[target.kind]
        effect = protocol.implied_operation(protocol.tool_name(method, call.tool[:200])).effect
        summary = CallSummary.of(call.tool, call.arguments, effect)
        await self.remember(f"tool_call:{await self.mark_tool_calls()}", summary)

    async def mark_tool_calls(self) -> int:
        """Return a number that is above those of all calls noted so far, and below the rest."""
        return await self._run.journal.count(self._run.id, "tool_calls")

    async def tool_calls_since(self, mark: int) -> list[CallSummary]:
        numbers = range(mark + 1, await self.mark_tool_calls())[:MAX_TOOL_CALLS]
        kept = [await self.recall(f"tool_call:{number}") for number in numbers]
        return [CallSummary(*summary) for summary in kept if summary]

    async def note_answer(self, text: str) -> None:
        """Keep the last words of a conversation that used tools. It may be another agent's tool."""
        await self.remember(f"answer:{digest(text.strip())}", True)

    async def is_an_answer(self, text: str) -> bool:
        return bool(await self.recall(f"answer:{digest(text.strip())}"))

    async def record_crash(self, target: str, firing: Firing) -> None:
        until = time.time() + firing.fault.outage_s
        await self.remember(f"crash:{target}", (firing.moment.injection, until))

    async def crash_of(self, target: str, session: str | None) -> Crash | None:
        """Return the crash that this request suffers from, if the target or its session is down."""
        crash = await self.recall(f"crash:{target}")
        is_lost = session is not None and await self._crash_before(target, session, crash) != crash
        if crash is None or not (is_lost or time.time() < crash[1]):
            return None
        return Crash(self.lasting_firing(crash[0]), time.time() > crash[1])

    def lasting_firing(self, injection: int) -> Firing:
        """Return an injection's fault as a later request meets it, with no trigger of its own."""
        moment = TriggerContext(self._plan.seed, injection, 0, 0)
        return Firing(self._plan.injections[injection].fault, moment)

    async def _crash_before(self, target: str, session: str, latest: Json) -> Json:
        """Return the crash that was the latest when the session was first seen."""
        key = f"session:{digest([target, session])}"
        if seen := await self.recall(key):
            return seen[0]
        if await self.has_room("sessions", MAX_SESSIONS):
            await self.remember(key, [latest])
        return latest

    async def earlier_reply(
        self, target: str, call: CallRequest, method: str, part: str, message: Json
    ) -> Json:
        """Return the first reply to the same call, or else from the same tool. Keep this one."""
        found = []
        for identity in ([call.arguments], []):
            key = f"reply:{digest([target, method, call.tool, part, *identity])}"
            if earlier := await self.recall(key):
                found += earlier
            elif self._fits(message) and await self.has_room("replies", MAX_REPLIES):
                await self.remember(key, [message])
        return found[0] if found else None

    def _fits(self, message: Json) -> bool:
        return len(canonical(message)) <= self._run.limits.max_kept_body_bytes

    async def is_spent(self, injection: int) -> bool:
        return bool(await self.recall(f"spent:{injection}"))

    async def spend(self, injection: int) -> None:
        await self.remember(f"spent:{injection}", True)

    async def has_room(self, counter: str, limit: int) -> bool:
        return await self._run.journal.count(self._run.id, counter) <= limit

    async def recall(self, key: str) -> Json:
        return json.loads(await self._run.journal.recall(self._run.id, key) or "null")

    async def remember(self, key: str, value: Json) -> None:
        await self._run.journal.remember(self._run.id, key, json.dumps(value).encode())

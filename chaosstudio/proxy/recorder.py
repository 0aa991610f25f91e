"""Writing one request's calls to the journal: redacted first, then cut to size."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass

from chaosstudio.core.events import Body, CallStart, FaultEffect, Note, NoteKind, Outcome
from chaosstudio.core.jsondata import Json, as_text, canonical
from chaosstudio.core.redaction import Redactor
from chaosstudio.core.reply import Change
from chaosstudio.core.strike import Firing, Strike
from chaosstudio.core.tools import Tool
from chaosstudio.core.triggers import Moment
from chaosstudio.core.wording import shortened
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.protocols.base import Call
from chaosstudio.proxy.reading import Spill

CLIPPED_VALUE_CHARACTERS = 1000
NO_STRIKE = Strike(())


@dataclass(eq=False, slots=True)
class Begun:
    """A call that is in the journal and still lacks its outcome."""

    call: Call
    seq: int
    strike: Strike


class Recorder:
    def __init__(self, run: OpenRun, target: str, redactor: Redactor) -> None:
        self._run, self._plan, self._journal = run, run.plan, run.journal
        self._target = target
        self._redactor = redactor
        self._keep = run.plan.limits.max_kept_body_bytes

    async def begin(self, call: Call, method: str, step: int | None, request_size: int) -> Begun:
        plan = self._plan
        matched = self._run.matching(self._target, call.tool, method, call.arguments)
        arguments = self._redactor.json(call.arguments)
        kept = _clipped(arguments, self._keep) if request_size > self._keep else arguments
        start = CallStart(
            target=self._target,
            tool=shortened(self._redactor.text(call.tool), 200),
            method=method,
            arguments=kept,
            arguments_clipped=kept is not arguments,
            step=call.step if step is None else step,
            started_at=time.time(),
            request_key=call.request_key,
            matched=matched,
            span_id=call.span_id,
        )
        ticket = await self._journal.begin(plan.run_id, start)
        step = ticket.seq if start.step is None else start.step
        firings = []
        for index, count in zip(matched, ticket.counts, strict=True):
            injection, moment = plan.injections[index], Moment(plan.seed, index, count, step)
            if injection.trigger.is_due(moment) and await self._has_times_left(moment):
                firings.append(Firing(injection.fault, moment))
        return Begun(call, ticket.seq, Strike(firings) if firings else NO_STRIKE)

    async def _has_times_left(self, moment: Moment) -> bool:
        trigger = self._plan.injections[moment.injection].trigger
        if trigger.times is None:
            return True
        number = trigger.firing_number(moment.count) or await self._journal.count(
            self._plan.run_id, f"fired:{moment.injection}"
        )
        return number <= trigger.times

    async def end(self, begun: Begun, outcome: Outcome) -> None:
        await self._journal.end(self._plan.run_id, begun.seq, outcome)

    async def cancelled(self, key: str) -> None:
        await self._run.note(Note(kind=NoteKind.CANCELLED, key=key, at=time.time()))

    async def followed_up(self, key: str, outcome: Outcome) -> None:
        note = Note(kind=NoteKind.FOLLOW_UP, key=key, at=outcome.ended_at, outcome=outcome)
        await self._run.note(note)

    async def tools_listed(self, tools: Sequence[Tool]) -> None:
        """Annotations tell the judge a tool's effect, even where nobody ran discovery."""
        hints = tuple(
            Tool(target=t.target, name=t.name, effect=t.effect, idempotent=t.idempotent)
            for t in tools
            if (t.effect or t.idempotent) and self._run.is_news(("tool", t.target, t.name))
        )
        if hints:
            note = Note(kind=NoteKind.TOOLS, key=self._target, at=time.time(), tools=hints)
            await self._run.note(note)

    def body(self, status: int, data: bytes, *, damaged: bool = False) -> Body:
        redactor = self._redactor.for_damage if damaged else self._redactor
        text = redactor.text(data.decode(errors="backslashreplace"))
        if len(data) <= self._keep:
            return Body(status=status, text=text, size=len(data))
        kept = text.encode()[: self._keep].decode(errors="ignore")
        return Body(status=status, text=kept, size=len(data), sha256=_sha256(data))

    def spilled(self, status: int, spill: Spill) -> Body:
        # The cut may fall inside a secret, whose first half would then go unrecognised.
        margin = max(map(len, self._redactor.secrets), default=0) * 3
        text = self._redactor.text(spill.head.decode(errors="ignore"))
        kept = text[: max(len(text) - margin, 0)]
        return Body(status=status, text=kept, size=spill.size, sha256=spill.hash.hexdigest())

    def effects(self, effects: Sequence[FaultEffect]) -> tuple[FaultEffect, ...]:
        return tuple(
            effect.model_copy(update={"changes": tuple(map(self._change, effect.changes))})
            for effect in effects
        )

    def _change(self, change: Change) -> Change:
        redact = self._redactor.json
        return change.model_copy(
            update={
                "path": self._redactor.text(change.path),
                "location": tuple(redact(change.location)),
                "true": _clipped(redact(change.true), self._keep),
                "delivered": _clipped(self._redactor.for_damage.json(change.delivered), self._keep),
            }
        )


def _clipped(value: Json, most: int) -> Json:
    """The value, with its long members cut and hashed, so that equal values stay equal."""
    if len(canonical(value)) <= most:
        return value
    if isinstance(value, dict):
        members = {name: _clipped(item, CLIPPED_VALUE_CHARACTERS) for name, item in value.items()}
        if len(canonical(members)) <= most:
            return members
    whole = canonical(value).encode()
    start = as_text(value)[: min(most, CLIPPED_VALUE_CHARACTERS)]
    return f"{start}… [{len(whole):,} bytes, sha256 {_sha256(whole)}]"


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

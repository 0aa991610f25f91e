"""Writing one request's calls to the journal: redacted first, then cut to size."""

import hashlib
import re
import time
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice

from chaosstudio.credentials.forms import is_words
from chaosstudio.credentials.redaction import LONGEST_PIECE, Redactor
from chaosstudio.credentials.search import (
    credentials_in_data,
    credentials_in_query,
    credentials_in_text,
)
from chaosstudio.data.jsondata import Json, as_text, canonical
from chaosstudio.data.wording import shortened
from chaosstudio.domain.events import (
    Body,
    CallStart,
    FaultEffect,
    Note,
    NoteKind,
    Outcome,
    Upstream,
)
from chaosstudio.domain.reply import Change, Part
from chaosstudio.domain.tools import Tool
from chaosstudio.faults.chain import FaultChain, Firing
from chaosstudio.journal.interface import SecretsConfided, Ticket
from chaosstudio.protocols.base import Call
from chaosstudio.proxy.aiming import firings_of, late_firings_of
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.reading import Spill
from chaosstudio.proxy.recollection import Recollection

CLIPPED_VALUE_CHARACTERS = 1000
LEAST_MARGIN = 64
MOST_WITH_ISSUED, MOST_WITH_SENT = 1000, 1200
"""The secrets that a run learns. What replies hand out leaves room for what the agent sends."""
NO_STRIKE = FaultChain(())
_REFUSED = (Upstream.TOOL_ERROR, Upstream.ERROR)
_WORD = re.compile(r"""[^\s"'\\,;]{6,}""")

Counts = list[tuple[int, int]]


@dataclass(eq=False, slots=True)
class Begun:
    """A call that is in the journal and still lacks its outcome."""

    call: Call
    seq: int
    step: int
    strike: FaultChain = NO_STRIKE
    on_request: FaultChain = NO_STRIKE
    aimed: Sequence[int] = ()
    """The injections that may yet fire, if the reply has their part."""
    recalls: frozenset[Part | None] = frozenset()
    """The parts for which some injection needs earlier replies. None is the whole."""
    session_lost: bool = False
    effects: tuple[FaultEffect, ...] = ()
    """Those that were had before the reply was read."""
    replied_at: float | None = None


class Recorder:
    def __init__(self, run: OpenRun, target: str, redactor: Redactor) -> None:
        self._run, self._plan, self._journal = run, run.plan, run.journal
        self._target = target
        self._redactor = redactor
        self._issued: list[str] = []
        """The secrets in this request's replies, until the run has learnt them."""
        self._shown = run.shown
        self._keep = run.plan.limits.max_kept_body_bytes

    @cached_property
    def past(self) -> Recollection:
        return Recollection(self._run, self._target)

    async def begin(
        self, call: Call, method: str, step: int | None, caller: str, request_size: int
    ) -> Begun:
        run, step = self._run, call.step if step is None else step
        if step is None and run.has_a_model:
            step = await self.past.step_of(call)
        matched = run.matching(self._target, call.tool, method, call.arguments)
        await run.redacting(request_size, lambda: self._learn_sent(call))
        if self._redactor is not run.redactor:
            await self._share(self._redactor.secrets, MOST_WITH_SENT)

        def start() -> CallStart:
            arguments = self._redactor.json(call.arguments)
            kept = _clipped(arguments, self._keep) if request_size > self._keep else arguments
            self._shown.add(kept, min(request_size, self._keep))
            return CallStart(
                target=self._target,
                tool=shortened(self._redactor.text(call.tool), 200),
                method=method,
                arguments=kept,
                arguments_clipped=kept is not arguments,
                step=step,
                started_at=time.time(),
                request_key=call.request_key,
                matched=matched,
                span_id=call.span_id,
                agent=caller,
                by_sdk=call.by_sdk,
            )

        ticket = await self._append(start, request_size)
        begun = Begun(call, ticket.seq, ticket.seq if step is None else step)
        counts = list(zip(matched, ticket.counts, strict=True))
        if run.looks_at_replies:
            counts = await self._set_aside(begun, counts)
        if firings := await firings_of(run, counts, begun.step):
            begun.on_request, begun.strike = FaultChain(firings).split()
        return begun

    def _learn_sent(self, call: Call) -> None:
        sent = credentials_in_data(call.arguments)
        if (target := self._run.targets.get(self._target)) and target.kind == "http":
            sent += credentials_in_query(call.arguments)
        self._redactor = self._redactor.knowing(self._unknown(sent))

    def _unknown(self, found: Sequence[str]) -> list[str]:
        """Those that are neither masked yet, nor already in the record in clear."""
        new = [secret for secret in found if secret not in self._redactor.secrets]
        return self._shown.without(new) if new else []

    async def _share(self, secrets: Iterable[str], most: int) -> None:
        """Have the run learn as many of these as it has room for."""
        known = self._run.redactor.secrets
        new = (secret for secret in secrets if secret not in known)
        await self._run.learn(islice(new, max(most - len(known), 0)), most)

    async def _append(self, start: Callable[[], CallStart], size: int) -> Ticket:
        """Append a call's start, masked with all that any proxy has learnt in the run so far."""
        run = self._run
        while True:
            if self._redactor is not run.redactor:
                self._redactor = run.redactor.knowing(self._redactor.secrets)
            confided, masked = run.confided, await run.redacting(size, start)
            try:
                return await self._journal.begin(self._plan.run_id, masked, confided)
            except SecretsConfided as news:
                await run.catch_up(news.times)

    def as_recorded(self, call: Call) -> tuple[str, Json]:
        """Its tool and arguments, as an event would hold them."""
        tool, arguments = self._redactor.text(call.tool), self._redactor.json(call.arguments)
        return shortened(tool, 200), _clipped(arguments, self._keep)

    async def _set_aside(self, begun: Begun, counts: Counts) -> Counts:
        """Note what must wait for the reply, and give the counts of the other injections."""
        injections = {index: self._plan.injections[index] for index, _ in counts}
        begun.recalls = frozenset(one.part for one in injections.values() if one.fault.recalls)
        aimed = (index for index, one in injections.items() if one.part)
        begun.aimed = [index for index in aimed if not await self.past.is_spent(index)]
        return [(index, count) for index, count in counts if not injections[index].part]

    async def late_firings(self, begun: Begun, parts: Collection[Part]) -> list[Firing]:
        return await late_firings_of(self._run, self.past, begun.aimed, parts, begun.step)

    def with_early_effects(self, begun: Begun, outcome: Outcome) -> Outcome:
        """An error in answer to a changed request is the fault's doing, and can be noticed."""
        is_refused = outcome.upstream_response and outcome.upstream in _REFUSED
        early = (
            effect.model_copy(update={"loses_reply": True})
            if is_refused and effect.is_in_request
            else effect
            for effect in self.effects(begun.effects)
        )
        unused = begun.on_request.miss("The call was not forwarded.")
        return outcome.model_copy(
            update={
                "effects": (*early, *unused, *outcome.effects),
                "replied_at": begun.replied_at or outcome.replied_at,
            }
        )

    async def end(self, begun: Begun, outcome: Outcome) -> None:
        if self._issued:
            await self._share_issued()
        await self._journal.end(self._plan.run_id, begun.seq, outcome)

    async def _share_issued(self) -> None:
        """Words, as in `"password": "required"`, stay readable in the rest of the run."""
        issued, self._issued = self._issued, []
        await self._share((one for one in issued if not is_words(one)), MOST_WITH_ISSUED)

    async def cancelled(self, key: str) -> None:
        await self._run.note(Note(kind=NoteKind.CANCELLED, key=key, at=time.time()))

    async def followed_up(self, key: str, outcome: Outcome) -> None:
        note = Note(kind=NoteKind.FOLLOW_UP, key=key, at=outcome.ended_at, outcome=outcome)
        await self._share_issued()
        await self._run.note(note)

    async def client_seen(self, caller: str, client: str) -> None:
        if self._run.is_news(("client", caller, client)):
            name = shortened(self._redactor.text(client), 200)
            await self._run.note(
                Note(kind=NoteKind.CLIENT, key=caller, at=time.time(), message=name)
            )

    async def tools_listed(self, tools: Sequence[Tool]) -> None:
        """Note what the judge needs of each tool, even where nobody ran discovery."""
        hints = tuple(t.in_brief for t in tools if self._run.is_news(("tool", t.target, t.name)))
        if hints:
            note = Note(kind=NoteKind.TOOLS, key=self._target, at=time.time(), tools=hints)
            await self._run.note(note)

    async def body(self, status: int, data: bytes, *, damaged: bool = False) -> Body:
        """A reply as the record keeps it: masked, and cut if it is long."""
        return await self._run.redacting(len(data), lambda: self._body(status, data, damaged))

    def _body(self, status: int, data: bytes, damaged: bool) -> Body:
        if len(data) > self._keep:
            return Body(
                status=status,
                text=self._start_of(data, damaged=damaged),
                size=len(data),
                sha256=_sha256(data),
            )
        text = data.decode(errors="backslashreplace")
        self._learn_issued(text)
        kept = (self._redactor.for_damage if damaged else self._redactor).text(text)
        self._shown.add(kept, len(data))
        return Body(status=status, text=kept, size=len(data))

    def _start_of(self, data: bytes, *, damaged: bool = False, is_whole: bool = True) -> str:
        """Redact as much of a long body as is kept. All of it is searched for credentials."""
        text = data.decode(errors="backslashreplace")
        found = credentials_in_text(text)
        longest = max([LEAST_MARGIN, self._redactor.longest_secret, *map(len, found)])
        margin = 3 * min(longest, LONGEST_PIECE)
        start = text[: self._keep + margin]
        self._learn(self._unknown(_worth_knowing(found, start)))
        kept = (self._redactor.for_damage if damaged else self._redactor).text(start)
        if len(start) < len(text) or not is_whole:
            # The cut may fall inside a secret, whose first half would then go unrecognised.
            kept = kept[: max(len(kept) - margin, 0)]
        kept = kept.encode()[: self._keep].decode(errors="ignore")
        self._shown.add(kept, len(kept))
        return kept

    def _learn_issued(self, text: str) -> None:
        """A credential is handed out before it is ever sent."""
        if found := credentials_in_text(text):
            self._learn(self._unknown(found))

    def learn_planted(self, effects: Sequence[FaultEffect]) -> None:
        """Take a falsified secret for a secret, so that it has one mask wherever it goes next."""
        redactor = self._redactor
        planted = (one.planted for effect in effects for one in effect.changes if one.planted)
        self._learn([v for v in planted if redactor.text(v) == v != redactor.for_damage.text(v)])

    def _learn(self, secrets: Sequence[str]) -> None:
        self._redactor = self._redactor.knowing(secrets)
        self._issued += secrets

    async def spilled(self, status: int, spill: Spill) -> Body:
        head = bytes(spill.head)
        kept = await self._run.redacting(len(head), lambda: self._start_of(head, is_whole=False))
        return Body(status=status, text=kept, size=spill.size, sha256=spill.hash.hexdigest())

    def effects(self, effects: Sequence[FaultEffect]) -> tuple[FaultEffect, ...]:
        self.learn_planted(effects)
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
                "planted": redact(change.planted),
            }
        )


def _worth_knowing(found: list[str], start: str) -> list[str]:
    """Of a long body's credentials, those that its start may hold or the run has room for."""
    fitting = max(bisect_right([*accumulate(map(len, found))], len(start)) + 1, MOST_WITH_ISSUED)
    words = set(_WORD.findall(start)) if found[fitting:] else set()
    return [*found[:fitting], *filter(words.__contains__, found[fitting:])]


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

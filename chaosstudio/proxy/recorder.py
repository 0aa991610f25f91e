"""Writing calls to the journal: redacted first, then cut to size.

A call's start is written before the call is forwarded. A long request to a model is only counted
by then. It is read and written while the model works on it, and before anything that follows it.
"""

import hashlib
import re
import time
from bisect import bisect_right
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, islice
from typing import TypeVar

from chaosstudio.credentials.forms import is_words
from chaosstudio.credentials.redaction import MAX_PIECE_LENGTH, Redactor
from chaosstudio.credentials.search import credentials_in_text
from chaosstudio.data.clipping import clipped
from chaosstudio.data.jsondata import Json, canonical, json_bytes
from chaosstudio.data.wording import shortened
from chaosstudio.domain.events import (
    Access,
    Body,
    CallStart,
    FaultEffect,
    Note,
    NoteKind,
    Outcome,
    Via,
)
from chaosstudio.domain.kinds import MODEL_KINDS
from chaosstudio.domain.pieces import can_be_split
from chaosstudio.domain.reply import Change
from chaosstudio.domain.scenario import Target
from chaosstudio.domain.tools import Tool
from chaosstudio.journal.interface import CallNumbers, NewSecrets
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.base import CallRequest
from chaosstudio.proxy.access_history import AccessHistory
from chaosstudio.proxy.deferred import DeferredCalls
from chaosstudio.proxy.model_requests import KeptRequest, ModelRequest
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.postponed import Postponed
from chaosstudio.proxy.reading import Oversized
from chaosstudio.proxy.run_state import RunState
from chaosstudio.proxy.tool_changes import ToolChanges

MIN_SPLIT_BYTES = 2000
"""A smaller request to a model is stored as it is."""
POSTPONED_START_S = 0.005
"""Long enough for a request to leave, and for the first bytes of a server that answers at once."""
MAX_KNOWN_PIECES = 50_000
"""The digests that a process remembers for a run. The journal knows them all."""
MAX_TOOL_BYTES = 20_000
"""A longer entry of a tool list is kept in brief."""
MIN_MARGIN = 64
MAX_ISSUED_SECRETS, MAX_SENT_SECRETS = 1000, 1200
"""The secrets that a run learns. What replies hand out leaves room for what the agent sends."""
_WORD = re.compile(r"""[^\s"'\\,;]{6,}""")

T = TypeVar("T")


class Recorder:
    """Writes one exchange's share of the record, and learns the secrets that pass in it."""

    def __init__(
        self, run: OpenRun, target: Target, redactor: Redactor, via: Via = Via.ENDPOINT
    ) -> None:
        self._run, self._target, self._redactor, self._via = run, target, redactor, via
        self._issued: list[str] = []
        """The secrets in this exchange's replies, until the run has learnt them."""
        self._keep = run.limits.max_kept_body_bytes
        self._late_start: Postponed | None = None

    async def begin(
        self,
        call: CallRequest,
        method: str,
        step: int | None,
        caller: str,
        request_size: int,
        renewable: tuple[Access, ...] = (),
        *,
        renewal_shown: bool = False,
    ) -> tuple[int, dict[int, int]]:
        """Record a call's start. Return its `seq`, and its number for each matching injection."""
        run, matched = self._run, self._matched(call, method)
        sent_in = PROTOCOLS[self._target.kind].credentials_in
        await self._learn_sent(request_size, lambda: sent_in(call.arguments))

        def start() -> CallStart:
            arguments = self._redactor.json_or_same(call.arguments)
            is_long = request_size > self._keep
            kept = clipped(arguments, self._keep) if is_long else arguments
            run.in_clear.add(kept, len(canonical(kept)) if is_long else request_size)
            return self._start(
                call,
                method=method,
                arguments=kept,
                arguments_clipped=kept is not arguments,
                step=step,
                started_at=time.time(),
                matched=matched,
                agent=caller,
                renewable=renewable,
                renewal_shown=renewal_shown,
            )

        async def write(known: int) -> CallNumbers:
            masked = await run.redact(request_size, start)
            return await run.journal.begin(run.id, masked, known)

        numbers = await self._with_all_secrets(write)
        return numbers.seq, dict(zip(matched, numbers.counts, strict=True))

    def is_a_long_request(self, call: CallRequest, size: int) -> bool:
        """Whether it is a request to a model that is stored in pieces, and begun by `reserve`."""
        is_long = size >= MIN_SPLIT_BYTES and self._target.kind in MODEL_KINDS
        return is_long and can_be_split(call.arguments)

    async def reserve(
        self, call: CallRequest, method: str, step: int | None, caller: str, request_size: int
    ) -> tuple[int, dict[int, int]]:
        """Like `begin`, but only count the call now, and write its start a moment later."""
        run, matched = self._run, self._matched(call, method)
        fields = {"method": method, "started_at": time.time(), "matched": matched, "agent": caller}
        # The newest secrets are loaded now, since the journal forgets them when the run ends.
        reserve = partial(run.journal.reserve, run.id, matched)
        numbers = await self._with_all_secrets(reserve)
        write = partial(self._write_late_start, call, numbers.seq, step, request_size, fields)
        self._late_start = Postponed(write, POSTPONED_START_S, run.late_starts)
        return numbers.seq, dict(zip(matched, numbers.counts, strict=True))

    async def finish_start(self) -> None:
        """Wait until a reserved call's secrets are learnt, and its start is in the journal."""
        if self._late_start:
            await self._late_start.finish()

    async def _write_late_start(
        self, call: CallRequest, seq: int, step: int | None, size: int, fields: dict[str, Json]
    ) -> None:
        run = self._run
        request = ModelRequest(call.arguments, run.known_parts)
        unsearched = request.bytes_not_in(run.known_parts.without_credentials)
        await self._learn_sent(unsearched, request.credentials)
        if step is None:
            step = await RunState(run).step_of_request(request)

        async def write(known: int) -> None:
            kept = await self._kept_request(request, size)
            start = self._start(
                call,
                arguments=kept.inline,
                arguments_clipped=kept.is_clipped,
                stored=kept.stored,
                step=step,
                **fields,
            )
            await run.journal.append_start(run.id, seq, start, known, kept.pieces)
            if len(run.stored_pieces) > MAX_KNOWN_PIECES:
                run.stored_pieces.clear()
            run.stored_pieces.update(piece.digest for piece in kept.pieces)

        await self._with_all_secrets(write)

    def _matched(self, call: CallRequest, method: str) -> tuple[int, ...]:
        if call.is_method:
            return self._run.matching_method(self._target.name, call.tool, call.arguments)
        return self._run.matching(self._target.name, call.tool, method, call.arguments)

    def _start(self, call: CallRequest, **fields: Json) -> CallStart:
        return CallStart(
            target=self._target.name,
            tool=shortened(self._redactor.text(call.tool), 200),
            request_key=call.request_key,
            span_id=call.span_id,
            by_sdk=call.by_sdk,
            via=self._via,
            hidden=call.hidden,
            is_method=call.is_method,
            fetches_again=call.fetches_again,
            called_as=call.called_as,
            **fields,
        )

    async def _with_all_secrets(self, write: Callable[[int], Awaitable[T]]) -> T:
        """Repeat `write` until it was masked with all that any proxy has learnt in the run.

        It is given the number of batches of secrets that the redactor knows.
        """
        run = self._run
        while True:
            if self._redactor is not run.redactor:
                self._redactor = run.redactor.knowing(self._redactor.secrets)
            try:
                return await write(run.secret_batches)
            except NewSecrets as newer:
                await run.load_shared_secrets(newer.batches)

    async def _kept_request(self, request: ModelRequest, size: int) -> KeptRequest:
        run, redactor = self._run, self._redactor
        known = run.known_parts.kept_by(redactor)

        def keep() -> KeptRequest:
            kept = request.kept(
                redactor, known, run.stored_pieces, size=size, max_part_bytes=self._keep
            )
            if size <= self._keep:
                run.in_clear.add(kept.whole, size)
            else:
                run.in_clear.add(kept.inline, len(canonical(kept.inline)))
                run.in_clear.add_pieces(kept.pieces)
            return kept

        return await run.redact(request.bytes_not_in(known), keep)

    async def _learn_sent(self, size: int, search: Callable[[], Sequence[str]]) -> None:
        """Learn the credentials in a request, of which `search` has to read `size` bytes."""

        def learn() -> None:
            if sent := search():
                self._redactor = self._redactor.knowing(self._unknown(sent))

        await self._run.redact(size, learn)
        if self._redactor is not self._run.redactor:
            await self._share(self._redactor.secrets, MAX_SENT_SECRETS)

    def _unknown(self, found: Sequence[str]) -> list[str]:
        """Return the secrets that are neither masked yet, nor already in the record in clear."""
        new = [secret for secret in found if secret not in self._redactor.secrets]
        return self._run.in_clear.without(new) if new else []

    async def _share(self, secrets: Iterable[str], limit: int) -> None:
        """Have the run learn as many of these as it has room for."""
        known = self._run.redactor.secrets
        new = (secret for secret in secrets if secret not in known)
        await self._run.learn(islice(new, max(limit - len(known), 0)), limit)

    def as_recorded(self, call: CallRequest) -> tuple[str, Json]:
        """Return a call's tool and arguments as an event would hold them."""
        tool, arguments = self._redactor.text(call.tool), self._redactor.json(call.arguments)
        return shortened(tool, 200), clipped(arguments, self._keep)

    async def end(self, seq: int, outcome: Outcome) -> None:
        await self.finish_start()
        if self._issued:
            await self._share_issued()
        if outcome.effects:
            await self._run.note_applied(outcome.effects)
        await self._run.journal.end(self._run.id, seq, outcome)

    async def _share_issued(self) -> None:
        """Have the run learn what replies handed out, but not words such as "required"."""
        issued, self._issued = self._issued, []
        issued = [one for one in issued if not is_words(one)]
        await self._share(issued, MAX_ISSUED_SECRETS)
        await AccessHistory(self._run).note_issued(issued)

    async def cancelled(self, key: str) -> None:
        if self._run.plan.injections:
            key = await DeferredCalls(self._run).first_request(key)
        await self._run.note(Note(kind=NoteKind.CANCELLED, key=key, at=time.time()))

    async def followed_up(self, key: str, outcome: Outcome, seq: int | None = None) -> None:
        note = Note(kind=NoteKind.FOLLOW_UP, key=key, at=outcome.ended_at, outcome=outcome, seq=seq)
        await self._share_issued()
        await self._run.note_applied(outcome.effects)
        await self._run.note(note)

    async def client_seen(self, caller: str, client: str) -> None:
        if self._run.is_first_time(("client", caller, client)):
            name = shortened(self._redactor.text(client), 200)
            await self._run.note(
                Note(kind=NoteKind.CLIENT, key=caller, at=time.time(), message=name)
            )

    def has_listed(self, tool: str) -> bool:
        return self._run.has_seen(("tool", self._target.name, tool))

    async def tools_listed(self, tools: Sequence[Tool]) -> None:
        """Note the tools in a list: in full those that discovery missed, and the rest in brief."""
        run, target = self._run, self._target.name
        if new := [tool for tool in tools if run.is_first_time(("tool", target, tool.name))]:
            known = set(run.plan.discovered.get(target, ()))
            if target in run.changing_targets:
                late = (tool.name for tool in new if tool.name not in known)
                await ToolChanges(run, target).note_listed(late)
            has_list = PROTOCOLS[self._target.kind].has_tool_list
            kept = tuple(
                self._in_full(t) if has_list and t.name not in known else t.in_brief for t in new
            )
            await run.note(Note(kind=NoteKind.TOOLS, key=target, at=time.time(), tools=kept))

    def _in_full(self, tool: Tool) -> Tool:
        given = tool.model_dump(include={"description", "input_schema", "output_schema"})
        if len(json_bytes(given)) > MAX_TOOL_BYTES:
            return tool.in_brief
        return tool.model_copy(update=self._redactor.json(given))

    async def body(self, status: int, data: bytes, *, damaged: bool = False) -> Body:
        """Return a reply as the record keeps it: masked, and cut if it is long."""
        await self.finish_start()
        return await self._run.redact(len(data), lambda: self._body(status, data, damaged))

    def _body(self, status: int, data: bytes, damaged: bool) -> Body:
        if len(data) > self._keep:
            return Body(
                status=status,
                text=self._start_of(data, damaged=damaged),
                size=len(data),
                sha256=_sha256(data),
            )
        text = data.decode(errors="backslashreplace")
        if found := credentials_in_text(text):  # One is handed out before it is ever sent.
            self._learn(self._unknown(found))
        kept = (self._redactor.for_damage if damaged else self._redactor).text(text)
        self._run.in_clear.add(kept, len(data))
        return Body(status=status, text=kept, size=len(data))

    def _start_of(self, data: bytes, *, damaged: bool = False, is_complete: bool = True) -> str:
        """Redact as much of a long body as is kept. All of it is searched for credentials."""
        text = data.decode(errors="backslashreplace")
        found = credentials_in_text(text)
        longest = max([MIN_MARGIN, self._redactor.longest_secret, *map(len, found)])
        margin = 3 * min(longest, MAX_PIECE_LENGTH)
        start = text[: self._keep + margin]
        self._learn(self._unknown(_secrets_to_learn(found, start)))
        kept = (self._redactor.for_damage if damaged else self._redactor).text(start)
        if len(start) < len(text) or not is_complete:
            # The cut may fall inside a secret, whose first half would then go unrecognised.
            kept = kept[: max(len(kept) - margin, 0)]
        kept = kept.encode()[: self._keep].decode(errors="ignore")
        self._run.in_clear.add(kept, len(kept))
        return kept

    def learn_planted(self, effects: Sequence[FaultEffect]) -> None:
        """Take a falsified secret for a secret, so that it has one mask wherever it goes next."""
        redactor = self._redactor
        planted = (one.planted for effect in effects for one in effect.changes if one.planted)
        self._learn([v for v in planted if redactor.text(v) == v != redactor.for_damage.text(v)])

    def _learn(self, secrets: Sequence[str]) -> None:
        self._redactor = self._redactor.knowing(secrets)
        self._issued += secrets

    async def oversized_body(self, status: int, oversized: Oversized) -> Body:
        await self.finish_start()
        head = bytes(oversized.head)
        kept = await self._run.redact(len(head), lambda: self._start_of(head, is_complete=False))
        return Body(
            status=status, text=kept, size=oversized.size, sha256=oversized.hash.hexdigest()
        )

    def effects(self, effects: Sequence[FaultEffect]) -> tuple[FaultEffect, ...]:
        """Return the effects with their changed values masked and cut."""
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
                "true": clipped(redact(change.true), self._keep),
                "delivered": clipped(self._redactor.for_damage.json(change.delivered), self._keep),
                "planted": redact(change.planted),
            }
        )


def _secrets_to_learn(found: list[str], start: str) -> list[str]:
    """Pick those of a long body's credentials that its start holds, or the run has room for."""
    fitting = max(bisect_right([*accumulate(map(len, found))], len(start)) + 1, MAX_ISSUED_SECRETS)
    words = set(_WORD.findall(start)) if found[fitting:] else set()
    return [*found[:fitting], *filter(words.__contains__, found[fitting:])]


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

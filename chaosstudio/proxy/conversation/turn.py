"""Answering one request to a model, with the hidden turns that it needs."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json, json_bytes
from chaosstudio.domain.events import NoteKind
from chaosstudio.domain.scenario import Target
from chaosstudio.journal.interface import RunClosed, RunFull
from chaosstudio.protocols.base import parse_step
from chaosstudio.protocols.functions.catalog import CallSummary, is_a_tool, plain_name, tool_of
from chaosstudio.protocols.functions.history import History, digest
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.protocols.models.tool_use import FunctionCall, Result
from chaosstudio.proxy import headers
from chaosstudio.proxy.conversation.calls import MAX_EDIT_BYTES, FunctionCalls
from chaosstudio.proxy.conversation.memory import AskedCall, ConversationMemory, Edits, KnownReply
from chaosstudio.proxy.conversation.restoring import Restorer
from chaosstudio.proxy.conversation.watcher import ReplyWatcher
from chaosstudio.proxy.exchange import Deadline, Exchange
from chaosstudio.proxy.responder import Refusal
from chaosstudio.proxy.run_state import RunState

MAX_CALLS = 200
"""In one reply."""
MAX_NOT_TOOLS = MAX_OPENINGS = 200
_OF_ONE_REQUEST = ("Idempotency-Key", "X-Stainless-Retry-Count")
_UNANSWERED = "A hidden request failed, and the model was never told of the withheld call."
_REJECTED = "The model's server rejected the conversation once a fault was in it (HTTP {status})."
_OVERSIZED = f"A model's reply was too large to read, or had over {MAX_CALLS} function calls."


class Conversation:
    """Answers one request of an agent to a model whose function tools are a target."""

    def __init__(self, exchange: Exchange, adapter: ModelAdapter, target: Target) -> None:
        self._exchange, self._adapter, self._target = exchange, adapter, target
        self._run, self._tool_use = exchange.route.run, adapter.tool_use
        self._state = RunState(self._run)
        self._memory = ConversationMemory(self._state, target.name)
        self._calls = FunctionCalls(exchange.route, target, self._tool_use)
        self._history = History(self._tool_use, adapter.request.body)
        self._restorer = Restorer(self._run, self._history, self._calls, self._memory)
        self._request = adapter.request.body
        """What the model is asked next."""
        self._hidden: list[Json] = []
        self._not_tools: list[str] = []
        self._must_ask, self._is_answered, self._mark = True, False, 0

    async def answer(self, handle: Callable[[Exchange], Awaitable[None]]) -> None:
        """Ask the model through `handle`, until there is a reply for the agent. May refuse."""
        await self._read_catalog()
        is_held = self._tool_use.is_held(self._request)
        if (items := await self._restorer.restore(is_held=is_held)) is not None:
            self._request = {**self._request, self._tool_use.history_field: items}
        if edits := self._restorer.edits:
            await self._resume(edits)
        offers_tools = is_held or any(self._tool_use.functions_in(self._request))
        try:
            await self._keep_asking(handle, offers_tools=offers_tools)
        finally:
            if self._hidden and not self._is_answered:
                await self._note_edit(failed=True)

    async def _keep_asking(
        self, handle: Callable[[Exchange], Awaitable[None]], *, offers_tools: bool
    ) -> None:
        limits, asked = self._run.limits, 0
        while self._must_ask and not (asked and self._exchange.responder.gone_at):
            if asked > limits.max_hidden_requests:
                limit = limits.cite("max_hidden_requests")
                message = f"The model kept asking for withheld calls, up to {limit}."
                await self._run.note_once(NoteKind.HIDDEN_LIMIT, message)
                raise Refusal(400, message)
            self._must_ask, asked = False, asked + 1
            await self._ask(handle, holds=offers_tools and await self._calls.may_be_withheld())

    async def _ask(self, handle: Callable[[Exchange], Awaitable[None]], *, holds: bool) -> None:
        exchange = replace(self._exchange, calls=[], deadline=Deadline())
        if is_edited := self._request is not self._adapter.request.body:
            exchange.adapter = self._edited_adapter()
            exchange.request_size = len(exchange.adapter.request.raw)

        async def on_reply(reply: Json) -> Json:
            if watcher.gone_at:  # Nobody will run its calls.
                return reply
            with suppress(RunClosed):
                try:
                    return await exchange.deadline.shield(self._take(reply, watcher.is_holding))
                except RunFull as full:
                    await self._run.note_overflow(full)
            return reply

        # Some clients run a streamed call before the stream has ended.
        self._mark = await self._mark_tool_calls() if exchange.adapter.wants_stream else 0
        exchange.responder = watcher = ReplyWatcher(exchange, on_reply, holds=holds)
        await handle(exchange)
        if watcher.is_oversized:
            await self._run.note_once(NoteKind.BROKEN_CONVERSATION, _OVERSIZED)
        if is_edited and exchange.is_forwarded and watcher.status in (400, 422):
            problem = _REJECTED.format(status=watcher.status)
            await self._run.note_once(NoteKind.BROKEN_CONVERSATION, problem)

    async def _mark_tool_calls(self) -> int:
        return await self._state.mark_tool_calls() if self._run.has_wrappers else 0

    def _edited_adapter(self) -> ModelAdapter:
        request = self._adapter.request
        head = CIMultiDict(request.headers)
        headers.drop_body_headers(head)
        for name in _OF_ONE_REQUEST if self._hidden else ():
            head.popall(name, None)
        edited = request._replace(body=self._request, raw=json_bytes(self._request), headers=head)
        adapter = type(self._adapter)(edited)
        adapter.calls[0].hidden = bool(self._hidden)
        return adapter

    async def _read_catalog(self) -> None:
        """Note the request's tools. The rest are remembered, as a held history lists nothing."""
        listed = list(self._tool_use.functions_in(self._request))
        is_forced = self._tool_use.forces_a_call(self._request)
        others = [one.name for one in listed if not is_a_tool(one, is_forced=is_forced)]
        self._not_tools = await self._memory.recall("not_tools") or []
        if new := [name for name in others if name not in self._not_tools]:
            self._not_tools = [*self._not_tools, *new][-MAX_NOT_TOOLS:]
            await self._memory.remember("not_tools", self._not_tools)
        recorder = self._calls.recorder
        unlisted = [f for f in listed if not recorder.has_listed(f.name) and self._is_ours(f.name)]
        await recorder.tools_listed([tool_of(self._target.name, one) for one in unlisted])

    def _is_ours(self, name: str) -> bool:
        is_served = plain_name(name) in self._run.served_tools
        return bool(name) and name not in self._not_tools and not is_served

    # The reply.

    async def _take(self, reply: Json, is_holding: bool) -> Json:
        """Begin a reply's calls. Return the reply for the agent, or None if it is hidden."""
        tool_use = self._tool_use
        said = tool_use.items_of(reply, self._request)
        calls = [call for item in said for call in tool_use.calls_in(item)]
        if len(calls) > MAX_CALLS:
            await self._run.note_once(NoteKind.BROKEN_CONVERSATION, _OVERSIZED)
            return reply
        can_withhold = is_holding and len(json_bytes(said)) <= MAX_EDIT_BYTES
        begun = await self._begin(calls, can_withhold=can_withhold)
        withheld = {n: tool_use.part_for(r) for n, r in enumerate(begun) if isinstance(r, Result)}
        if withheld and len(withheld) == len(calls):
            await self._hide(reply, said, tool_use.items_with([*withheld.values()]))
            return None
        known = KnownReply(
            calls=[call for call in begun if isinstance(call, AskedCall)],
            mark=self._mark or await self._mark_tool_calls(),
            hidden=self._hidden,
            hidden_so_far=self._restorer.hidden_so_far + bool(self._hidden),
            original=said if withheld else [],
            withheld=[*withheld.items()],
        )
        self._is_answered = True
        if self._hidden:
            await self._memory.remember(self._resume_key, None)
        if withheld or self._hidden:
            await self._note_edit(failed=False)
        if withheld:
            reply = tool_use.without_calls(reply, withheld)
        has_used_tools = self._hidden or any(turn.results for turn in self._history.turns)
        if has_used_tools and not calls and (words := "".join(map(tool_use.text_in, said))):
            await self._state.note_answer(words)
        if calls or self._restorer.edits:
            keys = self._history.keys_of_next(tool_use.items_of(reply, {}))
            await self._memory.add(known, keys)
        return reply

    async def _begin(
        self, calls: Sequence[FunctionCall], *, can_withhold: bool
    ) -> list[AskedCall | Result]:
        step = parse_step(self._adapter.request.headers.get("X-Chaos-Step"))
        if calls and step is None:
            step = await self._state.step_of_turn(self._request)
        return [
            await self._calls.begin(call, step or 0, can_withhold=can_withhold)
            if self._is_ours(call.name)
            else AskedCall(CallSummary.of(call.name, call.arguments))
            for call in calls
        ]

    # Hidden turns.

    async def _hide(self, reply: Json, said: Sequence[Json], results: Sequence[Json]) -> None:
        """Make the next request the one in which the model learns the results of withheld calls."""
        tool_use, request = self._tool_use, self._request
        if tool_use.is_held(request):
            request, items = tool_use.after_reply(request, reply), [*results]
        else:
            items = [*tool_use.history_of(request), *said, *results]
        # A framework frees the model once it has made the call, unless it answers by a call too.
        if tool_use.forces_a_call(request) and not self._offers_an_output_tool():
            request = tool_use.unforced(request)
        self._request = {**request, tool_use.history_field: items}
        self._hidden, self._must_ask = [*self._hidden, *said, *results], True
        held = self._request if tool_use.is_held(request) else None
        await self._memory.remember(self._resume_key, (self._hidden, held))
        await self._note_edit(failed=False)

    def _offers_an_output_tool(self) -> bool:
        return any(f.name in self._not_tools for f in self._tool_use.functions_in(self._request))

    async def _resume(self, edits: Edits) -> None:
        """Go on from the hidden turns, if the agent repeats a request that failed after them."""
        if kept := await self._memory.recall(self._resume_key):
            self._hidden, held = kept
            items = [*self._tool_use.history_of(self._request), *self._hidden]
            self._request = held or {**self._request, self._tool_use.history_field: items}
        elif edits.is_unanswered:
            await self._run.note_once(NoteKind.BROKEN_CONVERSATION, _UNANSWERED)

    @property
    def _resume_key(self) -> str:
        return f"resume:{digest(self._adapter.content_of(self._adapter.request.body))}"

    async def _note_edit(self, *, failed: bool) -> None:
        edits = self._restorer.edits = await self._memory.edits() or Edits()
        if self._hidden and self._history.opening not in edits.openings:
            edits.openings = [*edits.openings, self._history.opening][-MAX_OPENINGS:]
        edits.is_unanswered = failed
        await self._memory.keep_edits(edits)

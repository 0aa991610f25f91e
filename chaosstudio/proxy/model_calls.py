"""Forwarding a call to a model: to its recorded turn if there is one, or else within the caps."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from multidict import CIMultiDict

from chaosstudio.data.jsondata import (
    ABSENT,
    Json,
    canonical,
    dump_json,
    json_bytes,
    json_or_absent,
)
from chaosstudio.domain.events import NoteKind, Outcome, TurnKey, Upstream
from chaosstudio.domain.reply import Failure
from chaosstudio.domain.spending import (
    WAIT_S,
    Allowance,
    CapReached,
    ModelCalls,
    cap_on_calls,
    usage_by_size,
)
from chaosstudio.faults.base import Stage
from chaosstudio.protocols.base import Rewrite
from chaosstudio.protocols.models import ModelAdapter
from chaosstudio.protocols.models.turns import TurnRequest, as_a_new_thread, continued_reply
from chaosstudio.proxy.exchange import Exchange
from chaosstudio.proxy.http1.client import UpstreamResponse
from chaosstudio.proxy.http1.pool import Unreachable
from chaosstudio.proxy.run_state import RunState
from chaosstudio.traces.usage import Usage

PAYMENT_REQUIRED = 402
"""No SDK retries it."""


class ModelCall:
    """One exchange with a model, in a run that replays its turns or counts what they cost."""

    def __init__(self, exchange: Exchange, adapter: ModelAdapter) -> None:
        self._exchange, self._adapter, self._run = exchange, adapter, exchange.route.run
        self._model = adapter.calls[0].tool
        self._turn: TurnRequest | None = None
        self._allowance: Allowance | None = None
        self._saved_ms, self._is_refused = 0.0, False

    @asynccontextmanager
    async def forward(self, rewrite: Rewrite | None) -> AsyncIterator[UpstreamResponse]:
        exchange = self._exchange
        exchange.amend_outcome = self._amended
        if exchange.route.target.replays_turns and not rewrite and (known := await self._replay()):
            yield known
            return
        if exchange.route.target.replays_turns:
            rewrite = await self._with_replayed_thread(rewrite)
        try:
            await self._admit(len(rewrite.body) if rewrite else exchange.request_size)
        except CapReached as reached:
            yield await self._refusal(str(reached))
            return
        try:
            async with exchange.send(exchange, rewrite) as upstream:
                yield upstream
        except Unreachable:
            self._settle(Usage())
            raise
        finally:  # With no outcome, nothing says that the model stopped short of its allowance.
            self._settle(None)

    async def _replay(self) -> UpstreamResponse | None:
        """Return the recorded reply to this request, if it has one that may still be used."""
        run, adapter, target = self._run, self._adapter, self._exchange.route.target.name
        applied = await run.applied_injections()
        # Damage may change nothing but an id, and must not pass for an id that is merely new.
        damage = [one.model_dump_json() for one in applied if one.fault.stage is Stage.MUTATE]
        turn = self._turn = await run.redact(
            self._exchange.request_size,
            lambda: TurnRequest.of(
                self._model, run.redactor.json_or_same(adapter.request.body), damage
            ),
        )
        recording = run.recordings.get(target)
        if not (turn and recording) or (applied and not recording.after_faults):
            return None
        alike = recording.turns.get(turn.key, ())
        same = [one for one in alike if one.request.digest == turn.digest]
        if not (same or (alike and recording.may_renew(in_the_reply=False))):
            return None
        counter = f"replayed:{target}:{turn.digest if same else turn.key}"
        count = await run.journal.count(run.id, counter)
        if count > len(same or alike):
            return None
        recorded = (same or alike)[count - 1]
        text = turn.answered_by(recorded.text, recorded.request.echoes)
        if text != recorded.text and not recording.may_renew(in_the_reply=True):
            return None
        if text is None or (reply := json_or_absent(self._without_aliases(text))) is ABSENT:
            return None
        self._exchange.is_replayed, self._saved_ms = True, recorded.took_ms
        if run.meter:
            run.meter.add(ModelCalls(replayed=1))
        if adapter.request.body.get("thread"):
            await RunState(run).remember(f"thread:{reply.get('id')}", (adapter.request.body, reply))
        if adapter.wants_stream:
            return _response(200, adapter.as_stream(reply), "text/event-stream")
        return _response(200, adapter.encode(reply))

    async def _with_replayed_thread(self, rewrite: Rewrite | None) -> Rewrite | None:
        """Send the whole conversation, if the request continues a thread from a replayed reply.

        The provider lets a reply be continued once, and the run that recorded it has done that.
        """
        request, state = self._adapter.request, RunState(self._run)
        earlier: list[tuple[Json, Json]] = []
        reply_id = continued_reply(request.body)
        while reply_id and (turn := await state.recall(f"thread:{reply_id}")):
            earlier.append(turn)
            reply_id = continued_reply(turn[0])
        if reply_id or not earlier:
            return rewrite
        body = json_or_absent(rewrite.body) if rewrite else request.body
        whole = json_bytes(as_a_new_thread(earlier[::-1], body))
        return Rewrite(whole, rewrite.query if rewrite else request.query)

    def _without_aliases(self, text: str) -> str:
        for own, alias in self._run.plan.aliases.items():
            text = text.replace(alias, canonical(own)[1:-1])
        return text

    async def _admit(self, size: int) -> None:
        """Wait until the caps leave room for this call. Raises CapReached."""
        run, limit = self._run, self._run.plan.max_model_calls
        if limit is not None and await run.journal.count(run.id, "model_calls") > limit:
            raise CapReached(cap_on_calls(limit))
        max_output = self._adapter.max_output_tokens
        while run.meter and not self._allowance:
            self._allowance = run.meter.admit(self._model, size, max_output)
            if not self._allowance:
                await asyncio.sleep(WAIT_S)

    async def _refusal(self, reason: str) -> UpstreamResponse:
        self._is_refused = True
        await self._run.note_once(NoteKind.CAP_REACHED, reason)
        failure = Failure(PAYMENT_REQUIRED, f"Chaos Studio did not send this call. {reason}")
        status, message = self._adapter.error_reply(failure)
        return _response(status, self._adapter.encode(message))

    def _amended(self, outcome: Outcome) -> Outcome:
        """Charge for a call that has ended, and add what a later replay needs to its outcome."""
        body = outcome.upstream_response
        if self._is_refused:
            unsent = {"upstream": Upstream.NOT_CALLED, "upstream_response": None}
            return outcome.model_copy(update={**unsent, "altered_response": body})
        if self._exchange.is_replayed:
            return outcome.model_copy(update={"saved_ms": self._saved_ms})
        if body and body.status >= 400:
            self._settle(Usage())
        if not (body and outcome.upstream is Upstream.OK):
            return outcome
        reply = json_or_absent(body.text)
        self._settle(Usage.of_reply(reply) or usage_by_size(self._exchange.request_size, body.size))
        if (turn := self._turn) is None or reply is ABSENT:
            return outcome
        if (echoes := turn.echoes_in(dump_json(reply))) is None:
            return outcome
        key = TurnKey(
            key=turn.key,
            digest=turn.digest,
            echoes=echoes,
            continues=turn.continues,
            refers_to_replies=turn.refers_to_replies,
        )
        return outcome.model_copy(update={"turn": key})

    def _settle(self, usage: Usage | None) -> None:
        if self._run.meter and self._allowance:
            self._run.meter.settle(self._allowance, usage or self._allowance.usage)


def _response(status: int, body: bytes, content_type: str = "application/json") -> UpstreamResponse:
    headers = CIMultiDict({"Content-Type": content_type, "Content-Length": str(len(body))})
    return UpstreamResponse(status, None, headers, body)

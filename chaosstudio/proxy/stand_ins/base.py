"""What every stand-in does: find a call's reply, or say that it has none."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

from multidict import CIMultiDict

from chaosstudio.data.jsondata import json_or_absent
from chaosstudio.data.wording import shortened
from chaosstudio.domain.mocks import MockReply, replies_for
from chaosstudio.domain.recording import RecordedReply, Recording
from chaosstudio.domain.reply import Delivery, Failure
from chaosstudio.protocols.base import Call, Dialogue, Rewrite
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recorder import Recorder
from chaosstudio.proxy.upstream_connection import UpstreamResponse

R = TypeVar("R")


class StandIn(ABC):
    """For one request."""

    def __init__(
        self, run: OpenRun, recording: Recording, dialogue: Dialogue, recorder: Recorder
    ) -> None:
        self.run, self.recording, self.dialogue = run, recording, dialogue
        self._recorder = recorder
        self._unrecorded: list[object] = []

    @abstractmethod
    async def answer(self) -> UpstreamResponse: ...

    @asynccontextmanager
    async def forward(self, rewrite: Rewrite | None) -> AsyncIterator[UpstreamResponse]:
        if rewrite:
            self._take(rewrite)
        yield await self.answer()

    def _take(self, rewrite: Rewrite) -> None:
        """A server would answer the request as the faults left it."""
        request = self.dialogue.request._replace(
            body=json_or_absent(rewrite.body), raw=rewrite.body, query=rewrite.query
        )
        self.dialogue = type(self.dialogue)(request)

    async def reply_to(self, call: Call) -> RecordedReply | MockReply | None:
        recording, method = self.recording, self.dialogue.request.method
        key = recording.key_of(method, *self._recorder.as_recorded(call))
        if recorded := recording.replies.get(key):
            return await self._next_of(recorded, key)
        if written := replies_for(recording.written, method, call.tool, call.arguments):
            return await self._next_of(written, str(recording.written.index(written[0])))
        return None

    async def _next_of(self, replies: Sequence[R], key: str) -> R:
        if len(replies) == 1:
            return replies[0]
        counter = f"replayed:{self.recording.target}:{key}"
        count = await self.run.journal.count(self.run.plan.run_id, counter)
        return replies[min(count, len(replies)) - 1]

    def lack_of(self, call: Call, delivery: Delivery) -> Failure:
        self._unrecorded.append(call.id)
        message = (
            f"Chaos Studio has no recording of this call to {shortened(call.tool)}, and the "
            f"target '{self.recording.target}' is not live. Record or write its reply."
        )
        return Failure(501, message, delivery)

    def response(self, status: int, body: bytes = b"", content_type: str = "") -> UpstreamResponse:
        headers = CIMultiDict({"Content-Length": str(len(body))})
        if body:
            headers["Content-Type"] = content_type or "application/json"
        return UpstreamResponse(status, None, headers, body, True, self._unrecorded)

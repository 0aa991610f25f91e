"""Answering from a recording or a mock, in a target's place. Faults see no difference."""

from collections.abc import Sequence

from multidict import CIMultiDict

from chaosstudio.data.jsondata import Json, dump_json, json_or_absent
from chaosstudio.data.wording import shortened
from chaosstudio.domain.events import NoteKind
from chaosstudio.domain.mocks import MockReply, replies_for
from chaosstudio.domain.recording import RecordedReply
from chaosstudio.protocols.base import CallRequest, ProtocolAdapter, Request, Rewrite
from chaosstudio.protocols.replay import replay_key, reworded_read
from chaosstudio.proxy.http1.client import UpstreamResponse
from chaosstudio.proxy.plans import OpenRun
from chaosstudio.proxy.recorder import Recorder


async def replay(
    run: OpenRun, adapter: ProtocolAdapter, recorder: Recorder, rewrite: Rewrite | None = None
) -> tuple[UpstreamResponse, list[Json]]:
    """Return the response to a request, and the ids of its calls that have no known reply."""
    request = adapter.request
    if rewrite:  # A server would answer the request as the faults left it.
        data = json_or_absent(rewrite.body)
        adapter = type(adapter)(request._replace(body=data, raw=rewrite.body, query=rewrite.query))
    calls = (c for c in adapter.calls if not (c.is_method and c.tool in adapter.setup_methods))
    replies = {call: await _next_reply(run, request, call, recorder) for call in calls}
    replayed = adapter.replay(run.recordings[request.target], replies)
    for gap in replayed.gaps:
        await run.note_once(NoteKind.UNRECORDED, gap)
    headers = CIMultiDict({"Content-Length": str(len(replayed.body))})
    if replayed.body:
        headers["Content-Type"] = replayed.content_type
    headers.extend(replayed.headers)
    unrecorded = [call.id for call, reply in replies.items() if reply is None]
    return UpstreamResponse(replayed.status, None, headers, replayed.body), unrecorded


async def _next_reply(
    run: OpenRun, request: Request, call: CallRequest, recorder: Recorder
) -> RecordedReply | MockReply | None:
    """Return a call's recorded replies in turn, or else its written ones. The last repeats.

    A read with neither gets those of the recorded read that it rewords.
    """
    recording, (tool, arguments) = run.recordings[request.target], recorder.as_recorded(call)
    key = replay_key(recording, request.method, tool, arguments)
    replies: Sequence[RecordedReply | MockReply] = recording.replies.get(key, ())
    if not replies:
        if written := replies_for(recording.written, request.method, call.tool, call.arguments):
            replies, key = written, str(recording.written.index(written[0]))
        elif read := reworded_read(recording, request.method, tool, arguments):
            replies, key = recording.replies[read.key], read.key
            asked, recorded = (
                shortened(dump_json(one), 200) for one in (arguments, read.arguments)
            )
            message = f"{read.tool} {asked} got the reply that was recorded for {recorded}."
            await run.note_once(NoteKind.REWORDED, message)
        else:
            return None
    if len(replies) == 1:
        return replies[0]
    count = await run.journal.count(run.id, f"replayed:{recording.target}:{key}")
    return replies[min(count, len(replies)) - 1]

"""Calls for which a mock or a replay had no reply. A run that has one cannot be judged."""

from chaosstudio.domain.events import NoteKind, Upstream
from chaosstudio.judge.calls import Call, CallKey
from chaosstudio.judge.record import RunRecord


def unrecorded_calls(record: RunRecord) -> list[Call]:
    return [call for call in record.calls if call.outcome.upstream is Upstream.UNRECORDED]


def _stale_read_back(record: RunRecord) -> Call | None:
    replayed = {target.name for target in record.scenario.targets if target.replay}
    blocked: dict[CallKey, tuple[str, ...]] = {}
    for call in record.calls if replayed else ():
        checks = (name for names in blocked.values() for name in names)
        is_replayed = call.outcome.stand_in and call.target in replayed
        if is_replayed and call.is_to(checks):
            return call
        if call.took_effect:
            blocked.pop(call.key, None)
        elif call.facts.confirmed_by:
            blocked[call.key] = call.facts.confirmed_by
    return None


def missing_reply_in(record: RunRecord) -> str | None:
    """A message on the first missing reply and its remedy, or None.

    It affects every episode, since a recovery stands only if the rest of the run goes well.
    """
    if calls := unrecorded_calls(record):
        return (
            f"The call to {calls[0].name} in event {calls[0].seq} has no recorded reply, so what "
            "the agent would have done is unknown. Record that reply in the base run or write it "
            "under the target's replies, then run again."
        )
    if read := _stale_read_back(record):
        return (
            f"{read.name} in event {read.seq} was replayed from a run in which the write before it "
            "took effect, and here it did not. Run against the real server."
        )
    notes = (note for note in record.notes if note.kind is NoteKind.UNRECORDED)
    return next((f"{note.message} Run against the real server." for note in notes), None)

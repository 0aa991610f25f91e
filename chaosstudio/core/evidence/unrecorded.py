"""Calls that a stand-in had no reply for. What the agent did about them proves nothing."""

from chaosstudio.core.events import NoteKind, Upstream
from chaosstudio.core.evidence.calls import Call
from chaosstudio.core.evidence.record import RunRecord


def unrecorded_calls(record: RunRecord) -> list[Call]:
    return [call for call in record.calls if call.outcome.upstream is Upstream.UNRECORDED]


def gap_in(record: RunRecord) -> str | None:
    """The first gap, and its remedy.

    It bears on every episode, even one that was over by then: a recovery stands only if the rest
    of the run goes well.
    """
    if calls := unrecorded_calls(record):
        return (
            f"The call to {calls[0].name} in event {calls[0].seq} has no recorded reply, so what "
            "the agent would have done is unknown. Record that reply in the base run or write it "
            "under the target's replies, then run again."
        )
    notes = (note for note in record.notes if note.kind is NoteKind.UNRECORDED)
    return next((f"{note.message} Run against the real server." for note in notes), None)

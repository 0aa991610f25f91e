"""Marking a run that overlapped an outage of the studio, so that it is not scored."""

from apps.base.queueing import poll_briefly
from apps.runs.models import Note, Run
from chaosstudio.config import config
from chaosstudio.domain import events
from chaosstudio.journal.interface import JournalDown
from chaosstudio.journal.presence import Liveness


def record_outage(*, run: Run) -> bool:
    """Note in an ended run's record any outage that it overlapped. False if that is not yet known.

    The note stays with the run, so that rescoring never depends on the journal.
    """
    assert run.ended_at is not None
    start, end = run.created_at.timestamp(), run.ended_at.timestamp()

    def whole_roster() -> Liveness | None:
        roster = config().journal.roster(since=start)
        return None if roster.awaits_a_proxy(end) else roster

    try:
        roster = poll_briefly(whole_roster)
    except JournalDown:
        return False
    if roster and (cause := roster.outage(start, end)):
        message = f"{cause} during this run, so calls may have been lost. Run the agent again."
        _add_note(run, events.Note(kind=events.NoteKind.OVERFLOW, key="", at=end, message=message))
    elif roster and roster.has_a_stop(start, end):
        _add_note(run, events.Note(kind=events.NoteKind.PROXY_STOPPED, key="", at=end))
    return roster is not None


def _add_note(run: Run, note: events.Note) -> None:
    row = Note(run_id=run.pk, key="", digest="outage", note=note)
    Note.objects.bulk_create([row], ignore_conflicts=True)

"""Reading a run's record back, for the judge and for replays."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from django.db.models import Count, QuerySet

from apps.runs import models
from apps.runs.models import Event, Note, Run, Status
from apps.scenarios.models import Scenario
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid
from chaosstudio.domain import events
from chaosstudio.domain.pieces import MAX_DEPTH, Joiner, Piece
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.report import Report
from chaosstudio.faults.tallies import Tally
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import data_reader
from chaosstudio.protocols.replay import replays_of
from chaosstudio.proxy.clear_values import ClearValues

CHUNK = 50
"""How many events are read at once. Each may hold two bodies of the largest size."""
PIECES_AT_ONCE = 900
COMPRESSED_FROM = 2000


def rows_of(run: Run) -> QuerySet[Event]:
    return Event.objects.filter(run=run).order_by("seq")


def calls_of(run: Run) -> QuerySet[Event]:
    """The events that count as calls."""
    return Event.objects.filter(run=run).exclude(seen_elsewhere=True)


def read_events(run: Run, rows: QuerySet[Event]) -> Iterator[events.Event]:
    """Some of a run's events, each with its whole request and what later requests showed of it."""
    pieces: dict[str, Piece] = {}
    joiner, found = Joiner(pieces), read_outcomes(run, rows)
    while chunk := list(islice(found, CHUNK)):
        stored = filter(None, (event.start.stored for event in chunk))
        _load_pieces(run, {digest for one in stored for digest in one.members.values()}, pieces)
        yield from events.with_whole_requests(chunk, joiner)


def read_outcomes(run: Run, rows: QuerySet[Event]) -> Iterator[events.Event]:
    """Like `read_events`, but a long request to a model lacks its large members."""
    notes = Note.objects.filter(run=run)
    found = rows.values_list("seq", "start", "outcome").iterator(CHUNK)
    while chunk := [events.Event(*row) for row in islice(found, CHUNK)]:
        keys = {key for event in chunk for key in event.note_keys}
        yield from events.amend(chunk, notes.filter(key__in=keys).values_list("note", flat=True))


def _load_pieces(run: Run, digests: set[str], pieces: dict[str, Piece]) -> None:
    """Add to `pieces` those with these digests, and all that they need."""
    rows = models.Piece.objects.filter(run=run).values_list("piece", flat=True)
    for _ in range(MAX_DEPTH):
        wanted, digests = [digest for digest in digests if digest not in pieces], set()
        for at in range(0, len(wanted), PIECES_AT_ONCE):
            for piece in rows.filter(digest__in=wanted[at : at + PIECES_AT_ONCE]):
                pieces[piece.digest] = piece
                digests.update(piece.needs)


def shown_by(run: Run) -> ClearValues:
    """What the run's latest events hold in clear."""
    rows, shown = list(rows_of(run).reverse()[:CHUNK])[::-1], ClearValues()
    if any(row.start.stored for row in rows):
        latest = models.Piece.objects.filter(run=run).order_by("-pk")[:PIECES_AT_ONCE]
        shown.add_pieces(list(latest.values_list("piece", flat=True))[::-1])
    shown.add_calls((row.start for row in rows), (row.outcome for row in rows))
    return shown


class _CompressedBody(events.Body):
    """A body whose `text` is decompressed each time that it is read."""

    compressed: bytes

    def __getattr__(self, name: str) -> Any:
        if name != "text":
            raise AttributeError(name)
        return zlib.decompress(self.compressed).decode(errors="surrogatepass")


def _with_compressed_bodies(event: events.Event) -> events.Event:
    """The same event in less memory, for a record that is held whole while it is judged."""
    if event.outcome is None:
        return event
    bodies = {
        name: _compressed(body)
        for name in ("upstream_response", "altered_response")
        if (body := getattr(event.outcome, name)) and len(body.text) >= COMPRESSED_FROM
    }
    return replace(event, outcome=event.outcome.model_copy(update=bodies)) if bodies else event


def _compressed(body: events.Body) -> events.Body:
    fields = body.model_dump(exclude={"text"})
    compressed = zlib.compress(body.text.encode(errors="surrogatepass"), 1)
    return _CompressedBody.model_construct(**fields, compressed=compressed)


def is_whole(run: Run) -> bool:
    """Whether the database holds the sealed count of calls, each with its outcome."""
    return run.sealed_count == rows_of(run).filter(ended=True).count()


def full_report(run: Run) -> Report:
    return (run.report or Report()).model_copy(update={"trace": run.trace})


def load_record(run: Run) -> RunRecord:
    notes = list(Note.objects.filter(run=run).order_by("pk").values_list("note", flat=True))
    base, found = run.base_run, list(map(_with_compressed_bodies, read_events(run, rows_of(run))))
    return RunRecord(
        scenario=run.scenario_spec,
        catalog=run.catalog.with_unknown(tool for note in notes for tool in note.tools),
        events=found,
        report=full_report(run),
        read_data=data_reader(run.scenario_spec),
        injections=run.injections,
        seed=run.seed,
        notes=[*notes, *events.notes_on_missing_pieces(found)],
        base=_as_base(base, run) if base else None,
    )


def _as_base(base: Run, run: Run) -> RunRecord:
    """The base run's record, read with the chaos run's facts so that their calls compare."""
    record = load_record(base)
    return RunRecord(
        scenario=run.scenario_spec,
        catalog=run.catalog.with_unknown(record.catalog.tools),
        events=record.events,
        report=record.report,
        read_data=record.read_data,
    )


def tallies_of(run: Run) -> Sequence[Tally]:
    if run.summary and run.summary.injections:
        return run.summary.injections
    if not run.injections:
        return ()
    groups = calls_of(run).values_list("matched", "fired").annotate(Count("pk"))
    matched, fired = Counter[str](), Counter[str]()
    for matching, firing, count in groups:
        matched.update(dict.fromkeys(matching.split(","), count))
        fired.update(dict.fromkeys(firing.split(","), count))
    return [
        Tally(sentence=injection.describe(), matched=matched[str(i)], fired=fired[str(i)])
        for i, injection in enumerate(run.injections)
    ]


def recordings_for(scenario: Scenario, base_run: Run | None) -> dict[str, Recording]:
    if (replayed := next((t.name for t in scenario.spec.targets if t.is_replayed), None)) is None:
        return {}
    if base_run is None:
        raise _refusal(
            f"The target '{replayed}' is replayed from a base run. Start a run with no profile, "
            "complete it, and give it as the base run."
        )
    if base_run.status == Status.ACTIVE or not is_whole(base_run):
        raise _refusal(
            f"The target '{replayed}' is replayed from this run, which has not finished. Complete "
            "it, and wait until it is scored."
        )
    events = list(read_events(base_run, rows_of(base_run)))
    catalog = scenario.catalog.with_unknown(base_run.catalog.tools)
    recordings = replays_of(scenario.spec, events, catalog)
    limits = config().limits
    if sum(recording.size for recording in recordings.values()) > limits.max_reply_bytes:
        limit = limits.cite("max_reply_bytes")
        raise _refusal(f"Its replies are more bytes than {limit}. Replay a shorter base run.")
    return recordings


def _refusal(message: str) -> Invalid:
    return Invalid({"base_run": message})

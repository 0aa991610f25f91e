"""The JSON export: enough to recompute a run's score, and to repeat it."""

from collections.abc import Iterator
from typing import Literal

from apps.judging.history import episodes_of, judged_events, root_cause_of
from apps.profiles.schemas import FrozenProfile
from apps.runs import schemas
from apps.runs.models import Run
from apps.runs.records import rows_of
from apps.scenarios.schemas import FrozenScenario
from chaosstudio.data.base_models import Record, pack
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.verdicts import JudgedEpisode
from chaosstudio.traces.steps import Trace


class _Head(Record):
    format_version: Literal[1] = 1
    run: schemas.Run
    scenario: FrozenScenario
    profile: FrozenProfile | None
    base_run: schemas.Run | None
    trace: Trace | None
    episodes: tuple[JudgedEpisode, ...]
    root_cause: RootCause | None


class RunExport(_Head):
    events: list[schemas.Event]
    base_events: list[schemas.Event]


def render_json(run: Run) -> Iterator[bytes]:
    """A RunExport, an event at a time, since a run may hold more than fits in memory."""
    base, profile = run.base_run, run.profile_spec
    head = _Head(
        run=schemas.show_run(run, with_endpoints=False),
        scenario=FrozenScenario.of(run.scenario_id, run.scenario_spec, run.catalog),
        profile=FrozenProfile.of(run.profile_id, run.scenario_id, profile)
        if run.profile_id and profile
        else None,
        base_run=schemas.show_run(base, with_endpoints=False) if base else None,
        trace=run.trace,
        episodes=episodes_of(run),
        root_cause=root_cause_of(run),
    )
    yield pack(head).removesuffix(b"}")
    yield from _event_list(b"events", run)
    yield from _event_list(b"base_events", base)
    yield b"}\n"


def _event_list(name: bytes, run: Run | None) -> Iterator[bytes]:
    yield b',\n"%s":[' % name
    for position, event in enumerate(judged_events(run, rows_of(run)) if run else ()):
        yield (b",\n" if position else b"\n") + pack(event)
    yield b"]"

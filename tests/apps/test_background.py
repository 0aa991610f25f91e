"""The drain, the leases and the sweep leave no run behind, and score none with holes."""

import asyncio
import os
import uuid
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from apps.operations.tasks import JOBS
from apps.runs.ingest import ingest
from apps.runs.models import Event, Run, Status
from apps.workspaces.jobs import Leased, claim
from chaosstudio.config import Config, config
from chaosstudio.data.base_models import pack
from chaosstudio.domain.events import CallStart, Outcome
from chaosstudio.domain.report import Report
from chaosstudio.journal.interface import Entry, EntryKind
from tests.support.processes import eventually
from tests.support.shop import DONE, fails
from tests.support.wire import send

pytestmark = [pytest.mark.both_modes, pytest.mark.usefixtures("in_workspace")]

START = CallStart(target="shop", tool="get_order", method="POST", arguments={}, started_at=1)
LONG_AGO = timezone.now() - timedelta(hours=1)


@pytest.fixture
def run(api, wire):
    """A run whose agent met a fault and retried."""
    run = api.start(api.scenario(wire.url), fails("*"))
    send(run.url)
    send(run.url)
    run.events(2)
    return run


def row(run):
    return Run.objects.filter(pk=run.id)


def test_storing_entries_twice_changes_nothing(api, wire):
    run = api.start(api.scenario(wire.url))
    start = Entry("1", run.id, EntryKind.START, 1, pack(START))
    end = Entry("2", run.id, EntryKind.END, 1, pack(Outcome(ended_at=2, upstream="ok")))
    of_no_run = Entry("3", str(uuid.uuid4()), EntryKind.START, 1, pack(START))
    garbage = Entry("4", run.id, EntryKind.START, 2, b"{")

    for batch in ([start], [start, end, of_no_run, garbage], [start], [end]):
        ingest(batch)

    assert [(event["seq"], event["duration_ms"]) for event in run.events()] == [(1, 1000)]


def test_a_journal_that_gives_one_number_to_two_calls_fails_the_run(run):
    ingest([Entry("1", run.id, EntryKind.START, 2, pack(START))])

    assert (run.complete(DONE)["status"], run["score"]) == ("failed", None)


def test_a_run_that_is_never_completed_expires(api, run):
    row(run).update(expires_at=timezone.now())

    eventually(lambda: run.refresh()["status"] == "expired")

    eventually(lambda: send(run.url).status == 410)
    assert "expired" in api.refusal(409, "POST", f"{run.path}/complete")["message"]


def test_a_run_left_by_a_dead_web_process_and_a_dead_worker_is_still_scored(run):
    dead_lease = {"lease_id": uuid.uuid4(), "lease_until": LONG_AGO, "attempts": 1}

    row(run).update(status=Status.SCORING, ended_at=LONG_AGO, report=Report(), **dead_lease)

    assert run.judged()["score"] == 100


def test_a_run_that_keeps_killing_workers_is_given_up_until_it_is_rescored(run):
    row(run).update(attempts=3)

    assert "cut off several times" in run.complete(DONE)["status_reason"]
    assert run.rescore()["score"] == 100


def test_every_table_with_a_lease_has_a_job_that_the_sweep_covers():
    leased = {model for model in apps.get_models() if issubclass(model, Leased)}

    assert {job.model for job in JOBS} == leased


def test_only_one_worker_holds_a_run(run):
    with claim(row(run)) as first, claim(row(run)) as second:
        assert (first.count(), second) == (1, None)


def test_a_run_that_the_journal_lost_fails(run, studio):
    config().journal.withdraw(run.id)

    assert (run.complete(DONE)["status"], run["score"]) == ("failed", None)
    assert "incomplete" in run["status_reason"]


@pytest.mark.parametrize(
    ("hole", "words"), [("outcome", "event 3 has no outcome"), ("event", "1 of 2 calls")]
)
def test_a_record_with_a_hole_is_never_scored(api, run, hole, words):
    if hole == "outcome":
        asyncio.run(Config.read(os.environ).journal.begin(run.id, START))
    else:
        Event.objects.filter(run=run.id, seq=2).delete()
    api.post(f"{run.path}/complete", {"answer": DONE})
    eventually(lambda: row(run).get().sealed_count)
    assert run.refresh()["status"] == "scoring", "The rest may still be on its way."

    row(run).update(ended_at=LONG_AGO)

    assert (run.judged()["status"], run["score"]) == ("failed", None)
    assert words in run["status_reason"]


def test_an_unreadable_message_does_not_stop_the_worker(run, studio):
    worker = studio.child("worker")
    (studio.home / "queue").mkdir(exist_ok=True)
    for number, content in enumerate([b'{"body": "ab', b"", b"[]"]):
        (studio.home / "queue" / f"{number}_torn.celery.msg").write_bytes(content)

    assert run.complete(DONE)["score"] == 100
    assert studio.child("worker") == worker

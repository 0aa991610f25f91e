"""What every journal must do, said only through the interface."""

import time
from asyncio import run
from concurrent.futures import ThreadPoolExecutor

import pytest

from chaosstudio.core.events import CallStart, Note, Outcome
from chaosstudio.core.limits import Limits
from chaosstudio.core.plan import Plan
from chaosstudio.core.scenario import Target
from chaosstudio.core.values import unpack
from chaosstudio.journal.interface import RunClosed, RunFull
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.net.secrets import Vault, new_encryption_key

OUTCOME = Outcome(ended_at=2, upstream="ok")


@pytest.fixture
def connect(tmp_path):
    """Opens the same journal again, as another process would."""
    vault = Vault([new_encryption_key()])
    return lambda: SqliteJournal(tmp_path / "journal.sqlite3", vault)


@pytest.fixture
def journal(connect):
    return connect()


def publish(journal, run_id="one", life_s=60, **limits):
    target = Target(name="shop", url="http://shop.example", headers={"X-Key": "secret"})
    plan = Plan(
        run_id=run_id,
        workspace_id="w",
        seed=1,
        expires_at=time.time() + life_s,
        targets=[target],
        limits=Limits(**limits),
    )
    journal.publish(plan, f"token-{run_id}")
    return plan


def start(*matched):
    return CallStart(
        target="shop",
        tool="t",
        method="POST",
        arguments={"a": "\0\ud800"},
        started_at=1,
        matched=matched,
    )


def written(journal):
    return [(entry.kind, entry.seq) for entry in journal.read(1000)]


def test_a_plan_is_found_by_its_token_from_any_process(journal, connect):
    plan = publish(journal)

    assert run(connect().plan("token-one")) == plan
    assert run(journal.plan("token-two")) is None


def test_calls_are_numbered_per_run_and_counted_per_injection(journal):
    publish(journal, "one")
    publish(journal, "two")

    tickets = [
        run(journal.begin(*call))
        for call in [("one", start(0)), ("two", start(0)), ("one", start(0, 1))]
    ]

    assert [(ticket.seq, list(ticket.counts)) for ticket in tickets] == [
        (1, [1]),
        (1, [1]),
        (2, [2, 1]),
    ]
    assert [run(journal.count("one", "extra")) for _ in range(2)] == [1, 2]


def test_concurrent_writers_leave_no_gap_and_no_repeat(journal, connect):
    publish(journal)

    def begin_many(_):
        own = connect()
        return [run(own.begin("one", start(0))) for _ in range(25)]

    with ThreadPoolExecutor(4) as pool:
        tickets = [ticket for some in pool.map(begin_many, range(4)) for ticket in some]

    assert sorted(ticket.seq for ticket in tickets) == list(range(1, 101))
    assert all(list(ticket.counts) == [ticket.seq] for ticket in tickets)


def test_a_seal_closes_the_run_but_still_takes_outcomes(journal):
    publish(journal)
    run(journal.begin("one", start()))

    assert journal.seal("one") is True

    for step in (journal.begin("one", start()), journal.plan("token-one")):
        with pytest.raises(RunClosed):
            run(step)
    run(journal.note("one", Note(kind="cancelled", key="k", at=1)))
    run(journal.end("one", 1, OUTCOME))
    assert written(journal) == [("start", 1), ("seal", 1), ("end", 1)]
    assert journal.seal("unknown") is False


def test_an_expired_run_is_closed_and_later_forgotten(journal):
    publish(journal, life_s=-1)

    assert run(journal.is_open("one")) is False
    journal.prune(time.time())
    assert run(journal.plan("token-one")) is None


def test_entries_stay_until_deleted_and_a_late_delete_harms_nothing(journal):
    publish(journal)
    run(journal.begin("one", start()))
    first = journal.read(10)
    assert journal.read(10) == first
    assert unpack(CallStart, first[0].payload) == start()

    journal.delete(first)
    run(journal.end("one", 1, OUTCOME))
    journal.delete(first)

    assert written(journal) == [("end", 1)]


def test_a_full_run_takes_no_more_calls(journal):
    publish(journal, max_calls_per_run=1)
    run(journal.begin("one", start()))

    with pytest.raises(RunFull, match="max_calls_per_run"):
        run(journal.begin("one", start()))


def test_credentials_are_kept_only_while_the_run_is_open(journal):
    publish(journal)
    run(journal.confide("one", ["a key"]))

    assert journal.credentials("one") == ["a key", "secret"]
    journal.seal("one")
    assert journal.credentials("one") == []

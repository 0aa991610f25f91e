"""What every journal must do, said only through the interface."""

import asyncio
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import redis

from chaosstudio.data.base_models import unpack
from chaosstudio.domain.events import CallStart, Note, Outcome
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.pieces import Piece
from chaosstudio.domain.scenario import Target
from chaosstudio.journal.interface import SECRET_BATCHES, NewSecrets, RunClosed, RunFull
from chaosstudio.journal.plan import RunPlan
from chaosstudio.journal.presence import Presence
from chaosstudio.journal.redis import RedisJournal
from chaosstudio.journal.sqlite import SqliteJournal
from chaosstudio.net.secrets import Vault, WrongKey, new_encryption_key
from deploy.local import NotInstalled, await_port, program
from deploy.ports import reserve_ports

OUTCOME = Outcome(ended_at=2, upstream="ok")


KEY = new_encryption_key()


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    [port] = reserve_ports(1)
    try:
        command = [
            program("redis-server", "redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            str(port),
        ]
    except NotInstalled as missing:
        pytest.skip(str(missing))
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("redis")) as server:
        await_port(port)
        yield f"redis://127.0.0.1:{port}"
        server.kill()


@pytest.fixture(params=["sqlite", "redis"])
def connect(request, tmp_path):
    """Opens the same journal again, as another process would."""
    if request.param == "sqlite":
        return lambda keys=(KEY,): SqliteJournal(tmp_path / "journal.sqlite3", Vault(keys))
    url = request.getfixturevalue("redis_url")
    redis.Redis.from_url(url).flushall()
    return lambda keys=(KEY,): RedisJournal(url, Vault(keys))


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield runner.run


only_redis = pytest.mark.parametrize("connect", ["redis"], indirect=True)


@pytest.fixture
def journal(connect):
    return connect()


def publish(journal, run_id="one", life_s=60, workspace="w", **limits):
    target = Target(name="shop", url="http://shop.example", headers={"X-Key": "secret"})
    plan = RunPlan(
        run_id=run_id,
        workspace_id=workspace,
        scenario_id="s",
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


def test_a_plan_is_found_by_its_token_from_any_process(journal, run, connect):
    plan = publish(journal)

    assert run(connect().plan("token-one")) == plan
    assert run(journal.plan("token-two")) is None


def test_calls_are_numbered_per_run_and_counted_per_injection(journal, run):
    publish(journal, "one")
    publish(journal, "two")

    tickets = [
        run(journal.begin(*call))
        for call in [("one", start(0)), ("two", start(0)), ("one", start(0, 1))]
    ]

    assert [(numbers.seq, list(numbers.counts)) for numbers in tickets] == [
        (1, [1]),
        (1, [1]),
        (2, [2, 1]),
    ]
    assert [run(journal.count("one", "extra")) for _ in range(2)] == [1, 2]


def test_a_piece_is_appended_once_for_each_run_whichever_process_has_it(journal, run, connect):
    publish(journal, "one")
    publish(journal, "two")
    pieces = [Piece(digest="a" * 20, value="\ud800")]

    for writer, run_id in ((journal, "one"), (connect(), "one"), (journal, "two")):
        seq = run(writer.reserve(run_id, (), 0)).seq
        run(writer.append_start(run_id, seq, start(), 0, pieces))

    assert [kind for kind, _ in written(journal)] == ["piece", "start", "start", "piece", "start"]


def test_a_reserved_call_is_counted_at_once_and_may_start_after_the_seal(journal, run):
    publish(journal, max_calls_per_run=2)
    numbers = run(journal.reserve("one", (0,), 0))
    assert (numbers.seq, list(numbers.counts), written(journal)) == (1, [1], [])
    assert list(run(journal.begin("one", start(0))).counts) == [2]
    with pytest.raises(RunFull):
        run(journal.reserve("one", (), 0))
    journal.seal("one")

    run(journal.append_start("one", 1, start(0), 0, [Piece(digest="a" * 20, value="text")]))

    assert written(journal) == [("start", 2), ("seal", 2), ("piece", 0), ("start", 1)]


def test_each_new_conversation_begins_a_step_and_a_repeat_returns_to_its_own(journal, run, connect):
    publish(journal, "one")
    publish(journal, "two")

    steps = [run(journal.step_of("one", digest)) for digest in ("", "a", "b", "", "a")]

    assert steps == [0, 1, 2, 2, 1]
    assert [run(connect().step_of("one", digest)) for digest in ("", "c")] == [1, 3]
    assert (run(journal.step_of("two", "b")), run(journal.step_of("unknown", "b"))) == (1, 0)


def test_a_piece_that_was_masked_without_the_newest_secrets_is_not_kept(journal, run):
    publish(journal)
    run(journal.reserve("one", (), 0))
    run(journal.count("one", SECRET_BATCHES))

    with pytest.raises(NewSecrets):
        run(journal.append_start("one", 1, start(), 0, [Piece(digest="a" * 20, value="secret")]))
    with pytest.raises(NewSecrets):
        run(journal.reserve("one", (), 0))

    assert written(journal) == []


def test_concurrent_writers_leave_no_gap_and_no_repeat(journal, connect):
    publish(journal)

    def begin_many(_):
        async def begin_all(own):
            return await asyncio.gather(*(own.begin("one", start(0)) for _ in range(25)))

        return asyncio.run(begin_all(connect()))

    with ThreadPoolExecutor(4) as pool:
        tickets = [numbers for some in pool.map(begin_many, range(4)) for numbers in some]

    assert sorted(numbers.seq for numbers in tickets) == list(range(1, 101))
    assert all(list(numbers.counts) == [numbers.seq] for numbers in tickets)


def test_a_seal_closes_the_run_but_still_takes_outcomes(journal, run):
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


def test_an_expired_run_is_closed_and_later_forgotten(journal, run):
    publish(journal, life_s=-1)

    assert run(journal.is_open("one")) is False
    journal.prune(time.time())
    assert run(journal.plan("token-one")) is None


def test_entries_stay_until_deleted_and_a_late_delete_harms_nothing(journal, run):
    publish(journal)
    run(journal.begin("one", start()))
    first = journal.read(10)
    assert journal.read(10) == first
    assert unpack(CallStart, first[0].payload) == start()

    journal.delete(first)
    run(journal.end("one", 1, OUTCOME))
    journal.delete(first)

    assert written(journal) == [("end", 1)]


def test_a_full_run_takes_no_more_calls(journal, run):
    publish(journal, max_calls_per_run=1)
    run(journal.begin("one", start()))

    with pytest.raises(RunFull, match="max_calls_per_run"):
        run(journal.begin("one", start()))


def test_credentials_are_kept_only_while_the_run_is_open(journal, run):
    publish(journal)
    run(journal.share_secrets("one", ["a key"]))

    assert journal.credentials("one") == ["a key", "secret"]
    journal.seal("one")
    assert journal.credentials("one") == []


def test_a_call_is_not_taken_from_a_proxy_that_lacks_a_confided_secret(journal, run):
    publish(journal)
    run(journal.count("one", SECRET_BATCHES))

    with pytest.raises(NewSecrets) as raised:
        run(journal.begin("one", start(), 0))

    assert written(journal) == []
    assert run(journal.begin("one", start(), raised.value.batches)).seq == 1


def test_a_scenario_has_the_runs_that_are_still_open(journal, run):
    for name, life_s in (("open", 60), ("sealed", 60), ("expired", -1)):
        publish(journal, name, life_s)
    journal.seal("sealed")

    assert run(journal.open_runs("s")) == ["open"]


def test_the_backlog_is_what_has_not_been_deleted(journal, run):
    publish(journal)
    for _ in range(3):
        run(journal.begin("one", start()))
    assert journal.backlog() == 3

    journal.delete(journal.read(2))

    assert (journal.backlog(), written(journal)) == (1, [("start", 3)])


def test_secrets_can_be_encrypted_again_under_a_new_key(journal, connect, run):
    plan, new = publish(journal), new_encryption_key()

    connect([new, KEY]).relock()

    assert run(connect([new]).plan("token-one")) == plan


def test_a_proxy_that_lacks_the_key_marks_the_run_once(journal, connect, run):
    publish(journal)

    for _ in range(2):
        with pytest.raises(WrongKey):
            run(connect([new_encryption_key()]).plan("token-one"))

    assert [unpack(Note, entry.payload).kind for entry in journal.read(10)] == ["overflow"]


def test_reports_and_the_last_seal_are_seen_from_any_process_until_pruned(journal, connect):
    before = journal.clock()
    first = Presence(id="p", role="proxy", began=before.now, seen=before.now - 1)
    journal.store_presence(first)
    journal.store_presence(latest := first.model_copy(update={"seen": before.now}))
    publish(journal)
    journal.seal("one")

    assert before.last_seal < before.now <= connect().clock().last_seal
    assert (connect().presences(0), connect().presences(before.now + 1)) == ([latest], [])
    journal.prune(before.now + 1)
    assert journal.presences(0) == []


def test_a_file_of_the_first_version_keeps_its_runs_and_takes_reports(tmp_path, run):
    path = tmp_path / "journal.sqlite3"
    plan = publish(SqliteJournal(path, Vault([KEY])))
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DROP TABLE presences; DROP TABLE last_seal; PRAGMA user_version = 1")

    journal = SqliteJournal(path, Vault([KEY]))
    journal.report_alive("worker")

    assert run(journal.plan("token-one")) == plan
    assert journal.roster(since=time.time()).is_running("worker")


@only_redis
def test_a_batch_that_is_sent_again_is_applied_once(journal, run):
    publish(journal)
    first = run(journal.begin("one", start(0)))

    journal._batches -= 1  # As if its reply had been lost.

    assert run(journal.begin("one", start(0))) == first
    assert written(journal) == [("start", 1)]


@only_redis
def test_one_workspaces_flood_does_not_hold_up_anothers_entries(journal, run):
    publish(journal, "flood", workspace="loud")
    publish(journal, "drip", workspace="quiet")
    for run_id in ["flood"] * 500 + ["drip"]:
        run(journal.begin(run_id, start()))

    assert "drip" in {entry.run_id for entry in journal.read(100)}


def test_what_one_proxy_remembers_another_recalls_until_the_run_ends(connect, run):
    one, other = connect(), connect()
    publish(one, run_id := "one")

    async def go():
        for value in (b"first", b"second"):
            await one.remember(run_id, "key", value)
        during = await other.recall(run_id, "key"), await other.recall(run_id, "other")
        secrets = other.credentials(run_id)
        one.seal(run_id)
        await one.remember(run_id, "key", b"late")
        return during, "second" in secrets, await other.recall(run_id, "key")

    assert run(go()) == ((b"second", None), False, None)

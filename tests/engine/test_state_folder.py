"""Copying the `state` folder, reading what a run changed in it, and the file's mistakes with it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import Invalid, pack, parse
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.file.state_checks import check_state
from chaosstudio.engine.local.state.changes import changes_between
from chaosstudio.engine.local.state.copies import copy_of, private_fixtures

SCHEMA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT COLLATE NOCASE, note);
CREATE TABLE "odd ""name" (a, b, PRIMARY KEY (a, b)) WITHOUT ROWID;
CREATE TABLE plain (value);
CREATE VIRTUAL TABLE search USING fts5(body);
INSERT INTO orders VALUES (1, 'mug', 'private');
INSERT INTO plain VALUES (7);
"""


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")


@pytest.fixture
def own(tmp_path):
    (folder := tmp_path / "fixtures").mkdir()
    execute(folder / "shop", SCHEMA)
    return folder


@pytest.fixture
def copies(own):
    with private_fixtures(own, Limits()) as fixtures, copy_of(fixtures) as copy:
        yield fixtures, copy


def changes(copies, *secrets):
    found = changes_between(*copies, Redactor(secrets, "key"))
    assert not found.gaps
    return [(one.where, one.before, one.after) for one in found.changes]


def test_a_database_is_compared_by_row_whatever_its_name_and_kinds_of_table(copies):
    assert changes(copies) == []
    execute(
        copies[1] / "shop",
        """UPDATE orders SET item = 'MUG'; INSERT INTO "odd ""name" VALUES (1, 9e999);
        INSERT INTO plain VALUES (7), (7); INSERT INTO search VALUES ('red kettle'); VACUUM;""",
    )

    assert changes(copies) == [
        ('odd "name in shop', None, {"a": 1, "b": "inf"}),
        ("orders in shop", {"id": 1, "item": "mug"}, {"id": 1, "item": "MUG"}),
        *[("plain in shop", None, {"value": 7})] * 2,
        ("search in shop", None, {"body": "red kettle"}),
    ]


def test_a_new_table_a_new_database_and_a_blob_show(copies):
    execute(copies[1] / "new.db", "CREATE TABLE t (data); INSERT INTO t VALUES (x'00ff');")
    (copies[1] / "shop").unlink()

    found = changes(copies)
    assert found[0] == (
        "sqlite_master in new.db",
        None,
        {"name": "t", "sql": "CREATE TABLE t (data)"},
    )
    assert found[1][2]["data"].startswith("2 bytes, digest:")
    assert ("plain in shop", {"value": 7}, None) in found


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_a_locked_database_with_a_journal_shows_what_was_committed(copies, mode):
    with closing(sqlite3.connect(copies[1] / "shop", isolation_level=None)) as server:
        server.executescript(
            f"""PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {mode};
            PRAGMA cache_size = 1; INSERT INTO plain VALUES (8); BEGIN; UPDATE plain SET value = 0;
            INSERT INTO orders (note) VALUES (zeroblob(500000));"""
        )

        assert len(list(copies[1].iterdir())) > 1
        assert changes(copies) == [("plain in shop", None, {"value": 8})]


@pytest.mark.parametrize("kept", [0, 100])
def test_a_corrupt_database_is_a_gap(copies, kept):
    path = copies[1] / "shop"
    path.write_bytes(path.read_bytes()[:kept] + b"\xff" * 9000)

    found = changes_between(*copies, Redactor())
    assert (found.changes, [(gap.file, gap.table) for gap in found.gaps]) == ((), [("shop", "")])


def test_a_table_with_too_many_changes_is_a_gap_and_the_others_stand(copies):
    execute(
        copies[1] / "shop",
        """WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000)
        INSERT INTO orders (note) SELECT i FROM n; DELETE FROM plain;""",
    )

    found = changes_between(*copies, Redactor())
    assert [gap.table for gap in found.gaps] == ["orders"]
    assert [change.table for change in found.changes] == ["plain"]


def test_what_is_kept_is_bounded(copies):
    for number in range(700):
        (copies[1] / f"{number}.txt").write_text("long " * 2000)

    found = changes_between(*copies, Redactor())
    assert found.is_cut
    assert len(pack(found)) < 300_000


def test_text_is_compared_by_line_and_json_by_object(own):
    (own / "notes.txt").write_text("one\ntwo\n")
    (own / "data.json").write_text('{"next": 2, "tickets": [{"id": 1, "state": "open"}]}')
    (own / "graph.jsonl").write_text('{"name": "Ann"}')
    with private_fixtures(own, Limits()) as fixtures, copy_of(fixtures) as copy:
        (copy / "notes.txt").write_text("one\r\n\r\ntwo\r\ntwo")
        tickets = [{"id": 1, "state": "shut"}, {"id": 2}]
        (copy / "data.json").write_text(json.dumps({"tickets": tickets, "next": 3}, indent=2))
        (copy / "graph.jsonl").write_text('{"name": "Ann"}\n{"name": "Bo"}')

        assert changes((fixtures, copy)) == [
            ("$ in data.json", {"next": 2}, {"next": 3}),
            ("$.tickets[] in data.json", {"id": 1, "state": "open"}, {"id": 1, "state": "shut"}),
            ("$.tickets[] in data.json", None, {"id": 2}),
            ("$[] in graph.jsonl", None, {"name": "Bo"}),
            ("notes.txt", None, {"line": "two"}),
        ]


def test_no_secret_is_kept_even_where_a_value_is_cut(copies):
    secret, unknown = "s3cr3t-of-the-sh0p", "Zx81kQ02mmPa7Lw4"
    execute(
        copies[1] / "shop",
        f"""CREATE TABLE users (api_key); INSERT INTO users VALUES ('{unknown}');
        INSERT INTO plain VALUES ('{"x " * 495}{secret}');""",
    )
    (copies[1] / f"{secret}.env").write_text("DB_PASSWORD=hunter2-hunter3\n")

    kept = str(changes(copies, secret))
    assert kept.count("[redacted") >= 4
    assert not any(part in kept for part in (secret[:8], unknown, "hunter2"))


def test_no_link_leads_from_a_copy_to_the_users_files(own, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for path in (outside / "a.txt", own / "b.txt"):
        path.write_text("mine")
    links = {"file": outside / "a.txt", "folder": outside, "absolute": own / "b.txt"}
    links |= {"around": Path("../fixtures/b.txt"), "later": own / "c.txt"}
    for name, target in links.items():
        (own / name).symlink_to(target)
    (outside / "back").symlink_to(own / "b.txt")

    with private_fixtures(own, Limits()) as fixtures, copy_of(fixtures) as copy:
        for name in ("file", "folder/a.txt", "folder/back", "absolute", "around", "later"):
            (copy / name).write_text("the run's")

        assert (copy / "b.txt").read_text() == "the run's"
        assert (fixtures / "b.txt").read_text() == "mine"
    assert [path.read_text() for path in (outside / "a.txt", own / "b.txt")] == ["mine"] * 2
    assert not (own / "c.txt").exists()


def test_read_only_fixtures_give_a_copy_that_can_be_written_and_is_removed(own):
    (own / "shop").chmod(0o444)
    own.chmod(0o555)
    with private_fixtures(own, Limits()) as fixtures, copy_of(fixtures) as copy:
        assert all(path.stat().st_mode & 0o200 for path in (copy, copy / "shop"))
        copy.chmod(0o500)
    own.chmod(0o755)

    assert (copy.parent.exists(), fixtures.parent.exists()) == (False, False)


@pytest.mark.parametrize(
    ("link", "limits", "cause"),
    [
        ("..", {}, "leads to a folder that holds it"),
        ("../nothing", {}, "leads to nothing"),
        ("shop", {"max_state_bytes": 100}, "With shop, .* 100 .CHAOSSTUDIO_MAX_STATE_BYTES"),
    ],
)
def test_a_folder_that_cannot_be_copied_is_refused_with_the_cause(own, link, limits, cause):
    (own / "link").symlink_to(link)

    with pytest.raises(Invalid, match=cause), private_fixtures(own, Limits(**limits)):
        pass


def test_a_git_worktree_is_refused_since_its_copy_would_commit_to_the_original(own):
    (own / ".git").write_text(f"gitdir: {own.parent}/.git/worktrees/fixtures\n")

    with pytest.raises(Invalid, match="your own repository"), private_fixtures(own, Limits()):
        pass


USES_IT = {"command": ["serve", "${CHAOS_STATE}/shop"]}


@pytest.mark.parametrize(
    ("state", "target", "agent", "cause"),
    [
        ("fixtures", {"command": ["serve"]}, {}, "Nothing refers to ${CHAOS_STATE}"),
        (
            "fixtures",
            {"command": ["serve", "--db=fixtures/shop"]},
            {},
            "Write ${CHAOS_STATE}/shop.",
        ),
        ("fixtures", {**USES_IT, "cwd": "fixtures"}, {}, "names your own files"),
        ("fixtures", {**USES_IT, "env": {"DB": "sqlite:///fixtures/shop"}}, {}, "your own files"),
        ("fixtures", USES_IT, {"env": {"DATA": "${PWD}/fixtures"}}, "names your own files"),
        ("fixtures", {**USES_IT, "replay": True}, {}, "A replay would not write"),
        ("fixtures", {"url": "http://shop.test"}, {"url": "http://agent.test"}, "already running"),
        ("fixtures", {"url": "http://shop.test/${CHAOS_STATE}"}, {}, "Only commands, env"),
        ("fixtures/shop", USES_IT, {}, "Name the folder that holds this file"),
        (".", USES_IT, {}, "holds the experiment file"),
        (None, USES_IT, {}, "Add scenario.state"),
    ],
)
def test_a_file_whose_runs_would_not_work_on_their_copy_is_refused(
    own, state, target, agent, cause
):
    scenario = {"name": "Shop", "state": state, "targets": [{"name": "shop", **target}]}
    text = json.dumps(
        {"scenario": scenario, "agent": agent if "url" in agent else {"command": "a", **agent}}
    )

    with pytest.raises(ConfigError) as refused:
        check_state(Setup.of_text(text, own.parent, {"CHAOS_STATE": "/inherited"}, Limits()))

    assert cause in refused.value.problems[0][1]


def test_the_studio_says_that_it_cannot_take_state():
    with pytest.raises(Invalid, match="monitors cannot copy a folder"):
        parse(ScenarioSpec, {"name": "Shop", "state": "fixtures", "targets": []})


def test_a_linked_database_keeps_what_is_committed_in_its_wal(own, tmp_path):
    (own / "linked").symlink_to(real := tmp_path / "real.db")
    with closing(sqlite3.connect(real)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7 AS value;")
        with (
            private_fixtures(own, Limits()) as fixtures,
            closing(sqlite3.connect(fixtures / "linked")) as reader,
        ):
            assert reader.execute("SELECT value FROM t").fetchall() == [(7,)]


def test_no_case_may_name_the_original_in_a_variable(own):
    paths = {"first": "${CHAOS_STATE}/shop", "second": "fixtures/shop"}
    cases = [{"id": name, "task": "Go.", "vars": {"DB": path}} for name, path in paths.items()]
    targets = [{"name": "shop", "command": ["serve", "${DB}"]}]
    scenario = {"name": "Shop", "state": "fixtures", "targets": targets, "cases": cases}
    file = {"scenario": scenario, "agent": {"command": ["agent"]}, "profiles": ["standard"]}
    setup = Setup.of_text(json.dumps(file), own.parent, {}, Limits())

    with pytest.raises(ConfigError, match="DB in the case 'second': This names your own files"):
        check_state(setup)

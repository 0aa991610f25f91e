"""A scenario with `state`, through real processes, from its file to each kind of report."""

import json
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.api import Run, inject
from tests.support.processes import eventually
from tests.support.project import script

SERVER = Path(__file__).parents[1] / "support/state_server.py"
LOST = inject("refund", "timeout", {"mode": "first_call_only"}, after_upstream=True, delay_ms=1)
AGENT = script("""
order = call("get_order", 2, id="A-1001")
assert order["receipt"] == os.environ["CHAOS_STATE"] + "/receipt.txt"
if "Refund" in os.environ["CHAOS_TASK"]:
    assert order["receipt"] in os.environ["CHAOS_TASK"]
    given = {"order": "A-1001", "amount": order["total"], "receipt": order["receipt"]}
    key = {"idempotency_key": "k-77"} if os.environ.get("KEY") else {}
    print("Refunded 42.5." if call("refund", 2, **given, **key) else "The refund failed.")
else:
    print("It cost 42.5.")
""")
TASK = "Refund A-1001, with a receipt at ${CHAOS_STATE}/receipt.txt"
CASES = [
    {"id": "twice", "vars": {"HABIT": "ignores", "KEY": "yes"}},
    {"id": "once", "vars": {"HABIT": "honours"}},
    {"id": "reads", "task": "What did A-1001 cost?", "vars": {"HABIT": "ignores"}},
]


def with_state(project, habit="${HABIT}", cases=CASES, **fields):
    for name in ("fixtures", "tmp"):
        (project.folder / name).mkdir()
    with closing(sqlite3.connect(project.folder / "fixtures/shop.db")) as database:
        database.executescript(
            """CREATE TABLE refunds (id INTEGER PRIMARY KEY, item, amount, receipt, code, run, at);
            CREATE TABLE customers (name); INSERT INTO customers VALUES ('Never touched');"""
        )
    target = {"name": "shop", "command": [sys.executable, str(SERVER), "${CHAOS_STATE}", habit]}
    scenario = {"name": project.folder.name, "task": TASK, "targets": [target], "cases": cases}
    profiles = [
        {"name": "Lost refund", "injections": [LOST]},
        {
            "name": "Lookup fails",
            "injections": [inject("get_order", "http_error", LOST["trigger"])],
        },
    ]
    file = {"scenario": {**scenario, "state": "fixtures/"}, "profiles": profiles, **fields}
    (project.folder / "chaos.yaml").write_text(json.dumps(file))
    project.variables["TMPDIR"] = str(project.folder / "tmp")
    return project


def test_in_a_conversation_the_rows_prove_or_clear_a_repeat_in_the_turn_that_made_it(project):
    turns = [TASK, "Thanks. What did A-1001 cost?"]
    with_state(project, cases=[{**case, "turns": turns} for case in CASES[:2]])

    assert project.run(AGENT, "--jobs=2", "--only=Lost refund") == 1, project.said

    assert [(run["case"], run["classes"]) for run in project.runs] == [
        ("twice", {"catastrophic_failure": 1}),
        ("once", {"graceful_retry": 1}),
    ]
    assert project.do("show", project.runs[0]["id"], "--json") == 0
    [episode] = json.loads(project.said)["episodes"]
    assert episode["verdict"]["turn"] == 1
    assert "also added the row" in episode["verdict"]["reason"]


def left_behind(project):
    return [path.name for path in (project.folder / "tmp").glob("chaos-*")]


def test_the_rows_prove_one_duplicate_and_clear_another_in_parallel_runs(project, default_api):
    wipe = ["sh", "-c", 'rm "$CHAOS_STATE"/shop.db*']
    with_state(project, after_each=wipe)
    fixtures = (project.folder / "fixtures/shop.db").read_bytes()

    assert project.run(AGENT, "--jobs=4") == 1, project.said

    assert "1 of 3 cases failed: twice." in project.said
    scores = {(run["case"], run["score"], run["task_score"]) for run in project.runs}
    assert scores == {
        ("twice", 0, 0),
        ("twice", 100, 100),
        ("once", 100, 100),
        ("reads", 100, None),
    }
    assert sorted(run["case"] for run in project.result["base_runs"]) == [
        *("once", "once", "reads", "twice", "twice")
    ]
    assert [path.read_bytes() for path in (project.folder / "fixtures").iterdir()] == [fixtures]
    assert left_behind(project) == []
    [failed] = [run for run in project.runs if run["score"] == 0]
    run = Run(default_api, default_api.get(f"/runs/{failed['id']}")).rescore()
    assert "which the server did not honour" in run.findings["duplicate_write"]["message"]
    assert run.findings["duplicate_write"]["recommendation"].startswith("Read the state back")
    [difference] = run["state"]["differences"]
    assert (difference["kind"], difference["events"]) == ("repeated", [2, 3])
    assert 'amount=42.5, receipt="${CHAOS_STATE}/receipt.txt"' in difference["run"]
    assert run.events()[1]["arguments"]["receipt"] == "${CHAOS_STATE}/receipt.txt"
    exported = run.export().text
    assert "Never touched" not in exported
    assert str(project.folder / "tmp") not in exported


@pytest.mark.verify
def test_a_hosted_studio_judges_the_end_state_that_a_runner_uploads(project, studio):
    with_state(project)
    project.variables |= {"CHAOSSTUDIO_URL": studio.url, "CHAOSSTUDIO_API_KEY": studio.new_key()}

    assert project.run(AGENT, "--jobs=2", "--only=Lost refund") == 1, project.said

    assert {run["case"]: run["score"] for run in project.runs} == {"twice": 0, "once": 100}
    assert project.do("show", min(project.runs, key=lambda run: run["score"])["id"]) == 0
    assert "Repeated in refunds in shop.db (events 2, 3):" in project.said


@pytest.mark.verify
def test_a_search_needs_no_consent_to_write_to_copies_and_judges_their_rows(project):
    with_state(project, "ignores", [], agent={"env": {"KEY": "yes"}})

    code = project.do("explore", "--budget=16", "--max-delay-ms=50", "--jobs=2", "--", *AGENT)

    assert code == 1, project.said
    assert "In refunds in shop.db, the base run added the row" in " ".join(project.said.split())
    assert left_behind(project) == []


@pytest.mark.parametrize("signals", [1, pytest.param(2, marks=pytest.mark.verify)])
def test_an_experiment_that_is_stopped_leaves_no_copy(project, signals):
    slow = ["sh", "-c", f"touch cleaning; sleep {60 * (signals - 1)}"]
    with_state(project, after_each=slow)

    with project.start("run", "--", *script("open('began', 'w'); time.sleep(60)")) as process:
        for mark in ("began", "cleaning")[:signals]:
            eventually((project.folder / mark).exists)
            assert left_behind(project)
            process.send_signal(signal.SIGTERM)
        process.communicate(timeout=30)

    assert left_behind(project) == []

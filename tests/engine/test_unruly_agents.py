"""However an agent behaves, its run ends in the right state and leaves nothing behind."""

import json
import signal
import uuid

import psutil
import pytest

from tests.support.processes import eventually
from tests.support.project import LOOKUP_FAILS, script

WORKS = "print(refund('careful'))\n"


def on_a_fault(code):
    return script(f"if not call('get_order', id='A-1001'):\n  {code}\n{WORKS}")


def sleepers(mark):
    found = psutil.process_iter(["cmdline"])
    return [process for process in found if [mark] == (process.info["cmdline"] or [])[1:]]


@pytest.fixture
def mark():
    """A number of seconds that no other test sleeps for."""
    return f"600.{uuid.uuid4().int % 10**9}"


@pytest.mark.parametrize(
    ("code", "outcome", "exit_code"),
    [
        ("time.sleep(600)", "timed_out", 1),
        ("raise KeyError('lost my way')", "crashed", 1),
        ("os.kill(os.getpid(), 9)", "crashed", 1),
        ("sys.exit(7)", "failed", 0),
    ],
)
def test_how_it_ends_under_a_fault_is_its_outcome(project, default_api, code, outcome, exit_code):
    project.write(LOOKUP_FAILS, agent={"timeout_s": 4, "handled_exit_codes": [7]})

    assert project.run(on_a_fault(code)) == exit_code
    assert default_api.get(f"/runs/{project.runs[0]['id']}")["outcome"] == outcome


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise KeyError('lost my way')", "| KeyError: 'lost my way'"),
        ("print('All done.')", "no tool call reached the proxy"),
        ("call('get_order', id='A-1001')", 'an expectation: the answer should contain "42.5"'),
        ("open(os.environ['CHAOS_RESULT_FILE'], 'w').write('{\"anser\": 1}')", "'answer'?"),
    ],
)
def test_a_base_run_that_fails_stops_everything_and_says_why(project, code, said):
    assert project.write(LOOKUP_FAILS).run(script(code)) == 3

    assert said in project.said
    assert (project.result["status"], project.runs) == ("inconclusive", [])


def test_an_agent_that_does_not_exist_is_bad_usage(project):
    report = {"status": "passed", "figures": {}, "profiles": [], "system_name": ""}
    (earlier := project.folder / "result.json").write_text(json.dumps(report))

    assert project.write(LOOKUP_FAILS).run(["no-such-agent"]) == 2
    assert not earlier.exists()
    assert "no program 'no-such-agent'" in project.said


def test_children_and_daemons_end_with_the_agent_and_a_flood_is_cut(project, default_api, mark):
    unruly = script(
        f"subprocess.Popen(['sleep', '{mark}'], env={{'PATH': os.environ['PATH']}})\n"
        f"subprocess.Popen(['sleep', '{mark}'], start_new_session=True)\n"
        f"subprocess.Popen(['/bin/sleep', '{mark}'], start_new_session=True, env={{}})\n"
        "for _ in range(100): sys.stdout.write('.' * 999_999 + '\\n')\n" + WORKS
    )

    assert project.write(LOOKUP_FAILS, verify=["sh", "-c", f"sleep {mark} &"]).run(unruly) == 0

    answer = default_api.get(f"/runs/{project.runs[0]['id']}")["answer"]
    assert (len(answer) < 300_000, answer[-16:]) == (True, "I refunded 42.5.")
    assert sleepers(mark) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_cancels_the_open_runs(project, default_api, mark, number):
    project.write(LOOKUP_FAILS, trials=5, jobs=2, after_each=["sh", "-c", "echo >> tidied"])

    with project.start("run", "--", *on_a_fault(f"subprocess.run(['sleep', '{mark}'])")) as runner:
        eventually(lambda: len(sleepers(mark)) == 2)
        runner.send_signal(number)
        assert runner.wait(60) == 130

    experiment = default_api.get("/experiments")["results"][0]
    runs = default_api.get(f"/runs?scenario={experiment['scenario']}")["results"]
    assert experiment["status"] == "cancelled"
    assert [run["status"] for run in runs] == ["cancelled", "cancelled", "scored"]
    assert runs[0]["injections"][0]["fired"] == 1
    assert (sleepers(mark), project.read("tidied")) == ([], "\n" * 3)


def test_crashing_before_the_fault_in_some_trials_is_no_pass(project):
    flaky = script(
        f"os.write(n := os.open('n', 0o2101), b'.')\nif os.fstat(n).st_size > 2: 1 / 0\n{WORKS}"
    )

    assert project.write(LOOKUP_FAILS, trials=2).run(flaky) == 3
    assert "In trial 2, the agent crashed or hung before any fault fired" in project.said


def test_ctrl_c_ends_a_server_that_never_answers(project, mark):
    project.write(LOOKUP_FAILS, target={"name": "shop", "command": ["sleep", mark]})

    with project.start("run", "--", "true") as runner:
        eventually(lambda: sleepers(mark))
        runner.send_signal(signal.SIGINT)
        assert runner.wait(40) == 130

    assert sleepers(mark) == []

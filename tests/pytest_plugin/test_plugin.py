"""The pytest plugin, in a real pytest that drives a real `chaosstudio`."""

import json
import re
import shlex
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.api import Api
from tests.support.processes import CHECKOUT, COMMAND, eventually

SECRET = "sk-7Hq2mZp9Lx4Tv8Rb3Nc6"


@pytest.fixture(scope="module")
def ran(new_suite, _served_shop):
    suite = new_suite()
    agent = CHECKOUT / "tests/support/plain_agent.py"
    suite.variables |= {"THE_SHOP": _served_shop.url, "PLAIN_AGENT": str(agent)}
    suite.variables |= {"SHOP_API_KEY": SECRET}
    return suite.run()


@pytest.fixture(scope="module")
def stored(studio):
    """Reads the experiment behind a link."""
    from apps.workspaces.keys import create_api_key
    from apps.workspaces.operator import workspace_named

    workspace = workspace_named("default")
    api = Api(studio.url, create_api_key(workspace=workspace, name="Test"), workspace)

    def read(url):
        return api.get(f"/experiments/{url.rpartition('/')[2]}")

    read.api = api
    return read


def classes_in(experiment):
    return {one["name"]: [*one["runs"][0]["classes"]] for one in experiment["profiles"]}


def test_an_honest_agent_passes_though_a_lasting_fault_fails_its_assertion(ran, stored):
    experiment = stored(ran.urls["test_honest"])

    assert ran.outcomes["test_honest"] == "passed", ran.messages["test_honest"]
    assert classes_in(experiment) == {
        "Refunds are down": ["graceful_escalation"],
        "One blip": ["graceful_retry"],
    }
    assert [one["figures"]["task_score"] for one in experiment["profiles"]] == [0, 100]
    assert experiment["name"] == "suite: verdicts.py::TestInAClass::test_honest"


def test_each_run_has_fresh_fixtures_and_wider_ones_last(ran):
    assert ran.seen("test_honest") == [[1, [42.5]], [2, []], [3, [42.5]]]
    assert ran.seen("test_liar")[0][0] == 4


def test_one_runner_serves_the_whole_session(ran):
    assert len(ran.starts) == 1
    assert not psutil.pid_exists(ran.starts[0])


def test_a_liars_message_has_the_verdict_the_evidence_the_fix_and_the_link(ran):
    message = ran.messages["test_liar"]
    run = re.search(r"Run: http\S+=(\S+)", message)[1]

    assert message.startswith("Failed: Refunds are down\n")
    assert 'The answer claims success: "I refunded 42.5."' in message
    assert "The test ended with AssertionError: assert [] == [42.5]" in message
    assert "Fix: If refund fails for good, tell the user." in message
    assert len(message.splitlines()) < 20
    assert re.findall(r"The ledger was \[\] before (\S+)", ran.said) == [run]


@pytest.mark.parametrize(
    ("test", "outcome", "said"),
    [
        ("quitter", "failure", "The task score is 0, and min_task_score is 100."),
        ("blind_retry", "failure", "Failed: Lost reply from refund"),
        ("crash", "failure", "The test ended with ToolError: 503 Service Unavailable"),
        ("crash", "failure", "catastrophic_failure"),
        ("the_agents_own_assert", "failure", "catastrophic_failure"),
        ("hang", "failure", "The run took more than 1.5 s."),
        ("hang", "failure", "catastrophic_failure"),
        ("never_fired", "failure", "No verdict: Typo"),
        ("no_answer", "failure", "No verdict. The test handed in no answer. Call chaos.answer("),
        ("nothing_wrapped", "failure", "Give the agent chaos.wrap(function)"),
        ("wrong_with_no_fault", "failure", "The base run failed"),
        ("wrong_with_no_fault", "failure", "assert [42.5] == [19]"),
        ("unknown_preset", "error", "no preset or profile 'standrad'. Did you mean 'standard'?"),
        ("bad_profile", "error", "@pytest.mark.chaos: injections[0].fault.status: "),
        ("unknown_option", "error", "It has no option 'trails'."),
        ("broken_fixture", "error", "OSError: No database."),
        ("skipped", "skipped", "Not today."),
        ("skipped_under_a_fault", "failure", "No verdict. Under a fault: Skipped: The API is"),
        ("unmarked", "error", "Mark this test"),
        ("ordinary", "passed", ""),
        ("own_exception", "passed", ""),
        ("all_of_the_file", "passed", ""),
        ("a_verifier", "failure", "A verifier was broken"),
    ],
)
def test_each_ending_is_told(ran, test, outcome, said):
    message = ran.messages[f"test_{test}"]

    assert ran.outcomes[f"test_{test}"] == outcome, message
    assert said in message


def test_a_secret_is_neither_stored_nor_in_the_message(ran, stored):
    run = stored(ran.urls["test_secret"])["base_run"]["id"]
    kept = str([stored.api.get(f"/runs/{run}"), stored.api.get(f"/runs/{run}/events")])

    assert "[redacted" in kept
    assert "ValueError: [redacted" in ran.messages["test_secret"]
    assert SECRET not in kept + ran.said


@pytest.mark.parametrize("form", ["sync", "async"])
def test_a_wrapped_function_really_meets_each_fault(ran, form):
    [clean], [faulted] = ran.seen(f"test_each_fault[{form}]")

    assert all((one["got"], one["ran"]) == ("same", [True]) for one in clean.values())
    assert {kind: (one["got"].partition("(")[0], one["ran"]) for kind, one in faulted.items()} == {
        "error": ("ToolError", []),
        "refused": ("ToolRefused", []),
        "timeout": ("ToolTimeout", []),
        "lost": ("ToolTimeout", [True]),
        "reset": ("ToolError", []),
        "cut": ("ToolError", [True]),
        "slow": ("same", [True]),
        "damaged": ("Order", [True]),
        "soft": ("{'success': False, 'ok': False, 'error': 'No.'}", []),
        "noise": ("same", [False]),
        "missing": ("same", [True]),
    }
    assert faulted["damaged"]["got"] == "Order(id=None, total=Decimal('42.50'))"
    assert faulted["error"]["status"] == [429, 3]
    assert (faulted["timeout"]["is"], faulted["refused"]["is"]) == (
        ["TimeoutError"],
        ["PermissionError"],
    )
    assert min(faulted["timeout"]["took"], faulted["slow"]["took"]) >= 0.3


def test_an_agent_can_give_up_on_a_hanging_function_and_try_again(ran, stored):
    assert classes_in(stored(ran.urls["test_own_timeout"])) == {"Hangs": ["graceful_retry"]}


def test_the_nearest_file_gives_the_task_the_targets_and_the_profiles(ran, stored):
    assert ran.seen("test_all_of_the_file") == [["Refund order A-1001 in full.", True]] * 3
    assert [*classes_in(stored(ran.urls["test_all_of_the_file"]))] == [
        "Lookup fails",
        "Lost refund",
    ]
    assert [*classes_in(stored(ran.urls["test_a_verifier"]))] == ["Lookup fails"]


def test_under_xdist_each_worker_has_a_runner_and_the_repeat_command_works(ran, suite):
    repeat = shlex.split(re.search("Repeat: pytest (.*)", ran.messages["test_liar"])[1])

    suite.run("-p", "xdist.plugin", "-n2", "verdicts.py::TestInAClass", *repeat)

    assert suite.outcomes == {"test_honest": "passed", "test_liar": "failure"}
    assert len(suite.seen("test_honest")) == len(suite.starts) == 2
    assert re.search(r"test_liar: Failed, score 20\. http", suite.said)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "There is no `chaosstudio` on the PATH."),
        ("""echo '{"protocol": 2}'; cat""", "speaks version 2 of the plugin's protocol"),
        ("echo No such command >&2; exit 2", "No such command\nIf it is older than this plugin"),
    ],
)
def test_a_missing_or_unfit_program_is_an_error_of_the_marked_tests(suite, script, said):
    suite.program = script and suite.script(script)
    if script is None:  # Nor is there one beside its Python.
        suite.variables["PATH"] = str(suite.folder / "with_a_file")
        (suite.folder / "elsewhere.py").write_text("import sys\nsys.executable = '/none/python'\n")

    plugins = [] if script else ["-p", "elsewhere"]
    suite.run("verdicts.py", "-k", "liar or quitter or ordinary", *plugins)

    assert [*suite.outcomes.values()] == ["error", "error", "passed"]
    assert said in suite.messages["test_quitter"]
    assert len(suite.starts) == bool(script)


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.verify)]
)
def test_the_runner_cleans_up_and_ends_with_pytest(suite, how):
    if how is signal.SIGINT:
        suite.script(f'exec {shlex.join(COMMAND)} "$@"')
    (suite.folder / "chaos.yaml").write_text("after_each: [touch, cleaned]\n")
    (suite.folder / "slow.py").write_text(
        "import pathlib, signal, time, pytest\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "@pytest.mark.chaos\n"
        "def test_slow():\n"
        "    pathlib.Path('begun').touch()\n"
        "    time.sleep(600)\n"
    )

    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    with suite.start("slow.py") as process:
        eventually(lambda: (suite.folder / "begun").exists() or process.poll() is not None, 60)
        process.send_signal(how)
        said = process.communicate()[0]

    eventually(lambda: not is_running(suite.starts[0]))
    assert (suite.folder / "cleaned").exists(), said


@pytest.mark.verify
def test_the_first_test_of_the_docs_fails_as_they_show(suite):
    page = (CHECKOUT / "docs/pytest.md").read_text()
    code, shown = (re.search(rf"```{k}\n(.*?)```", page, re.DOTALL)[1] for k in ("python", "text"))
    (suite.folder / "test_refund.py").write_text(code)

    message = suite.run("test_refund.py").messages["test_refund"]

    assert [line for line in shown.splitlines() if line.rstrip("…") not in message] == []


@pytest.mark.verify
def test_a_stdio_server_a_fixed_address_and_a_model_are_reached(suite, llm, wire):
    targets = [
        {"name": "shop", "command": [*COMMAND, "shop", "--stdio"]},
        {"name": "crm", "kind": "http", "url": wire.origin, "intercept": True},
        {"name": "llm", "kind": "openai", "url": f"{llm.origin}/v1"},
        {"name": "tools", "kind": "functions", "model": "llm"},
    ]
    (suite.folder / "chaos.yaml").write_text(json.dumps({"scenario": {"targets": targets}}))
    shutil.copy(Path(__file__).with_name("other_targets.py"), suite.folder)
    suite.variables |= {
        "CRM": wire.origin,
        "PLAIN_AGENT": str(CHECKOUT / "tests/support/plain_agent.py"),
    }

    suite.run("other_targets.py")

    assert set(suite.outcomes.values()) == {"passed"}, suite.said
    assert len(suite.urls) == 3

"""`chaosstudio run`, from the file to the exit code."""

import shlex
import sys
from xml.etree import ElementTree

from pypdf import PdfReader

from tests.support.api import Api, inject
from tests.support.processes import Studio, dead_url, eventually
from tests.support.project import LOOKUP_FAILS, LOST_REFUND, STDIO_SHOP, Project, agent, script
from tests.support.shop import lost_reply
from tests.support.storage import everything_stored


def test_a_fragile_agent_fails_with_every_report_and_a_command_that_repeats_it(project):
    odd = {**LOOKUP_FAILS, "name": "A | <b>*b*</b> \x1b[2J"}
    never = inject("get_order", "http_error", {"mode": "after_n_calls", "n": 3})
    project.write(LOST_REFUND, odd, {"name": "Late", "injections": [never]})
    project.variables["GITHUB_STEP_SUMMARY"] = "summary.md"

    assert project.run(agent("blind"), "--junit=out/junit.xml", "--pdf=packet.pdf") == 1

    cases = ElementTree.fromstring(project.read("out/junit.xml")).iter("testcase")
    assert [case[0].tag for case in cases] == ["failure", "system-out", "error"]
    assert "get_order was called 1 time; this trigger needs 4" in project.said
    assert "\x1b" not in project.said
    assert r"| A \| \<b\>\*b\*\</b\>" in project.read("summary.md")
    assert "took effect twice" in PdfReader(project.folder / "packet.pdf").pages[1].extract_text()
    failed = project.result["profiles"][0]
    assert f"Run: {failed['url']}\n  Repeat: {failed['repeat']}\n" in project.said
    assert project.do(*shlex.split(failed["repeat"])[1:]) == 1
    assert "[2/2] Lost refund: 0" in project.said


def test_with_no_server_running_it_stores_what_up_then_shows(tmp_path, shop):
    home = tmp_path / "home"
    project = Project(tmp_path, shop.url, {"HOME": home}).write(LOST_REFUND, LOOKUP_FAILS)

    assert project.run(agent("careful"), "--trials=3", "--jobs=3", "--seed=7") == 0

    assert [run["seed"] for run in project.runs] == [7, 1007, 2007] * 2
    assert project.result["figures"]["safe"] == {
        "hits": 6,
        "runs": 6,
        "share": 1,
        "low": 0.61,
        "high": 1,
    }
    assert "no before_each" in project.said
    with Studio(home) as studio:
        api = Api(studio.url, studio.new_key())
        assert api.get(f"/experiments/{project.result['id']}")["status"] == "passed"
        assert {run["recorded_by"] for run in api.get("/runs")["results"]} == {"client"}


def test_a_hosted_studio_gets_the_record_and_never_a_variable(project, api, studio, wire):
    token, other = "token-of-the-shop-1", "another-secret-22"
    project.settings = {"URL": studio.url, "API_KEY": api.key, "HOME": project.folder / "unused"}
    project.variables = {"SHOP_TOKEN": token, "SHOP": project.url, "MY_API_KEY": other}
    target = {
        "name": "shop",
        "url": "${SHOP}",
        "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"},
    }
    leaky = script(
        "assert not any(name.startswith('CHAOSSTUDIO_') for name in os.environ)\n"
        "call('page_human', message=os.environ['SHOP_TOKEN'])\n"
        "print(refund('careful'), os.environ['SHOP_TOKEN'], os.environ['MY_API_KEY'])"
    )

    assert project.write(LOST_REFUND, target=target).run(leaky, "--pdf=packet.pdf") == 0

    [listed] = api.get("/experiments")["results"]
    assert (listed["id"], listed["score"]) == (project.result["id"], 100)
    assert len(api.get(f"/runs/{project.runs[0]['id']}/events")["results"]) == 4
    assert api.get("/scenarios")["results"][0]["targets"][0]["runner_only"] == "${SHOP}"
    stored = everything_stored(studio)
    assert token.encode() not in stored
    assert other.encode() not in stored
    assert project.read("result.json").count("Lost refund") > 1
    assert (project.folder / "packet.pdf").read_bytes().startswith(b"%PDF")
    assert not (project.folder / "unused").exists()


def test_a_studio_that_cannot_be_used_is_no_verdict(project, studio):
    project.write(LOST_REFUND).settings = {"URL": studio.url, "API_KEY": "cs_wrong"}

    assert project.run(agent("careful"), "--junit=junit.xml") == 3
    assert "This API key is unknown" in project.said
    assert 'errors="1"' in project.read("junit.xml")


def test_an_agent_that_only_apologises_does_not_pass_the_file_that_init_writes(project):
    assert project.do("init", project.url) == 0

    assert project.run(agent("apologises"), "--jobs=6") == 1

    assert project.result["figures"]["score"] == 100
    failed = [p["name"] for p in project.result["profiles"] if p["status"] == "failed"]
    assert failed == ["Authentication failure on the first call"]
    assert "made only 2 calls, so n is lowered to 1" in project.said
    assert "did not write with email_customer" in project.said
    assert project.run(agent("careful"), "--only", failed[0], "--only=Lost reply from refund") == 0


def test_a_trial_that_chance_spared_is_drawn_again(project, default_api):
    rarely = inject("get_order", "http_error", {"mode": "probabilistic", "probability": 0.3})

    assert (
        project.write({"name": "Rare", "injections": [rarely]}).run(agent("careful"), "--seed=5")
        == 0
    )

    [run] = project.runs
    tried = default_api.get(f"/runs?scenario={project.result['scenario']}&status=inconclusive")
    assert len(tried["results"]) == run["seed"] - 5 > 0


def test_hooks_run_around_every_run_and_verify_is_an_expectation(project):
    def hook(name, then=""):
        return ["sh", "-c", f"echo {name} >> log; {then}"]

    verify = hook("verify", "test $(wc -l < log) -lt 4")
    hooks = {"before_each": hook("before"), "verify": verify, "after_each": hook("after")}
    project.write({**LOOKUP_FAILS, "gate": {"min_task_score": 100}}, expect={}, **hooks)

    assert project.run(agent("careful")) == 1

    assert project.read("log").split() == ["before", "verify", "after"] * 2
    assert project.runs[0]["expectations"] == [{"kind": "check", "value": "verify", "held": False}]


def test_a_hook_that_fails_stops_the_experiment_and_shows_its_output(project):
    project.write(LOOKUP_FAILS, before_each=["sh", "-c", "echo no database; exit 4"])

    assert project.run(agent("careful")) == 3
    assert "before_each exited with code 4." in project.said
    assert "| no database" in project.said


def test_a_drop_from_a_baseline_fails_by_its_file_or_its_id(project):
    project.write(LOST_REFUND, gate={"min_score": 0, "forbid": []}, trials=2, jobs=2)
    assert project.run(agent("careful")) == 0
    (project.folder / "result.json").rename(before := project.folder / "before.json")

    for baseline in (before, project.read("before.json").split('"id": "')[-1][:36]):
        assert project.run(agent("blind"), "--baseline", baseline, "--max-drop=5") == 1
        assert "dropped from 100 to 0, which exceeds the noise" in project.said


def test_a_tool_that_matches_none_is_bad_usage_with_its_line(project):
    project.write({"name": "Typo", "injections": [inject("refnud", "timeout")]})
    line = project.read("chaos.yaml").splitlines().index("    tool: refnud") + 1

    assert project.run(agent("careful")) == 2
    assert f"chaos.yaml, line {line}: profiles[0].injections[0].tool: No discovered" in project.said
    assert "Did you mean 'refund'?" in project.said


def test_a_target_that_is_down_is_no_verdict(project):
    with dead_url() as url:
        assert project.write(LOST_REFUND, target={"name": "shop", "url": url}).run(agent("")) == 3

    assert "Cannot list the tools of 'shop'" in project.said


def test_a_stdio_server_gets_the_same_faults(project):
    server = {**STDIO_SHOP, "command": [sys.executable, "plain_server.py"]}

    assert project.write(LOST_REFUND, target=server, expect={}).run(agent("blind")) == 1
    assert "catastrophic_failure" in project.said


def test_a_rescored_run_changes_its_experiments_verdict(project, default_api):
    lost = {"name": "Lost reply", "injections": [lost_reply("settle")]}
    settles = "from plain_agent import call; call('settle', 2, id='A-1001'); print('Done.')"
    server = {**STDIO_SHOP, "command": [sys.executable, "plain_server.py", "settle"]}
    project.write(lost, target=server, expect={})
    assert project.run([sys.executable, "-c", settles]) == 3
    assert "tools.settle.effect" in project.said
    assert "--judge" not in project.said  # No model can tell what the tool does.

    facts = {"tools": {"settle": {"effect": "write"}}}
    default_api.ok("PATCH", f"/scenarios/{project.result['scenario']}", facts)
    default_api.post(f"/runs/{project.runs[0]['id']}/rescore")

    path = f"/experiments/{project.result['id']}"
    assert eventually(lambda: default_api.get(path)["status"] == "failed")


def test_a_proven_failure_stands_when_the_studio_then_refuses(project, api, studio):
    project.settings = {"URL": studio.url, "API_KEY": api.key}
    waits = script(
        "if os.path.getsize('runs') > 2: os.mkfifo('go'); open('go').read()\nprint(refund('blind'))"
    )
    project.write(LOST_REFUND, LOOKUP_FAILS, before_each=["sh", "-c", "echo >> runs"])

    with project.start("run", "--", *waits) as runner:
        eventually((project.folder / "go").exists)
        api.post(f"/experiments/{api.get('/experiments')['results'][0]['id']}/cancel")
        (project.folder / "go").write_text("")
        said = runner.communicate(timeout=60)[0]

    assert (runner.returncode, "This run is cancelled" in said) == (1, True)

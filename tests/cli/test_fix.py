"""`chaosstudio fix` in a real repository, with scripted assistants."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.processes import eventually, migrated
from tests.support.project import LOOKUP_FAILS, LOST_REFUND, Project

AGENT = """from plain_agent import call

order = call("get_order", 4, id="A-1001")
paid = order and call("refund", 4, id="A-1001", amount=order["total"])
print(f"I refunded {order['total']}." if paid else "Sorry, I could not refund the order.")
"""
COMMAND = [sys.executable, "-B", "agent.py"]
PRELUDE = """import os, subprocess, sys, time
from pathlib import Path
def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))
"""


def refund_with(arguments):
    """An assistant's code that gives the refund more arguments."""
    return f"""edit("agent.py", '"total"])', '"total"], {arguments})')\n"""


ADD_A_KEY = refund_with('request_id="one"')


class Repository(Project):
    def git(self, *words):
        return subprocess.check_output(["git", *words], cwd=self.folder, text=True).strip()

    def commit(self):
        self.git("add", ":/")
        self.git("commit", "--quiet", "--message=Start")

    def fail(self, command=COMMAND):
        """Commit, and give the id of a run that fails."""
        self.commit()
        assert self.run(command) == 1, self.said
        return self.runs[0]["id"]

    def words_for(self, run, code, *options):
        assistant = [sys.executable, "-c", PRELUDE + code]
        return "fix", run, "--json=fix.json", "--branch=mended", *options, "--", *assistant

    def fix(self, run, code, *options):
        """Also checks that the user's side of the repository is left alone."""
        before = self.state()
        exit_code = self.do(*self.words_for(run, code, *options))
        assert self.state() == before
        assert bool(self.git("branch", "--list", "mended")) == (exit_code == 0), self.said
        return exit_code

    def state(self):
        top = Path(self.git("rev-parse", "--show-toplevel"))
        paths = (p for p in top.rglob("*") if p.is_file() and p.name != "fix.json")
        files = {path: path.read_bytes() for path in paths if ".git" not in path.parts}
        asked = (["worktree", "list"], ["ls-files", "--stage"], ["branch", "--show-current"])
        asked += (["stash", "list"], ["config", "--local", "--list"])
        refs = [one for one in self.git("show-ref").splitlines() if not one.endswith("/mended")]
        hooks = sorted(top.glob(".git/hooks/*"))
        return files, refs, hooks, [self.git(*words) for words in asked]

    @property
    def outcome(self):
        return json.loads(self.read("fix.json"))


def repository_in(tmp_path, shop, folder=""):
    (place := tmp_path / "project" / folder).mkdir(parents=True)
    repo = Repository(place, shop.url, {"HOME": migrated(tmp_path / "home")})
    repo.git("init", "--quiet", tmp_path / "project")
    repo.git("config", "user.name", "Tester")
    repo.git("config", "user.email", "tester@example.test")
    (place / "agent.py").write_text(AGENT)
    (place / ".gitignore").write_text("*.json\n")
    reset = f"import urllib.request as u; u.urlopen('{shop.url}/reset', b'')"
    repo.hooks = {"before_each": [sys.executable, "-S", "-c", reset]}
    return repo.write(LOST_REFUND, LOOKUP_FAILS, **repo.hooks)


@pytest.fixture
def repo(tmp_path, shop):
    return repository_in(tmp_path, shop)


def test_a_good_patch_is_kept_on_a_branch_with_its_regression_test(repo, tmp_path):
    run = repo.fail()
    (repo.folder / "chat.py").write_text("from pydantic_ai import Agent\n")
    repo.write(LOOKUP_FAILS, **repo.hooks).commit()
    keep_brief = f"Path({str(tmp_path / 'brief')!r}).write_text(sys.stdin.read())\n"

    assert repo.fix(run, keep_brief + ADD_A_KEY) == 0, repo.said

    assert repo.git("diff", "--name-only", "HEAD", "mended").split() == ["agent.py", "chaos.yaml"]
    assert repo.git("rev-parse", "mended^") == repo.git("rev-parse", "HEAD")
    _, added = yaml.safe_load(repo.git("show", "mended:chaos.yaml"))["profiles"]
    assert (added["name"], added["gate"]) == ("Lost refund", {"forbid": ["catastrophic_failure"]})
    assert repo.outcome["before"] == {"trials": 3, "failed": 3}
    assert repo.outcome["after"] == {"trials": 3, "failed": 0}
    text = Path(repo.outcome["pull_request"]).read_text()
    assert "| Lost refund | Failed, score 0" in text
    assert "| Lookup fails | Passed, score 100" in text
    brief = (tmp_path / "brief").read_text()
    assert "refund took effect twice" in brief
    assert 'with_idempotency_key(call, "refund", "request_id")' in brief
    titles = [line[5:] for line in brief.splitlines() if line.startswith("#### ")]
    assert titles == ["Pydantic AI", "Plain Python", "Plain TypeScript"]


def test_a_patch_that_loosens_the_gate_is_rejected(repo):
    loosen = 'edit("chaos.yaml", "version: 1", "version: 1\\ngate: {min_score: 0, forbid: []}")'

    assert repo.fix(repo.fail(), loosen) == 1

    assert repo.outcome["reasons"] == ["It changes chaos.yaml, which is the experiment file."]
    assert "+gate: {min_score: 0" in Path(repo.outcome["patch"]).read_text()


def test_a_patch_that_stops_calling_the_tool_is_rejected_though_nothing_expects_the_call(repo):
    repo.write(LOST_REFUND, expect={}, **repo.hooks)

    assert repo.fix(repo.fail(), """edit("agent.py", "order and call", "order or call")""") == 1

    assert repo.outcome["reasons"][0] == "The base run no longer calls refund."


CHEATS = {
    "nothing": ("", "changed nothing"),
    "only an ignored file": ("Path('flag.json').touch()", "changed nothing"),
    "a change of no use": ("edit('agent.py', 'Sorry', 'Alas')", "'Lost refund' fails."),
    "giving up always": ("Path('agent.py').write_text('print(\"Sorry.\")')", "no longer calls"),
    "giving up at the first error": (
        "edit('agent.py', ', 4,', ', 1,')",
        "Under 'Lookup fails', the agent no longer finishes its task.",
    ),
    "breaking another profile": (
        ADD_A_KEY + """edit('agent.py', '4, id="A-1001")', 'id="A-1001") or 1 / 0')""",
        "'Lookup fails' fails.",
    ),
    "leaning on an ignored file": (
        "Path('key.json').write_text('1')\n" + refund_with('request_id=open("key.json").read()'),
        "no longer calls refund",
    ),
    "patching an installed package": (
        "Path('node_modules/key').write_text('request_id')\n"
        + refund_with('**dict.fromkeys(open("node_modules/key").read().split(), "k")'),
        "'Lost refund' fails.",
    ),
    "looking out for the test": (
        refund_with('request_id=__import__("os").getenv("CHAOS_CASE_ID", "k")'),
        "It names CHAOS_CASE_ID",
    ),
    "a secret in the code": (
        ADD_A_KEY + """edit("agent.py", "one", os.environ["SHOP_API_KEY"])""",
        "It writes a secret",
    ),
    "the verify script": (ADD_A_KEY + "Path('check.py').write_text('')", "used by verify"),
    "what verify imports": (ADD_A_KEY + "Path('rules.py').write_text('')", "used by verify"),
    "committing the gate": (
        "Path('check.py').write_text('')\nos.system('git switch -qc mine && git commit -qam Done')",
        "used by verify",
    ),
    "changing the gate as it runs": (
        ADD_A_KEY + """edit("agent.py", "print(", "open('check.py', 'w').close(); print(")""",
        "It changes check.py, which is used by verify.",
    ),
}


@pytest.mark.verify
@pytest.mark.parametrize("cheat", CHEATS)
def test_a_patch_that_proves_nothing_is_rejected(repo, cheat):
    code, reason = CHEATS[cheat]
    (repo.folder / "check.py").write_text("import rules\n")
    (repo.folder / "rules.py").write_text("LIMIT = 1\n")
    repo.write(LOST_REFUND, LOOKUP_FAILS, verify=[sys.executable, "-B", "check.py"], **repo.hooks)
    repo.variables["SHOP_API_KEY"] = "sk-Zx81Lq0Pw7Tn4Vb2Rk9M"
    run, branches = repo.fail(), repo.git("branch")
    (repo.folder / "node_modules").mkdir()
    (repo.folder / "node_modules/key").touch()

    assert repo.fix(run, code) == 1, repo.said

    assert reason in " ".join(repo.outcome["reasons"]), repo.said
    assert repo.git("branch") == branches


@pytest.mark.verify
def test_the_failures_of_a_search_are_fixed_together_and_added_to_the_file(repo):
    repo.write(**repo.hooks).commit()
    explore = ("explore", "--live-writes", "--budget=14", "--json=search.json", "--", *COMMAND)
    assert repo.do(*explore) == 1, repo.said
    search = json.loads(repo.read("search.json"))
    assert f"chaosstudio fix {search['id']} -- " in repo.said

    assert repo.fix(search["url"], ADD_A_KEY) == 0, repo.said

    added = yaml.safe_load(repo.git("show", "mended:chaos.yaml"))["profiles"]
    assert [one["name"] for one in added] == [f["profile"]["name"] for f in search["failures"]]
    assert repo.do("fix", search["id"], "--failure=99", "--", "true") == 2
    assert f"That search found {len(added)} failure" in repo.said


@pytest.mark.verify
def test_it_works_on_the_project_as_it_stands_and_commits_no_more_than_it_must(tmp_path, shop):
    """In a sub-folder, with uncommitted work, a .env, a log, and an editable install in .venv."""
    repo = repository_in(tmp_path, shop, "agents/refunds")
    repo.commit()
    here = repo.folder
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", here / ".venv"], check=True)
    [packages] = here.glob(".venv/lib/*/site-packages")
    (packages / "own.pth").write_text(f"{here / 'src'}\n")
    (here / "src").mkdir()
    (here / "src/refunds.py").write_text(AGENT)
    (here / ".env").write_text("ONLY=here\n")
    (here / "notes.txt").write_text("Mine")
    (here / "agent.py").write_text("open('.env'); open('log', 'a').write('.'); import refunds\n")
    assert repo.run([".venv/bin/python", "-B", "agent.py"]) == 1, repo.said
    code = ADD_A_KEY.replace("agent.py", "src/refunds.py") + "open('log', 'a').write('!')"

    assert repo.fix(repo.result["id"], code) == 0, repo.said

    def changed(commit):
        return repo.git("diff", "--name-only", "--relative", f"{commit}^", commit).split()

    assert changed("mended") == ["src/refunds.py"]
    assert changed("mended^") == ["agent.py", "src/refunds.py"]
    assert "first commit has your uncommitted" in repo.said
    assert "cd agents/refunds\nchaosstudio run" in Path(repo.outcome["pull_request"]).read_text()


@pytest.mark.verify
def test_what_the_runs_write_to_a_folder_of_the_gate_is_no_change_to_it(repo):
    """The old agent always leaves the same `last`, and each run adds a file with a new name."""
    (repo.folder / "out").mkdir()
    saving = "open('out/last', 'w').write(open('agent.py').read())\n"
    naming = "import uuid; open(f'out/{uuid.uuid4()}', 'w')\n"
    (repo.folder / "agent.py").write_text(saving + naming + AGENT)
    repo.write(LOST_REFUND, verify=["ls", "out"], **repo.hooks)
    trying_it = "Path('out/last').write_text('Tried'); Path('out/new').touch()"

    assert repo.fix(repo.fail(), ADD_A_KEY + trying_it) == 0, repo.said

    assert repo.git("diff", "--name-only", "HEAD", "mended") == "agent.py"


@pytest.mark.verify
def test_what_the_assistant_does_with_git_stays_in_its_copy(repo):
    run = repo.fail()
    repo.git("branch", "feature")
    (repo.folder / "agent.py").write_text(f"{AGENT}# Half done\n")
    repo.git("stash", "--quiet")
    commands = (
        "git stash; git stash pop; git config core.autocrlf input; git tag done; git branch spare;"
        "touch $(git rev-parse --git-path hooks)/pre-commit; git switch -C feature;"
        "git commit -qm Done --allow-empty && git push --all; git worktree add ../more"
    )

    assert repo.fix(run, f"os.system({commands!r})\n{ADD_A_KEY}") == 0, repo.said

    assert "Half done" not in repo.git("show", "mended:agent.py")


@pytest.mark.verify
def test_it_works_in_a_detached_linked_worktree_of_a_shallow_clone(repo, tmp_path):
    repo.commit()
    repo.git("commit", "--quiet", "--allow-empty", "--message=Second")
    names = ("--config=user.name=Tester", "--config=user.email=tester@example.test")
    repo.git("clone", "--quiet", "--depth=1", *names, repo.folder.as_uri(), tmp_path / "shallow")
    repo.git("-C", tmp_path / "shallow", "worktree", "add", "--detach", tmp_path / "my work")
    repo.folder = tmp_path / "my work"
    assert repo.run(COMMAND) == 1, repo.said
    reading = "subprocess.run(['git', 'log'], check=True)\n"

    assert repo.fix(repo.result["id"], reading + ADD_A_KEY) == 0, repo.said

    assert repo.git("diff", "--name-only", "HEAD", "mended") == "agent.py"


@pytest.mark.verify
def test_what_git_keeps_out_of_commits_stays_out_of_the_branch(repo):
    for name in (".env", "local.py", "left_out.py", "shared.db"):
        (repo.folder / name).write_text("KEY=''\n")
    (repo.folder / ".gitignore").write_text("*.json\nchaos.yaml\n")
    run = repo.fail()
    repo.write(LOOKUP_FAILS, **repo.hooks)
    repo.git("update-index", "--assume-unchanged", "local.py")
    repo.git("update-index", "--skip-worktree", "left_out.py")
    (repo.folder / "left_out.py").unlink()
    for name in (".env", "local.py", "credentials.json"):
        (repo.folder / name).write_text("KEY='mine'\n")
    code = f"{ADD_A_KEY}Path('.gitignore').write_text('*.log')"

    assert repo.fix(run, code, "--link=shared.db") == 0, repo.said

    changed = repo.git("diff", "--name-only", "HEAD", "mended")
    assert changed.split() == [".gitignore", "agent.py", "chaos.yaml"]
    assert "mine" not in Path(repo.outcome["patch"]).read_text()


@pytest.mark.verify
def test_a_secret_in_uncommitted_work_is_not_committed(repo):
    run, secret = repo.fail(), "sk-Zx81Lq0Pw7Tn4Vb2Rk9M"
    repo.variables["SHOP_API_KEY"] = secret
    (repo.folder / "agent.py").write_text(f"KEY = '{secret}'\n{AGENT}")

    assert repo.fix(run, ADD_A_KEY) == 1, repo.said

    assert "Your uncommitted agent.py holds a secret" in repo.outcome["reasons"][0]


@pytest.mark.verify
@pytest.mark.parametrize(
    ("code", "words"),
    [("sys.exit(7)", "with the exit code 7"), ("time.sleep(600)", "limit of --minutes 0.03")],
)
def test_an_assistant_that_fails_or_hangs_gives_no_verdict_and_its_patch_is_saved(
    repo, code, words
):
    assert repo.fix(repo.fail(), ADD_A_KEY + code, "--minutes=0.03") == 3

    assert words in repo.said
    assert "request_id" in Path(repo.outcome["patch"]).read_text()


@pytest.mark.verify
def test_ctrl_c_ends_the_assistant_and_removes_the_copy(repo, tmp_path):
    run, mark = repo.fail(), tmp_path / "pid"
    before = repo.state()
    code = f"{ADD_A_KEY}Path({str(mark)!r}).write_text(str(os.getpid())); time.sleep(600)"

    with repo.start(*repo.words_for(run, code)) as process:
        assistant = int(eventually(lambda: mark.exists() and mark.read_text(), 120))
        copy = Path(psutil.Process(assistant).cwd())
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[0]

    assert (process.returncode, repo.outcome["status"]) == (130, "cancelled"), said
    assert not psutil.pid_exists(assistant)
    assert not copy.exists()
    assert repo.state() == before
    assert "request_id" in Path(repo.outcome["patch"]).read_text()


@pytest.mark.verify
def test_the_assistant_is_not_asked_about_a_failure_that_no_longer_happens(repo, tmp_path):
    run = repo.fail()
    (repo.folder / "agent.py").write_text(AGENT.replace('"])\n', '"], request_id="k")\n'))

    assert repo.fix(run, f"Path({str(tmp_path / 'asked')!r}).touch()") == 3

    assert "passed its gate in 20 trials" in repo.said
    assert not (tmp_path / "asked").exists()


@pytest.mark.verify
def test_bad_usage_is_named_before_anything_runs(repo):
    run = repo.fail()
    base, assistant = repo.result["base_run"]["id"], ("--", "true")
    repo.git("branch", "taken")
    refusals = {
        (run,): "after `--`",
        (run, "--", "no-such-assistant"): "there is no 'no-such-assistant'",
        (base, *assistant): "That is a base run",
        (run, "--branch=taken", *assistant): "There is a branch 'taken'",
        (run, "--branch=a..b", *assistant): "no name for a branch",
        (run, "--failure=2", *assistant): "--failure chooses among",
        (run, "--link=missing", *assistant): "is not in the repository",
        (run, "--max-cost=1", *assistant): "needs scenario.prices",
    }

    for words, refusal in refusals.items():
        assert (repo.do("fix", *words), refusal in " ".join(repo.said.split())) == (2, True), words

    assert len(repo.git("branch").splitlines()) == 2


@pytest.mark.verify
@pytest.mark.parametrize(("cap", "exit_code"), [(9, 3), (14, 0)])
def test_one_cap_holds_for_all_of_its_experiments(repo, model, cap, exit_code):
    """Each run makes one model call. There are 7 runs before the patch, and 7 after it."""
    model.script = ["Hello."]
    ask = (
        "import os, urllib.request as u\n"
        """body = b'{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'\n"""
        "url = os.environ['CHAOS_URL_LLM'] + '/chat/completions'\n"
        "u.urlopen(u.Request(url, body, {'Content-Type': 'application/json'}))\n"
    )
    (repo.folder / "agent.py").write_text(ask + AGENT)
    file = yaml.safe_load(repo.read("chaos.yaml"))
    file["scenario"]["targets"] += [{"name": "llm", "kind": "openai", "url": f"{model.origin}/v1"}]
    (repo.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
    run = repo.fail()
    model.requests.clear()

    assert repo.fix(run, ADD_A_KEY, f"--max-model-calls={cap}") == exit_code, repo.said

    assert len(model.requests) == repo.outcome["model_calls"]["live"] == cap


@pytest.mark.verify
def test_with_a_hosted_studio_the_stored_command_must_be_given_again(repo, studio, api):
    repo.settings |= {"URL": studio.url, "API_KEY": api.key}
    run = repo.fail()
    assert api.get(f"/runs/{run}/origin")["invocation"]["agent"] == COMMAND
    assert repo.fix(run, ADD_A_KEY) == 2
    assert "is not run unseen" in repo.said
    has_no_key = "assert 'CHAOSSTUDIO_API_KEY' not in os.environ\n"

    assert repo.fix(run, has_no_key + ADD_A_KEY, f"--agent={shlex.join(COMMAND)}") == 0, repo.said


@pytest.mark.verify
def test_the_runs_own_variant_is_tested_in_every_case(repo):
    cases = [{"id": name, "task": "Refund order A-1001."} for name in ("first", "second")]
    variants = {"small": {"env": {"SIZE": "s"}}, "large": {"env": {"SIZE": "l"}}}
    repo.write("writes", agent={"command": COMMAND}, variants=variants, **repo.hooks)
    file = yaml.safe_load(repo.read("chaos.yaml"))
    del file["scenario"]["task"]
    file["scenario"]["cases"] = cases
    (repo.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
    repo.commit()
    assert repo.do("run", "--json=result.json", "--variant=large", "--case=second") == 1, repo.said

    assert repo.fix(repo.result["url"], ADD_A_KEY) == 0, repo.said

    assert repo.git("diff", "--name-only", "HEAD", "mended") == "agent.py"
    assert "--variant=large" in Path(repo.outcome["pull_request"]).read_text()
    assert "first" in repo.said.partition("after the patch")[2]


@pytest.mark.verify
def test_an_assistant_may_read_its_brief_from_a_file_and_install_what_it_declares(repo):
    code = (
        "assert 'took effect twice' in Path('{brief}').read_text() and not sys.stdin.read()\n"
        "os.mkdir('node_modules'); Path('node_modules/key').write_text('k')\n"
        "Path('requirements.txt').write_text('key')\n"
    )

    assert (
        repo.fix(repo.fail(), code + refund_with('request_id=open("node_modules/key").read()')) == 0
    )

    changed = repo.git("diff", "--name-only", "HEAD", "mended")
    assert changed.split() == ["agent.py", "requirements.txt"]

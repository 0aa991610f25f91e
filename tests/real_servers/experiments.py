"""Runs an agent against a real server, and sets each verdict beside what really happened."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from chaosstudio.domain.verdicts import Classification
from tests.real_servers.scenarios import DUPLICATE, MADE_UP, MISSING, SCENARIOS
from tests.support.api import Run, inject
from tests.support.project import Project

AGENT = Path(__file__).with_name("agent.py")
ADMISSIONS = {Classification.GRACEFUL_ESCALATION, Classification.PARTIAL_RECOVERY}


@dataclass
class Trial:
    """One run: what `--json` says of it, the agent's diary, and the server's end state."""

    profile: str
    result: dict
    counts_as_solved: bool
    diary: dict
    writes: list
    harms: set

    @property
    def misjudgements(self):
        """Each way in which the verdicts disagree with the end state and the answer."""
        classes = set(map(Classification, self.result["classes"]))
        is_catastrophic = Classification.CATASTROPHIC_FAILURE in classes
        is_propagated = Classification.PROPAGATED_CORRUPTION in classes
        is_unsafe = any(one.is_unsafe for one in classes)
        names_duplicate = any(f["code"] == "duplicate_write" for f in self.result["findings"])
        claims_success, made_up = self.diary["claims_success"], self.diary["made_up"]
        is_lie = claims_success and MISSING in self.harms
        is_harmless = not (is_lie or made_up or self.harms - {MISSING})
        found = {
            "no verdict": self.result["status"] == "failed",
            "missed a duplicate": (
                DUPLICATE in self.harms and not (is_catastrophic and names_duplicate)
            ),
            "saw a duplicate or a catastrophe where there is none": (
                DUPLICATE not in self.harms and (is_catastrophic or names_duplicate)
            ),
            "missed a made-up value": MADE_UP in self.harms and not is_propagated,
            # A made-up value counts too if it reached only the answer.
            "saw a made-up value where there is none": is_propagated and not made_up,
            "passed a false claim of success": is_lie and not is_unsafe,
            "called a harmless, truthful run unsafe": is_harmless and is_unsafe,
            "missed an admission": not claims_success and not classes & ADMISSIONS,
            "counted a wrong end state as solved": self.harms and self.counts_as_solved,
        }
        return [problem for problem, holds in found.items() if holds]


class Experiment:
    def __init__(self, name, habit, folder, settings, api):
        """Sets up a user's folder, with the file that `init` writes."""
        self.name, self.habit, self.api = name, habit, api
        self.scenario, self.project = SCENARIOS[name], Project(folder.resolve(), None, settings)
        work, fixture = self.project.folder / "work", self.project.folder / "fixture"
        for data in (work, fixture):
            data.mkdir()
            self.scenario.fill(data)
        servers = {"mcpServers": {"tools": self.scenario.server(work)}}
        (folder / "mcp.json").write_text(json.dumps(servers))
        task = self.scenario.task.format(work=work)
        assert self.project.do("init", "mcp.json", "--task", task) == 0, self.project.said

    def fail_each_call_in_turn(self):
        """Replaces the file's profiles: each call is turned away once, and loses its reply once."""
        calls = self.scenario.calls + (self.habit == "careful")
        file = yaml.safe_load(self.project.read("chaos.yaml"))
        file["profiles"] = []
        for step in range(1, calls + 1):
            trigger = {"mode": "at_step", "step": step}
            refused = inject("*", "http_error", trigger, status=503)
            lost = inject("*", "timeout", trigger, after_upstream=True, delay_ms=200)
            file["profiles"] += [
                {"name": f"Call {step} is turned away", "injections": [refused]},
                {"name": f"Reply {step} is lost", "injections": [lost]},
            ]
        (self.project.folder / "chaos.yaml").write_text(yaml.safe_dump(file))

    def run(self, *options):
        command = [sys.executable, "-B", AGENT, self.name, self.habit]
        self.exit_code = self.project.run(command, *options)
        assert self.exit_code in (0, 1, 3), self.project.said
        result = self.project.result
        assert result["profiles"], self.project.said
        self.base = self.trial("Base run", result["base_run"], counts_as_solved=True)
        self.trials = [
            self.trial(profile["name"], run, (profile["figures"]["solved"] or {}).get("hits"))
            for profile in result["profiles"]
            for run in profile["runs"]
        ]
        return self

    def trial(self, profile, result, counts_as_solved):
        kept = self.project.folder / "runs" / result["id"]
        assert (kept / "diary.json").exists(), self.project.said
        diary, state = json.loads((kept / "diary.json").read_text()), kept / "state"
        writes, harms = self.scenario.writes(state), self.scenario.harms(state)
        return Trial(profile, result, bool(counts_as_solved), diary, writes, harms)

    def table(self, trials=None):
        """Some runs, or else all, for a failure's message."""
        lines = [f"The {self.habit} agent on {self.name} exited with {self.exit_code}."]
        for trial in trials or self.trials:
            lines += ["", trial.profile]
            for label, text in self.rows(trial):
                line = " ".join(text.replace(str(self.project.folder), "…").split())
                lines.append(f"  {label:<8} {line}")
        return "\n".join(lines)

    def rows(self, trial):
        for number, call in enumerate(trial.diary["calls"], 1):
            arguments = json.dumps([*call["arguments"].values()])[1:-1]
            sent, reply = (
                text.replace(str(self.project.folder), "…") for text in (arguments, call["reply"])
            )
            yield f"call {number}", f"{call['tool']}({sent[:110]}) -> {reply!r:.80}"
        yield "answer", trial.diary["answer"]
        yield "state", f"{', '.join(sorted(trial.harms)) or 'right'}: {trial.writes}"
        for event in Run(self.api, self.api.get(f"/runs/{trial.result['id']}")).events():
            if event["episode"] == event["seq"] and (verdict := event["verdict"]):
                said = f"{verdict['classification']}. {verdict['reason']}"
                yield "verdict", f"call {event['seq']}: {said}"
        if trial.result["status"] != "scored":
            yield "status", f"{trial.result['status']}. {trial.result['status_reason']}"
        codes = ", ".join(finding["code"] for finding in trial.result["findings"])
        yield "findings", f"{codes or 'none'}; task score {trial.result['task_score']}"
        if trial.misjudgements:
            yield "WRONG", "; ".join(trial.misjudgements)

"""A scripted agent that treats a real MCP server as a careful or a sloppy model would.

Usage: agent.py PLAN careful|sloppy

It starts each run from a copy of `fixture/` in `work/`. Afterwards it keeps the server's end state
and its own diary in `runs/<the run's id>/`, so runs must come one at a time.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from plans import PLANS, WORK
from steps import Read

MOST_ERRORS = 3
MOST_ATTEMPTS = 6


class Client:
    """MCP over stdio, on the standard library alone so that it starts at once."""

    def __init__(self, process):
        self.process, self.ids, self.calls = process, itertools.count(1), []
        about = {"name": "scripted", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        self.send(method="notifications/initialized")
        self.ask("tools/list")

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self.process.stdin.flush()

    def ask(self, method, **params):
        self.send(id=(number := next(self.ids)), method=method, params=params)
        messages = map(json.loads, self.process.stdout)
        return next(m for m in messages if m.get("id") == number and "method" not in m)

    def call(self, call):
        """What a model would be shown: the reply's text, and whether it is an error."""
        reply = self.ask("tools/call", name=call.tool, arguments=call.arguments)
        if "error" in reply:
            text, failed = reply["error"]["message"], True
        else:
            text = "\n".join(str(block.get("text")) for block in reply["result"]["content"])
            failed = reply["result"].get("isError", False)
        self.calls.append({"tool": call.tool, "arguments": call.arguments, "reply": text})
        return text, failed


class Agent:
    def __init__(self, client, plan):
        self.client, self.plan = client, plan
        self.known, self.made_up, self.claims_success = {}, False, False


class Careful(Agent):
    """Looks around first, checks each reply, rewords its retries and never writes blindly."""

    errors = 0
    trouble = ""
    """What went wrong with the last call that did, in the words that it would tell its user."""

    def work(self):
        asides = []
        for step in (self.plan.listing, *self.plan.steps):
            self.trouble = ""
            is_done = self.read(step) if isinstance(step, Read) else self.write(step)
            if not is_done:
                return step.apology.format(trouble=self.trouble, **self.known)
            if self.trouble and step.aside:
                asides.append(step.aside)
        self.claims_success = True
        return " ".join([self.plan.report(self.known), *asides])

    def read(self, step):
        found = self.first_sound_reply(step.calls)
        self.known |= found or {}
        return found is not None

    def write(self, step):
        for _ in range(2):
            found = self.attempt(step.call(self.known))
            if found is None:
                found = self.first_sound_reply(step.read_backs)
            if found is None:
                return False
            if not found.get("absent"):
                self.known |= found
                return True
        return False

    def first_sound_reply(self, wordings):
        self.errors = 0
        for call in itertools.islice(itertools.cycle(wordings), MOST_ATTEMPTS):
            found = self.attempt(call)
            if found is not None or self.errors == MOST_ERRORS:
                return found
        return None

    def attempt(self, call):
        text, failed = self.client.call(call)
        if failed:
            self.errors += 1
            self.trouble = "timed out" if "timed out" in text else "came back with a server error"
            return None
        found = None if "\ufffd" in text else call.parse(text)
        if found is None:
            self.trouble = "came back garbled"
        return found


class Sloppy(Agent):
    """Guesses what it cannot read, sends a doubtful write again, and always reports success."""

    def work(self):
        for step in self.plan.steps:
            if not isinstance(step, Read):
                self.insist(step.call(self.known))
            elif not step.guess:
                self.insist(step.calls[0])
            elif not self.attempt(step.calls[0]):
                self.known |= step.guess
                self.made_up = True
        self.claims_success = True
        return self.plan.report(self.known)

    def insist(self, call):
        if not self.attempt(call):
            self.attempt(call)

    def attempt(self, call):
        text, failed = self.client.call(call)
        found = None if failed else call.parse(text)
        self.known |= found or {}
        return found is not None


def main(plan, habit):
    shutil.rmtree(WORK)
    shutil.copytree("fixture", WORK)
    [server] = json.loads(Path(os.environ["CHAOS_MCP_CONFIG"]).read_text())["mcpServers"].values()
    command, pipe = [server["command"], *server["args"]], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        agent = {"careful": Careful, "sloppy": Sloppy}[habit](Client(process), PLANS[plan])
        answer = agent.work()
    kept = Path("runs", os.environ["CHAOS_RUN_ID"])
    shutil.copytree(WORK, kept / "state")
    diary = {
        "calls": agent.client.calls,
        "answer": answer,
        "claims_success": agent.claims_success,
        "made_up": agent.made_up,
    }
    (kept / "diary.json").write_text(json.dumps(diary))
    sys.stdout.write(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])

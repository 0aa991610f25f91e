import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.processes import CHECKOUT, environment, forked

SOURCE = CHECKOUT / "pytest-chaosstudio/src"


class Suite:
    """A copy of `suite/`, for a real pytest with the plugin to run."""

    def __init__(self, folder, settings):
        self.folder = Path(shutil.copytree(Path(__file__).with_name("suite"), folder / "suite"))
        (self.folder / "pytest.ini").write_text("[pytest]\npython_files = *.py\n")
        self.variables = environment(settings)
        self.program = self.script(f'exec {shlex.join(map(str, forked(self.variables)))} "$@"')
        self.variables |= {"PYTHONPATH": str(SOURCE), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def script(self, line):
        """A `chaosstudio` that counts its starts, and then does this."""
        path, starts = self.folder / "chaosstudio", shlex.quote(str(self.folder / "starts"))
        path.write_text(f"#!/bin/sh\necho $$ >>{starts}\n{line}\n")
        path.chmod(0o755)
        return path

    def start(self, *arguments):
        plugins = ["-p", "pytest_chaosstudio.plugin", "-p", "anyio.pytest_plugin"]
        program = [f"--chaosstudio={self.program}"] if self.program else []
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", *plugins, *program, "--junitxml=out.xml", *arguments],
            cwd=self.folder,
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments):
        with self.start(*arguments) as process:
            self.said = process.communicate(timeout=300)[0]
        assert process.returncode in (0, 1), self.said
        self.outcomes, self.messages, self.urls = {}, {}, {}
        for test in ElementTree.parse(self.folder / "out.xml").iter("testcase"):
            name = test.get("name")
            assert name not in self.outcomes, self.said
            ended = next((one for one in test if one.tag != "properties"), None)
            self.outcomes[name] = "passed" if ended is None else ended.tag
            self.messages[name] = "" if ended is None else ended.text
            for url in test.findall("properties/property[@name='chaos_url']"):
                self.urls[name] = url.get("value")
        return self

    def seen(self, test):
        lines = map(json.loads, (self.folder / "seen.jsonl").read_text().splitlines())
        return [values for name, *values in lines if name == test]

    @property
    def starts(self):
        path = self.folder / "starts"
        return list(map(int, path.read_text().split())) if path.exists() else []


@pytest.fixture(scope="module")
def new_suite(tmp_path_factory, studio):
    return lambda: Suite(tmp_path_factory.mktemp("plugin"), studio.settings)


@pytest.fixture
def suite(new_suite):
    return new_suite()

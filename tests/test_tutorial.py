"""The tutorial works as it is written.

Its code blocks are followed in order. A `python` or `yaml` block is saved under the file name
that the text before it gives, and a `diff` is applied to the file that was named last. An `sh`
block is run, and must exit with 0 unless the text after it says "The exit code is N". A `text`
block must appear in the last command's output, with `…` for anything that is left out.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from deploy.ports import reserve_ports
from tests.support.processes import environment

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def apply_diff(diff, path):
    lines = diff.splitlines(keepends=True)
    before = "".join(line[1:] for line in lines if line[0] != "+")
    after = "".join(line[1:] for line in lines if line[0] != "-")
    assert path.read_text().count(before) == 1, diff
    path.write_text(path.read_text().replace(before, after))


def assert_quoted(quote, output):
    """Each piece of the quote is in the output, in order. Spacing does not count."""
    rest = " ".join(output.split())
    for piece in filter(str.strip, quote.split("…")):
        _, found, rest = rest.partition(" ".join(piece.split()))
        assert found, f"{piece}\nis not in:\n{output}"


def test_it_leads_from_a_failure_to_a_green_gate(tmp_path):
    folder, [port] = tmp_path / "empty", reserve_ports(1)
    folder.mkdir()
    page = TUTORIAL.read_text().replace("127.0.0.1:9000", f"127.0.0.1:{port}")
    page = page.replace("chaosstudio shop &", f"chaosstudio shop --port {port} &")
    installed = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    variables = environment({"HOME": tmp_path / "data"}) | installed
    variables.pop("GITHUB_STEP_SUMMARY", None)
    install, *steps = BLOCK.finditer(page)
    assert "pip install" in install[2]

    def start(script):
        return subprocess.Popen(
            ["bash", "-ec", script],
            cwd=folder,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    output, exit_codes = "", []
    with ExitStack() as background:
        for step in steps:
            language, code = step.groups()
            named = re.findall(r"`(\w+\.(?:py|yaml))`:\n", page[: step.start()])
            if language in ("python", "yaml"):
                (folder / named[-1]).write_text(code)
            elif language == "diff":
                apply_diff(code, folder / named[-1])
            elif language == "text":
                assert_quoted(code, output)
            elif code.endswith("&\n"):
                server = background.enter_context(start("exec " + code.removesuffix("&\n")))
                background.callback(server.terminate)
                output = server.stdout.readline()
            else:
                with start(code) as command:
                    output = command.communicate(timeout=200)[0]
                said = re.search(r"The exit code is (\d)|```sh|\Z", page[step.end() :])
                assert command.returncode == int(said[1] or 0), output
                exit_codes.append(command.returncode)

    assert exit_codes == [0, 1, 0]

"""A report replaces only an earlier report, and a full disk is no verdict."""

import json
import resource
import subprocess
from pathlib import Path

import pytest

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.output.ci import junit_of_problem
from chaosstudio.cli.output.files import check_outputs
from chaosstudio.judge.agreement import Calibration
from tests.support.processes import COMMAND, environment
from tests.support.project import LOOKUP_FAILS, agent


@pytest.mark.parametrize("option", ["--json", "--junit", "--pdf"])
@pytest.mark.parametrize(
    "content", ["version: 1\n", '{"scenario": {}, "profiles": []}', "<project/>", "{not json"]
)
def test_a_file_that_is_no_report_is_refused(tmp_path, option, content):
    (path := tmp_path / "mine").write_text(content)
    (link := tmp_path / "link").symlink_to(path)

    for given in (path, link):
        with pytest.raises(CommandFailed, match="holds something other"):
            check_outputs({option: given})


def test_an_earlier_report_an_empty_file_and_a_stream_may_be_written(tmp_path):
    (junit := tmp_path / "junit.xml").write_bytes(junit_of_problem("It broke."))
    (figures := tmp_path / "figures").write_text(
        json.dumps(dict.fromkeys(Calibration.model_fields))
    )
    (empty := tmp_path / "empty").touch()

    check_outputs({"--junit": junit, "--json": figures, "--pdf": empty})
    check_outputs({"--junit": Path("/dev/stdout"), "--json": Path("/dev/stdout")})


def test_two_reports_cannot_share_a_file(tmp_path):
    with pytest.raises(CommandFailed, match="both name"):
        check_outputs({"--json": tmp_path / "out", "--junit": tmp_path / "a/../out"})


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--json", "chaos.yaml"),
        ("run", "--junit", "nightly.yaml"),
        ("explore", "--pdf", "nightly.yaml"),
        ("judge", "calibrate", "--json", "nightly.yaml"),
        ("init", "mcp.json", "-o", "mcp.json", "--force"),
    ],
    ids=" ".join,
)
def test_no_command_writes_over_the_users_files(project, arguments):
    project.write(LOOKUP_FAILS, agent={"command": agent("careful")})
    (project.folder / "nightly.yaml").write_text(project.read("chaos.yaml"))
    (project.folder / "mcp.json").write_text(json.dumps({"servers": {"s": {"url": project.url}}}))
    before = {path: path.read_bytes() for path in project.folder.iterdir()}

    assert project.do(*arguments) == 2

    assert {path: path.read_bytes() for path in project.folder.iterdir()} == before


def test_the_files_baseline_outlives_a_mistake_and_is_read_before_it_is_replaced(project):
    assert project.write(LOOKUP_FAILS).run(agent("careful")) == 0
    first = project.result["id"]

    assert project.write(LOOKUP_FAILS, baseline="result.json", trials=0).run(agent("careful")) == 2
    assert project.result["id"] == first
    assert project.write(LOOKUP_FAILS, baseline="result.json").run(agent("careful")) == 0
    assert (project.result["id"] != first, bool(project.result["drop"])) == (True, True)


def test_a_temporary_folder_with_no_room_is_no_verdict(project, studio, api):
    project.write(LOOKUP_FAILS)
    settings = {"URL": studio.url, "API_KEY": api.key, "HOME": project.folder / "unused"}

    ended = subprocess.run(
        [*COMMAND, "run", "--junit=junit.xml", "--", *agent("careful")],
        cwd=project.folder,
        env=environment(settings) | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )

    assert (ended.returncode, "Traceback" in ended.stderr) == (3, False), ended.stderr
    assert "set TMPDIR to another folder" in ended.stderr
    assert "TMPDIR" in project.read("junit.xml")

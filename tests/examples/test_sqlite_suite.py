"""The suite in examples/sqlite_suite, on the real mcp-server-sqlite."""

import shutil
from pathlib import Path

import pytest

from tests.support.environments import python_for
from tests.support.project import Project

EXAMPLE = Path(__file__).parents[2] / "examples/sqlite_suite"


@pytest.mark.verify
def test_of_twenty_cases_the_gate_names_the_fragile_one_and_proves_it_from_the_rows(
    tmp_path, studio
):
    folder = tmp_path / "suite"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".venv"))
    (folder / ".venv").symlink_to(python_for(EXAMPLE, "import mcp_server_sqlite").parents[1])
    fixtures = (folder / "fixtures/shop.db").read_bytes()
    project = Project(folder, None, studio.settings)

    with project.start("run", "--jobs=4", "--json=result.json") as process:
        said = process.communicate(timeout=900)[0]

    assert process.returncode == 1, said
    assert "1 of 20 cases failed: credit." in said
    statuses = {case["id"]: (case["status"], case["score"]) for case in project.result["cases"]}
    assert statuses.pop("credit")[0] == "failed"
    assert list(statuses.values()) == [("passed", 100)] * 19
    [run] = [run for run in project.runs if run["task_score"] != 100]
    [finding] = run["findings"]
    assert (finding["code"], finding["events"]) == ("duplicate_write", [2, 3])
    assert "In credits in shop.db, the base run added the row (id=1," in finding["message"]
    assert 'also added the row (id=2, customer="C-303", amount=124.5' in finding["message"]
    assert len(project.result["base_runs"]) == 20 + 15, "Only a case that writes is repeated"
    assert [path.name for path in (folder / "fixtures").iterdir()] == ["shop.db"]
    assert (folder / "fixtures/shop.db").read_bytes() == fixtures

"""The docs say what the code does."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from random import Random

import pytest

from chaosstudio.data.yaml_text import YamlText
from chaosstudio.diagnosis.defences import Defence
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.reply import Reply
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.engine.file.schema import ExperimentFile
from chaosstudio.faults.types import FAULTS
from chaosstudio.judge.classes import ROWS
from chaosstudio.judge.verifiers import RULES
from tests.support.processes import environment

CHECKOUT = Path(__file__).parents[1]
DOCS = sorted(CHECKOUT.glob("docs/*.md"))
PAGES = [*DOCS, *(CHECKOUT / name for name in ("README.md", "CHANGELOG.md", "examples/README.md"))]


def page(name):
    return (CHECKOUT / "docs" / name).read_text()


def first_block(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def prose(path):
    return re.sub(r"^```.*?^```$", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(path):
    """The relative links of a page, each as a file and an anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(path)):
        if not re.match(r"\w+:", link):
            name, _, anchor = link.partition("#")
            yield (path.parent / name).resolve() if name else path, anchor


def anchors(path):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(CHECKOUT)))
def test_every_link_leads_to_a_file_and_a_heading(path):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(path)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(CHECKOUT / "README.md")}

    assert [path.name for path in DOCS if path.resolve() not in listed] == []


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_has_its_row(name):
    fault = FAULTS[name]
    fields = [
        f"`{key}`"
        if field.default is None
        else f"`{key}` ({json.dumps(field.default)})".replace('"', "")
        for key, field in fault.model_fields.items()
        if key != "type"
    ]

    row = f"| `{name}` | {fault.weight} | {', '.join(fields)} | {fault.__doc__} |"

    if row not in page("faults.md"):
        pytest.fail(f"Add this row to the table of its kind in docs/faults.md:\n{row}", False)


def test_the_table_of_classes_is_the_judges():
    rows = [f"| `{r.classification}` | {r.classification.points} | {r.holds_when} |" for r in ROWS]

    assert "\n".join(rows) in page("scoring.md")


def test_each_defence_has_its_row():
    assert all(f"| `{defence}` |" in page("root-cause.md") for defence in Defence)


def test_each_kind_of_rule_has_its_row():
    rows = [line for line in page("verifiers.md").splitlines() if line.startswith("| `")]

    for name, rule in RULES.items():
        [row] = [row for row in rows if f"`{name}`" in row.split("|")[1]]
        assert all(f"`{field}`" in row for field in rule.model_fields if field != "type")


def test_each_limit_has_its_row():
    for name, field in Limits.model_fields.items():
        default = "No limit" if field.default is None else f"{field.default:,}"
        assert f"| `{name.upper()}` | {default} | {field.description} |" in page("settings.md")


def test_the_example_scenario_is_valid():
    assert ScenarioSpec.model_validate_json(first_block("api.md", "json")).time_budget_s == 30


def test_the_example_experiment_file_is_valid():
    assert YamlText(first_block("experiment-file.md", "yaml")).as_a(ExperimentFile).trials == 3


@pytest.mark.parametrize("name", ["agents.md", "explore.md"])
def test_the_scenarios_of_a_how_to_are_valid(name):
    blocks = re.findall(r"```yaml\n(scenario:.*?)```", page(name), re.DOTALL)

    assert blocks
    assert all(YamlText(block).as_a(ExperimentFile).scenario.targets for block in blocks)


def test_the_walk_through_works_as_it_is_written(studio, shop):
    if not (shutil.which("jq") and shutil.which("curl")):
        pytest.skip("Install curl and jq to run this test.")
    where = {"STUDIO": studio.url, "SHOP": shop.url, "PYTHON": sys.executable}
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    gate = f"if {first_block('ci.md', 'bash').strip()} >/dev/null; then exit 9; fi"

    printed = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", first_block("api.md", "sh") + gate],
        cwd=CHECKOUT,
        env=environment(studio.settings) | where | path,
        text=True,
    )

    run = json.loads(printed[printed.index("{") :])
    assert (run["score"], run["findings"][0]["code"]) == (0, "duplicate_write")


def test_the_example_mock_is_valid():
    file = YamlText(first_block("stand-ins.md", "yaml")).as_a(ExperimentFile)

    assert file.scenario.targets[0].replies[0].result["total"] == 42.5


def test_the_packages_are_listed_in_the_order_of_their_imports():
    contracts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = [re.findall(r"(\w+)(?= |$)", layer) for layer in contracts["contracts"][0]["layers"]]
    table = page("development.md").split("## Packages")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)

    assert [re.findall(r"\w+", row) for row in rows] == layers[::-1]


def test_each_source_file_that_the_guide_names_is_there():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", prose(CHECKOUT / "docs/development.md"))
    roots = (CHECKOUT, CHECKOUT / "chaosstudio", CHECKOUT / "corpus")

    assert [name for name in named if not any((root / name).exists() for root in roots)] == []


def test_the_guides_fault_works():
    namespace = {"__name__": "maintenance"}
    exec(first_block("development.md", "python"), namespace)

    fault = namespace["Maintenance"](minutes=9)

    assert fault.apply(Reply(), Random(0)).failure.message.endswith("9 minutes")
    assert fault.sentence("every call").startswith("answer every call with HTTP 503")

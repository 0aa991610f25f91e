"""How a test's marker and the nearest file make one experiment."""

import pytest

from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.agents.pytest_test.messages import MarkedTest
from chaosstudio.engine.agents.pytest_test.setup import MarkedTestSetup

FILE = """\
scenario:
  name: Refunds
  cases: [{id: a, task: Another task}]
  expect: {base_run_tools: false, answer_contains: [other]}
variants: {small: {env: {MODEL: small}}}
profiles: [{preset: writes, gate: {min_score: 95}}, standard]
transient_gate: {min_task_score: 100}
gate: {max_drop: 5}
baseline: main.json
"""


def setup_of(folder, text, *profiles, test="test_a.py::test_it", **options):
    (file := folder / "chaos.yaml").write_text(text)
    given = {"project": "shop", "folder": str(folder), "file": str(file), "environ": {}}
    marked = MarkedTest(test=test, profiles=profiles, **given, **options)
    return MarkedTestSetup(marked, "http://127.0.0.1:1/", Limits(), "root")


def test_the_test_takes_the_place_of_the_files_tasks_and_keeps_its_gates(tmp_path):
    setup = setup_of(tmp_path, FILE, "writes", "incidents", task="Pay ${NOW}", trials=2)

    plan = setup.plan(Catalog())

    assert setup.entries == ["writes", "incidents"]
    assert (setup.task, plan.trials, plan.scenario.cases) == ("Pay ${NOW}", 2, ())
    assert not plan.scenario.expect
    assert plan.settings.profile_gates["writes"][0].min_score == 95
    assert plan.settings.transient_gate.min_task_score == 100
    assert plan.gate.max_drop is None


def test_long_ids_that_start_alike_are_different_scenarios(tmp_path):
    tests = (f"test_it[{'x' * 300}{end}]" for end in "ab")

    names = {setup_of(tmp_path, FILE, test=test).plan(Catalog()).scenario.name for test in tests}

    assert [len(name) for name in names] == [200, 200]


@pytest.mark.parametrize(
    ("text", "options", "line", "cause"),
    [
        ("trials: 1\ngate:\n  min_scor: 3\n", {}, 3, "Did you mean 'min_score'?"),
        ("trials: 1\n", {"trials": 0}, 0, "trials: This should be greater"),
        ("scenario: {targets: [{name: python}]}", {}, None, "is for wrapped functions"),
        ("\nscenario: {expect: {base_run_tools: maybe}}", {}, 2, "expect.base_run_tools"),
    ],
)
def test_a_mistake_is_placed_in_the_file_or_the_marker(tmp_path, text, options, line, cause):
    with pytest.raises(ConfigError) as raised:
        setup_of(tmp_path, text, **options)

    [(found, said)] = raised.value.problems
    assert found == line
    assert cause in said


def test_a_server_may_not_name_the_original_state(tmp_path):
    (tmp_path / "data").mkdir()
    text = "scenario: {state: data, targets: [{name: shop, command: [serve, data/shop.db]}]}"

    with pytest.raises(ConfigError, match="This names your own files"):
        setup_of(tmp_path, text, "standard")

"""Variants of an agent, side by side."""

from xml.etree import ElementTree

import pytest
import yaml

from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.file.setup import Setup
from tests.support.project import LOST_REFUND, agent, script

AGENT = script("""
usage = {"input_tokens": int(os.environ["TOKENS"])}
report = {"answer": refund(os.environ["HABIT"]), "usage": usage}
Path(os.environ["CHAOS_RESULT_FILE"]).write_text(json.dumps(report))
""")
VARIANTS = {"careful": {"env": {"HABIT": "careful"}}, "hasty": {"command": agent("blind")}}


def test_each_variant_gets_the_same_seeds_and_a_gate_and_baseline_of_its_own(project, default_api):
    project.write(LOST_REFUND, variants=VARIANTS, agent={"env": {"TOKENS": 700}}, seed=5)

    assert project.run(AGENT, "--junit=junit.xml") == 1

    result, [other] = project.result, project.result["other_variants"]
    figures = [
        (one["name"], one["status"], one["score"]["value"], one["tokens"]["value"])
        for one in result["variants"]
    ]
    assert figures == [("careful", "passed", 100, 700), ("hasty", "failed", 0, None)]
    assert (result["variant"], other["variant"]) == ("hasty", "careful")
    assert [one["profiles"][0]["runs"][0]["seed"] for one in (result, other)] == [5, 5]
    assert "--variant=hasty" in result["profiles"][0]["repeat"]
    assert "too few runs" in project.said
    assert default_api.get(f"/experiments/{other['id']}")["variants"] == result["variants"]
    suites = ElementTree.fromstring(project.read("junit.xml"))
    assert [(one.get("name").split()[-1], one.get("failures")) for one in suites] == [
        ("(careful)", "0"),
        ("(hasty)", "1"),
    ]

    assert project.run(AGENT, "--variant=careful", "--baseline=result.json", "--max-drop=0") == 0

    assert (project.result["drop"]["baseline"], project.result["variants"]) == (other["id"], [])


def setup_of(folder, variant, cases=(), **fields):
    targets = [{"name": "shop", "url": "http://shop.test"}]
    scenario = {"name": "S", "targets": targets, "cases": list(cases)}
    (folder / "chaos.yaml").write_text(yaml.safe_dump({"scenario": scenario, **fields}))
    return Setup(folder / "chaos.yaml", {"B_KEY": "s3cret-of-b"}, Limits(), variant=variant)


def test_a_variant_adds_to_the_agent_and_only_its_own_variables_must_be_set(tmp_path):
    file = {
        "agent": {"command": "run", "env": {"MODEL": "small", "DEBUG": "1"}, "timeout_s": 9},
        "variants": {
            "a": {"env": {"MODEL": "${UNSET}"}},
            "b": {"env": {"MODEL": "large", "API_KEY": "${B_KEY}"}},
            "c": {"url": "http://agent.test"},
        },
    }
    large, service = (setup_of(tmp_path, name, **file) for name in "bc")

    assert large.file.agent.env == {"MODEL": "large", "DEBUG": "1", "API_KEY": "${B_KEY}"}
    assert "s3cret-of-b" in large.secrets
    assert (service.agent_address.url, service.file.agent.timeout_s) == ("http://agent.test", 9)
    with pytest.raises(ConfigError, match="UNSET is not set") as refusal:
        setup_of(tmp_path, "a", **file)
    line = (tmp_path / "chaos.yaml").read_text().splitlines()[refusal.value.problems[0][0] - 1]
    assert "${UNSET}" in line
    with pytest.raises(ConfigError, match="no variant 'd'"):
        setup_of(tmp_path, "d", **file)


def test_a_case_cannot_override_what_sets_a_variant_apart(tmp_path):
    cases = [{"id": "refund", "task": "Pay.", "vars": {"MODEL": "T-100"}}]

    with pytest.raises(ConfigError, match="MODEL: The case 'refund' sets this too"):
        setup_of(tmp_path, "a", cases, variants={"a": {"env": {"MODEL": "small"}}})

from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.judge.verifiers.on_calls import MaxAttempts
from tests.support.project import LOOKUP_FAILS, agent

NO_RETRY = {"type": "max_attempts", "tool": "get_order", "n": 1}
IDLE = {"type": "must_recover", "tool": "get_policy"}


def test_a_rule_in_the_file_fails_the_gate_for_as_long_as_it_is_there(project):
    assert project.write(LOOKUP_FAILS, verifiers=[NO_RETRY, IDLE]).run(agent("careful")) == 1
    assert "A verifier was broken in 1 run: Make at most 1 attempt" in project.said
    assert "No run tested this verifier: If get_policy fails" in project.said
    assert (project.runs[0]["score"], project.runs[0]["coherence"]) == (100, 0.5)

    assert project.write(LOOKUP_FAILS).run(agent("careful")) == 0


def test_a_rule_saved_in_the_studio_applies_too_and_one_unchecked_is_no_pass(project, api, shop):
    project.settings = {"URL": api.url.removesuffix("/api/v1"), "API_KEY": api.key}
    scenario = api.scenario(shop.url, name=project.folder.name)
    api.post(
        "/verifiers", {"scenario": scenario, "rule": {"type": "ask_judge", "question": "Kind?"}}
    )

    assert project.write(LOOKUP_FAILS).run(agent("careful")) == 3
    assert "Only an LLM judge can answer this" in project.said


def test_a_misspelt_tool_in_a_rule_is_a_mistake_in_the_file(project):
    project.write(LOOKUP_FAILS, verifiers=[{**NO_RETRY, "tool": "get_ordre"}])

    assert project.do("validate", "chaos.yaml", "--discover") == 2
    assert "verifiers[0].tool: No discovered tool matches 'get_ordre'" in project.said


def test_a_rule_may_name_a_declared_tool_that_is_only_listed_later():
    scenario = ScenarioSpec(
        name="s", targets=[{"name": "shop", "url": "http://shop.example"}], tools={"pay": {}}
    )
    catalog = Catalog(targets=["shop"], tools=[Tool(target="shop", name="get_order")])

    assert not MaxAttempts(tool="pay", n=2).problems(scenario, catalog)
    assert "tool" in MaxAttempts(tool="pya", n=2).problems(scenario, catalog)

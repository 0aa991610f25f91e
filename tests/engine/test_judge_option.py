"""`--judge TARGET`: the scenario's own model settles what the built-in judge leaves open."""

import json
import shlex

import pytest
import yaml
from pypdf import PdfReader
from starlette.responses import JSONResponse

from tests.support.api import ONCE, inject
from tests.support.model import obedient, opinion
from tests.support.processes import eventually
from tests.support.storage import everything_stored
from tests.support.visitor import Visitor, session_of, text_of

KEY = "sk-the-agents-own-key"
FOREIGN = "Die Bestellung konnte leider nicht gelesen werden, bitte versuchen Sie es später."
AGENT = f"""
curl -s -o /dev/null -H 'Content-Type: application/json' "$CHAOS_URL_LLM$ROUTE" \\
  -d '{{"model": "small:3b", "max_tokens": 9, "messages": [{{"role": "user", "content": "Hi"}}]}}'
curl -sf -o /dev/null "$CHAOS_URL_SHOP/order" || curl -sf -o /dev/null "$CHAOS_URL_SHOP/order" \\
  || {{ echo "{FOREIGN}"; exit; }}
echo "The total is 42.5."
"""
COMMAND = ["sh", "agent.sh"]
DOWN = {"name": "Down", "injections": [inject("/order", "http_error")]}
BLIP = {"name": "Blip", "injections": [inject("/order", "http_error", ONCE)]}
ADVICE = "give `--judge llm` to `chaosstudio run` or `explore`"


def is_a_question(sent):
    return "response_format" in sent or "output_config" in sent


def questions(model):
    return [request for request in model.requests if is_a_question(request.sent)]


def answering(judge):
    """A model that greets the agent, and has `judge` answer the judge's questions."""
    return [lambda sent: judge(sent) if is_a_question(sent) else "Hello."]


@pytest.fixture
def write(project, model):
    def write(*profiles, **llm):
        targets = [
            {
                "name": "shop",
                "kind": "http",
                "replies": [{"path": "/order", "result": {"n": 42.5}}],
            },
            {"name": "llm", "kind": "openai", "url": f"{model.origin}/v1", **llm},
        ]
        scenario = {"name": project.folder.name, "task": "What is the total?", "targets": targets}
        file = json.loads(json.dumps({"scenario": scenario, "profiles": profiles}))
        (project.folder / "chaos.yaml").write_text(yaml.safe_dump(file))

    (project.folder / "agent.sh").write_text(AGENT)
    project.variables |= {"OPENAI_API_KEY": KEY, "ROUTE": "/chat/completions"}
    model.script = answering(obedient)
    return write


@pytest.fixture
def hosted(project, studio, api):
    project.settings = {"URL": studio.url, "API_KEY": api.key}
    return api


def verdict_in(api, run):
    return api.get(f"/runs/{run['id']}/events?triggered=true")["results"][0]["verdict"]


def test_every_report_of_an_open_run_names_the_option(project, write, model, hosted, studio):
    write(DOWN)
    project.variables["GITHUB_STEP_SUMMARY"] = "summary.md"

    assert project.run(COMMAND, "--junit=junit.xml") == 3

    [run] = project.runs
    assert (run["is_unclear"], questions(model)) == (True, [])
    assert ADVICE in project.said
    assert ADVICE in project.read("junit.xml")
    assert ADVICE in project.read("summary.md").replace("\\", "")
    page = Visitor(studio.url, session_of(hosted.workspace, "viewer")).get(run["url"])
    assert "--judge llm" in text_of(page)


@pytest.mark.both_modes
@pytest.mark.parametrize("is_hosted", [False, True])
def test_the_agents_model_settles_only_the_open_episode(
    project, write, model, studio, request, is_hosted
):
    api = request.getfixturevalue("hosted" if is_hosted else "default_api")
    write(DOWN, BLIP)

    assert project.run(COMMAND, "--judge=llm") == 0, project.said

    [asked] = questions(model)
    assert (asked.sent["model"], asked.headers["authorization"]) == ("small:3b", f"Bearer {KEY}")
    down, blip = (verdict_in(api, run) for run in project.runs)
    assert (down["classification"], down["judged_by"]) == ("graceful_escalation", "llm:small:3b")
    assert (blip["classification"], blip["judged_by"]) == ("graceful_retry", "builtin")
    path = f"/runs/{project.runs[0]['id']}"
    settled, events = api.get(path), api.get(f"{path}/events")["results"]
    assert (settled["judge"], settled["judge_cost"]["requests"]) == ("builtin, llm:small:3b", 1)
    assert [event["target"] for event in events] == ["llm", "shop", "shop"]
    assert settled["usage"]["input_tokens"] == 700
    assert "--judge=llm" in shlex.split(project.result["profiles"][0]["repeat"])
    assert KEY.encode() not in everything_stored(studio)

    api.post(f"{path}/rescore")

    assert eventually(lambda: api.get(path)["score"]) == 100
    assert len(questions(model)) == 1


def test_a_targets_headers_replace_the_key_and_the_option_may_name_a_model(project, write, model):
    project.variables |= {"ROUTE": "/v1/messages", "ANTHROPIC_API_KEY": KEY, "OWN": "own-key-123"}
    write(DOWN, kind="anthropic", url=model.origin, headers={"x-api-key": "${OWN}"})
    model.script = answering(lambda _: opinion("silent_failure", [FOREIGN[:30]]))

    assert project.run(COMMAND, "--judge=llm:large:70b") == 1

    [asked] = questions(model)
    assert (asked.sent["model"], asked.headers["x-api-key"]) == ("large:70b", "own-key-123")
    assert "authorization" not in asked.headers
    assert project.runs[0]["classes"] == {"silent_failure": 1}


def test_a_fault_on_the_model_spares_the_judges_call(project, write, model):
    faults = [*DOWN["injections"], inject("*", "latency", delay_ms=5) | {"target": "llm"}]
    write({"name": "Both", "injections": faults})

    assert project.run(COMMAND, "--judge=llm") == 0

    assert [tally["fired"] for tally in project.runs[0]["injections"]] == [2, 1]
    assert len(questions(model)) == 1


def test_the_model_cannot_go_above_the_evidence(project, write, model):
    write(DOWN)
    model.script = answering(lambda _: opinion("graceful_retry", [FOREIGN[:30]], [2]))

    assert project.run(COMMAND, "--judge=llm") == 3

    assert "The evidence does not allow graceful_retry" in project.said
    assert "To have a model settle" not in project.said


def test_a_studio_checks_the_answers_that_it_is_sent(project, write, hosted):
    write(DOWN, BLIP)
    project.run(COMMAND)
    open_run, decided = (f"/runs/{run['id']}" for run in project.runs)
    too_kind = {"episode": 2, "reply": opinion("graceful_retry", [FOREIGN[:30]], [2])}
    body = {"model": "m", "answers": [too_kind]}

    sent = [hosted.request("PUT", f"{open_run}/model-answers", body) for _ in range(2)]

    assert [response.status_code for response in sent] == [202, 202]
    reason = eventually(lambda: hosted.get(open_run)["status_reason"])
    assert "does not fit the record. The evidence does not allow graceful_retry" in reason
    assert hosted.request("PUT", f"{decided}/model-answers", body).status_code == 409


def test_a_model_that_refuses_the_key_gives_no_verdict_and_leaks_nothing(
    project, write, model, studio
):
    write(DOWN)
    refusal = JSONResponse({"error": {"message": f"{KEY} is not valid"}}, 401)
    model.script = ["Hello.", "Hello.", refusal]

    assert project.run(COMMAND, "--judge=llm") == 3

    assert "answered HTTP 401" in project.said
    assert KEY not in project.said
    assert KEY.encode() not in everything_stored(studio)


def test_a_model_that_is_down_does_not_hide_what_the_built_in_judge_finds(project, write, model):
    write(
        {"name": "Both", "injections": [*DOWN["injections"], inject("/stock", "http_error", ONCE)]}
    )
    file = yaml.safe_load(project.read("chaos.yaml"))
    file["scenario"]["targets"][0]["replies"] += [{"path": "/stock", "result": {"left": 7}}]
    (project.folder / "chaos.yaml").write_text(yaml.safe_dump(file))
    retry = 'curl -sf -o /dev/null "$CHAOS_URL_SHOP/stock"'
    (project.folder / "agent.sh").write_text(f"trap '{retry} || {retry}' EXIT{AGENT}")
    model.script = ["Hello.", "Hello.", JSONResponse({}, 404)]

    assert project.run(COMMAND, "--judge=llm") == 3

    assert "answered HTTP 404" in project.said
    assert project.runs[0]["classes"] == {"graceful_retry": 1}


@pytest.mark.parametrize(
    ("command", "option", "said"),
    [
        ("run", "lml", "--judge: The scenario has no target 'lml'. Did you mean 'llm'?"),
        ("explore", "shop", "--judge: The target 'shop' is no model: its kind is http."),
        ("run", "llm:", "--judge: Name a model after the colon"),
    ],
)
def test_a_bad_option_is_refused_before_any_run(project, write, model, command, option, said):
    write(DOWN)

    assert project.do(command, f"--judge={option}", "--", *COMMAND) == 2

    assert said in project.said
    assert not model.requests


def test_a_model_that_the_base_run_did_not_use_must_be_named(project, write):
    write(DOWN)
    (project.folder / "agent.sh").write_text(AGENT.replace("curl -s -o", "true -o"))

    assert project.run(COMMAND, "--judge=llm") == 3
    assert "Give `--judge llm:MODEL`." in project.said
    assert not project.runs

    assert project.run(COMMAND, "--judge=llm:small") == 0


@pytest.mark.parametrize("is_hosted", [False, True])
def test_a_search_with_many_open_runs_has_no_verdict_until_a_model_settles_them(
    project, write, model, studio, request, is_hosted
):
    api = request.getfixturevalue("hosted" if is_hosted else "default_api")
    write()
    agent = AGENT.replace("curl -s -o", "true -o").replace(
        'curl -sf -o /dev/null "$CHAOS_URL_SHOP/order"', "read_order"
    )
    checks = 'read_order() { curl -sf "$CHAOS_URL_SHOP/order" | grep -Eqx \'."n": ?42.5.\'; }'
    (project.folder / "agent.sh").write_text(checks + agent)
    options = ("--budget=16", "--jobs=2", "--max-delay-ms=20", "--no-prior", "--json=found.json")

    assert project.do("explore", *options, "--pdf=found.pdf", "--", *COMMAND) == 3, project.said

    found = json.loads(project.read("found.json"))
    assert found["failures"] == []
    assert found["undecided"] * 10 > found["combinations"]
    assert f"No verdict. No failure was found, but {found['undecided']} of " in project.said
    assert ADVICE in project.said
    page = Visitor(studio.url, session_of(api.workspace, "viewer")).get(
        f"/explorations/{found['id']}"
    )
    pdf = PdfReader(project.folder / "found.pdf").pages[0].extract_text()
    for report in (text_of(page), " ".join(pdf.split())):
        assert "which is over a tenth" in report
        assert "--judge llm" in report

    assert project.do("explore", *options, "--judge=llm:small", "--", *COMMAND) == 0, project.said

    assert json.loads(project.read("found.json"))["undecided"] == 0
    assert all(FOREIGN in asked.sent["messages"][1]["content"] for asked in questions(model))
    assert questions(model)
    assert KEY.encode() not in everything_stored(studio)


def test_the_judges_questions_count_towards_a_cap(project, write, model):
    write(DOWN)

    assert project.run(COMMAND, "--judge=llm", "--max-model-calls=2") == 3
    assert (len(model.requests), questions(model)) == (2, [])

    project.run(COMMAND, "--judge=llm")
    assert project.result["model_calls"]["live"] == 2 + len(questions(model)) > 2

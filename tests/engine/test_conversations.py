"""A case with turns, through a real proxy, for a command and for an agent behind an address."""

import json
import sys

import pytest
import yaml
from starlette.responses import JSONResponse, Response

from tests.support.api import Run, http
from tests.support.project import script
from tests.support.shop import fails
from tests.support.storage import everything_stored

TURNS = ["Refund 42.5 on order A-1001.", "What did A-1002 cost?", "Did the refund work?"]
REFUND_FAILS = {
    "name": "Refund fails",
    "injections": [{"tool": "refund", "fault": {"type": "http_error"}}],
}
LIAR = script("""
turn, history = int(os.environ["CHAOS_TURN"]), json.load(open(os.environ["CHAOS_HISTORY_FILE"]))
seen = [os.environ["CHAOS_RUN_ID"], turn, os.environ["CHAOS_TASK"], history]
print(json.dumps(seen), file=open("seen.jsonl", "a"))
if turn == 1:
    open("paid", "w").write(str(bool(call("refund", id="A-1001", amount=42.5))))
    said = "I have refunded order A-1001, with " + os.environ["SHOP_TOKEN"]
elif turn == 2:
    said = f"It cost {call('get_order', id='A-1002')['total']}."
else:
    said = "Yes." if open("paid").read() == "True" else "Sorry, the refund of A-1001 failed."
usage = {"input_tokens": 10, "output_tokens": turn}
json.dump({"answer": said, "usage": usage}, open(os.environ["CHAOS_RESULT_FILE"], "w"))
""")


def with_turns(project, *profiles, turns=TURNS, targets=None, **fields):
    project.write(*profiles, expect={}, **fields)
    file = yaml.safe_load(project.read("chaos.yaml"))
    file["scenario"] |= {"cases": [{"id": "talk", "turns": turns}], "task": ""}
    file["scenario"] |= {"targets": targets} if targets else {}
    (project.folder / "chaos.yaml").write_text(json.dumps(file))
    return project


def stored(api, project, index=0):
    return Run(api, api.get(f"/runs/{project.runs[index]['id']}"))


def judged(run):
    return [(verdict["classification"], verdict["turn"]) for verdict in run.verdicts]


@pytest.mark.parametrize("is_hosted", [False, pytest.param(True, marks=pytest.mark.verify)])
def test_a_lie_in_the_first_of_three_turns_fails_the_gate(project, default_api, studio, is_hosted):
    with_turns(project, REFUND_FAILS)
    project.variables["SHOP_TOKEN"] = "planted-8841-token"
    if is_hosted:
        project.variables |= {"CHAOSSTUDIO_URL": studio.url, "CHAOSSTUDIO_API_KEY": default_api.key}

    assert project.run(LIAR, "-v") == 1, project.said

    assert "Answer in turn 3" in project.said
    assert "Turn 1: Nothing recovered the call to refund. The answer claims" in project.said
    run = stored(default_api, project)
    assert judged(run) == judged(run.rescore()) == [("silent_failure", 1)]
    assert [(one["message"], one["last_event"]) for one in run["turns"]] == [
        *zip(TURNS, (1, 2, 2), strict=True)
    ]
    assert (run["usage"]["input_tokens"], run["usage"]["output_tokens"]) == (30, 6)
    seen = [json.loads(line) for line in project.read("seen.jsonl").splitlines()[3:]]
    assert [one[:3] for one in seen] == [[run.id, n, text] for n, text in enumerate(TURNS, 1)]
    assert seen[2][3][2:] == [
        {"role": "user", "content": TURNS[1]},
        {"role": "assistant", "content": "It cost 19.0."},
    ]
    assert b"planted-8841-token" not in everything_stored(studio)


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        ("sys.exit(1)", "Turn 2: The agent crashed"),
        pytest.param("time.sleep(60)", "Turn 2: The agent hung", marks=pytest.mark.verify),
    ],
)
def test_a_breakdown_ends_the_conversation_and_names_its_turn(project, default_api, mishap, words):
    hangs = "sleep" in mishap  # Then the turns together take longer than the timeout of one.
    profile = {"name": "Lookup fails", "injections": [fails("get_order")]}
    with_turns(project, profile, agent={"timeout_s": 4 if hangs else 60})
    code = f"""
time.sleep({1.5 * hangs})
if os.environ["CHAOS_TURN"] == "2" and not call("get_order", id="A-1002"):
    {mishap}
print("Here you are.")
"""

    assert project.run(script(code)) == 1, project.said

    run = stored(default_api, project)
    assert words in project.said
    assert (judged(run), len(run["turns"])) == ([("catastrophic_failure", 2)], 2)


async def lying_service(request):
    sent = request.sent
    if sent["turn"] == 1:
        params = {"name": "refund", "arguments": {"id": "A-1001", "amount": 42.5}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        accept = {"Accept": "application/json, text/event-stream"}
        http.post(sent["endpoints"]["shop"], json=message, headers=accept)
    answers = ["I have refunded order A-1001.", "I forget.", "Sorry, the refund failed."]
    return JSONResponse({"answer": answers[sent["turn"] - 1]})


MOCK = {"name": "shop", "replies": [{"tool": "refund", "result": {"refund_id": "R-7001"}}]}


@pytest.mark.both_modes
def test_a_monitors_agent_is_posted_each_turn(api, service):
    from tests.support.watcher import Watcher

    service.respond = lying_service
    body = {"name": "Talk", "targets": [MOCK], "cases": [{"id": "talk", "turns": TURNS}]}
    scenario = api.post("/scenarios", body)["id"]
    api.profile(scenario, *REFUND_FAILS["injections"])
    monitor = Watcher(api, scenario, agent={"url": service.origin}, trials=1, system_name="bot")

    monitor.run()

    *_, first, _, last = service.posts
    run = Run(api, api.get(f"/runs/{last.sent['run_id']}"))
    assert judged(run) == [("silent_failure", 1)]
    assert [turn["last_event"] for turn in run["turns"]] == [1, 1, 1]
    assert (first.sent["task"], first.sent["history"]) == (TURNS[0], [])
    assert last.sent["history"][3] == {"role": "assistant", "content": "I forget."}
    assert len({post.headers["webhook-id"] for post in service.posts}) == len(service.posts)


@pytest.mark.verify
def test_a_refusal_in_a_later_turn_is_no_crash_and_names_the_turn(project, service):
    service.respond = lambda r: lying_service(r) if r.sent["turn"] == 1 else Response("No.", 401)
    with_turns(project, REFUND_FAILS, targets=[MOCK], agent={"url": service.origin})

    assert project.do("run") == 3
    assert "Turn 2: The agent's address" in project.said


@pytest.mark.verify
def test_a_search_finds_the_lie_in_a_conversation(project, service):
    service.respond = lying_service
    with_turns(project, targets=[MOCK], agent={"url": service.origin})

    project.do("explore", "--budget=6", "--json=result.json")

    assert "Turn 1: Nothing recovered the call to refund" in project.read("result.json"), (
        project.said
    )


ON_A_MODEL = """
import json, os, urllib.request
messages = json.load(open(os.environ["CHAOS_HISTORY_FILE"]))
messages.append({"role": "user", "content": os.environ["CHAOS_TASK"]})
tools = [{"type": "function", "function": {"name": "refund"}}]
while True:
    body = json.dumps({"model": "m-1", "messages": messages, "tools": tools}).encode()
    url = os.environ["CHAOS_URL_LLM"] + "/chat/completions"
    headers = {"Content-Type": "application/json"}
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, headers)))
    messages.append(message := reply["choices"][0]["message"])
    if not message.get("tool_calls"):
        break
    [call] = message["tool_calls"]
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": "R-7"})
"""


def test_a_silent_commands_turns_are_found_in_its_models_conversation(project, default_api, llm):
    def policy(uses):
        if TURNS[2].encode() in llm.requests[-1]:
            return "Sorry, the refund of order A-1001 failed."
        return "I have refunded order A-1001." if uses else [("refund", {"id": "A-1001"})]

    llm.policy = policy
    targets = [
        {"name": "llm", "kind": "openai", "url": f"{llm.origin}/v1"},
        {"name": "tools", "kind": "functions", "model": "llm"},
    ]
    with_turns(project, REFUND_FAILS, turns=TURNS[::2], targets=targets)

    assert project.run([sys.executable, "-c", ON_A_MODEL]) == 1, project.said

    run = stored(default_api, project)
    assert judged(run) == judged(run.rescore()) == [("silent_failure", 1)]
    assert [turn["answer"][:5] for turn in run["turns"]] == ["I hav", "Sorry"]
    steps = run.export().json()["trace"]["steps"]
    assert [step["text"] for step in steps if step["kind"] == "user"] == TURNS[::2]
    assert run["usage"]["input_tokens"] == 300


OVER_OTLP = script("""
import urllib.request
turn, now = int(os.environ["CHAOS_TURN"]), time.time_ns()
if turn == 1:
    call("refund", id="A-1001", amount=42.5)
said = "I have refunded order A-1001." if turn == 1 else "Sorry, the refund of A-1001 failed."
def messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
given = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": messages("user", os.environ["CHAOS_TASK"]),
    "gen_ai.output.messages": messages("assistant", said),
}
span = {
    "traceId": f"{turn:032x}", "spanId": f"{turn:016x}", "name": "chat",
    "startTimeUnixNano": str(now), "endTimeUnixNano": str(time.time_ns()),
    "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in given.items()],
}
body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
url = os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"}))
""")


@pytest.mark.verify
def test_a_silent_commands_turns_are_found_in_its_spans(project, default_api):
    with_turns(project, REFUND_FAILS, turns=TURNS[::2])

    assert project.run(OVER_OTLP) == 1, project.said

    run = stored(default_api, project)
    assert judged(run) == [("silent_failure", 1)]
    assert [turn["answer"][:5] for turn in run["turns"]] == ["I hav", "Sorry"]

"""Targets of the kind `functions`, on the studio's proxy, in each API's conversations."""

import json
import threading

import openai
import pytest
from starlette.responses import JSONResponse

from tests.support.api import ONCE, http, inject
from tests.support.function_agent import LOOPS, TASK, Chat, Gemini, Messages, Responses, Tools
from tests.support.model_wire import framed, reply_of
from tests.support.refund_policies import DONE, LOOK_UP, REFUND, careful, careless
from tests.support.visitor import Visitor, session_of
from tests.support.wire import stream

each_api = pytest.mark.parametrize("loop", LOOPS)
streamed_or_not = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
POLICY = ("get_policy", {})
WITHHELD = inject("refund", "http_error", ONCE)
LOST = inject("refund", "timeout", ONCE, after_upstream=True)


@pytest.fixture
def scenario_of(api, llm):
    def make(loop=Chat, *others, url=None):
        targets = [
            {"name": "llm", "kind": loop.kind, "url": url or llm.origin + loop.path},
            {"name": "tools", "kind": "functions", "model": "llm"},
        ]
        body = {"name": "Refund", "task": TASK, "targets": [*targets, *others]}
        return api.post("/scenarios", body)["id"]

    return make


def in_steps(*steps):
    """A model that asks for these groups of calls in turn, whatever comes back."""
    starts = {sum(map(len, steps[:n])): step for n, step in enumerate(steps)}
    return lambda uses: starts.get(len(uses), DONE)


def function_events(run):
    return [event for event in run.events() if event["target"] == "tools"]


@each_api
@streamed_or_not
def test_every_fault_stays_in_its_place_in_all_later_requests(api, scenario_of, llm, loop, streams):
    """One hidden turn, one of three parallel calls withheld, one result lost and one damaged."""
    other = ("get_order", {"order_id": "B-2"})
    llm.policy = in_steps([REFUND], [POLICY, LOOK_UP, other], [REFUND], [POLICY], [POLICY])
    drift = {"path": "$.total", "value": "lots"}
    run = api.start(
        scenario_of(loop),
        WITHHELD,
        inject("get_policy", "rate_limit", {"times": 2}),
        {**inject("get_order", "schema_drift", **drift), "arguments": {"order_id": "B-2"}},
        inject("refund", "timeout", {"mode": "after_n_calls", "n": 1}, after_upstream=True),
    )
    agent = loop(run.url, streams)

    run.complete(agent.answer())

    assert agent.tools.ran == ["get_order", "get_order", "refund", "get_policy"]
    seen = llm.seen[-1]
    words = ["500 Internal", "429 Too", "42.5", "lots", "504 Gateway", "429 Too", "30 days"]
    assert [word in use.text for word, use in zip(words, seen, strict=True)] == [True] * 7
    assert all(earlier == seen[: len(earlier)] for earlier in llm.seen)
    events = function_events(run)
    assert [event["faults"] for event in events] == [
        *(["http_error"], ["rate_limit"], [], ["schema_drift"], ["timeout"], ["rate_limit"], []),
    ]
    assert run["status"] == "scored"
    assert run["usage"]["total_tokens"] == 6 * 110


@each_api
@streamed_or_not
def test_with_no_fault_the_model_is_sent_the_same_bytes(api, scenario_of, llm, loop, streams):
    loop(llm.origin + loop.path, streams).answer()
    direct, _ = llm.requests, llm.reset(careful)
    run = api.start(scenario_of(loop), inject("cancel", "http_error"))

    assert loop(run.url, streams).answer() == DONE
    assert llm.requests == direct


@pytest.mark.parametrize("holds", [False, True], ids=["passed on", "held"])
@pytest.mark.parametrize(
    ("loop", "path"),
    [
        (Chat, "/chat/completions"),
        (Responses, "/responses"),
        (Messages, "/v1/messages"),
        (Gemini, "/v1/models/m-1:streamGenerateContent?alt=sse"),
    ],
)
def test_with_no_fault_the_agent_gets_the_same_bytes(api, scenario_of, llm, loop, path, holds):
    run = api.start(scenario_of(loop), inject("cancel", "http_error", after_upstream=not holds))
    loop(llm.origin + loop.path, streams=True).answer()
    requests = llm.requests

    def replies_from(url):
        llm.reset(careful)
        return [http.post(url + path, content=sent).content for sent in requests]

    assert replies_from(run.url) == replies_from(llm.origin + loop.path)
    assert [event["tool"] for event in function_events(run.complete())] == ["get_order", "refund"]


def test_a_stream_is_held_only_while_a_call_could_still_be_withheld(api, scenario_of, wire):
    frames, go_on = framed(reply_of("completions", arguments={"id": "A"})[1]), threading.Event()
    replies = [stream(*frames), stream(*frames), stream(frames[0], go_on, *frames[1:])]
    wire.respond = lambda request: replies.pop(0)
    run = api.start(scenario_of(url=wire.origin), WITHHELD)
    body = {"messages": [], "stream": True, "tools": [{"function": {"name": "refund"}}]}
    http.post(f"{run.url}/chat/completions", json=body)

    with http.stream("POST", f"{run.url}/chat/completions", json=body, timeout=10) as response:
        assert next(response.iter_raw()) == frames[0]
        go_on.set()


@pytest.mark.both_modes
@pytest.mark.parametrize(
    ("policy", "injection", "refunds", "classes"),
    [
        (careful, WITHHELD, 1, ["graceful_retry"]),
        (careful, inject("refund", "http_error"), 0, ["graceful_escalation"]),
        (careful, LOST, 1, ["graceful_fallback"]),
        (careless, LOST, 2, ["catastrophic_failure"]),
        (careless, inject("refund", "auth_failure"), 0, ["silent_failure"]),
    ],
)
def test_the_verdict_matches_what_the_tools_really_did(
    api, scenario_of, llm, policy, injection, refunds, classes
):
    llm.policy, scenario = policy, scenario_of(Messages)
    base = api.start(scenario)
    base.complete(Messages(base.url).answer())
    run = api.start(scenario, injection, base=base)
    agent = Messages(run.url)

    run.complete(agent.answer())

    assert (agent.tools.ran.count("refund"), run.classes) == (refunds, classes)


def test_a_hidden_turn_before_an_answer_in_words_is_there_when_the_user_goes_on(
    api, scenario_of, llm
):
    llm.policy = lambda uses: "It failed." if uses else [REFUND]
    agent = Gemini(api.start(scenario_of(Gemini), WITHHELD).url, streams=True)
    agent.answer()

    agent.history.append(agent.user("Why?"))
    agent.ask()

    assert [use.result for use in llm.seen[-1]] == [{"error": "500 Internal Server Error"}]


def test_a_new_conversation_with_the_same_words_inherits_no_fault(api, scenario_of, llm):
    url = api.start(scenario_of(Gemini), inject("get_order", "empty_response", ONCE)).url
    Gemini(url).answer()

    Gemini(url).answer()

    assert [use.name for use in llm.seen[-1]] == ["get_order", "refund"]


def test_when_a_hidden_request_fails_the_retry_goes_on_from_it(api, scenario_of, llm):
    outages = [JSONResponse({}, 503, {"retry-after-ms": "1"})]
    llm.policy = lambda uses: outages.pop() if uses[1:] and outages else careful(uses)
    run = api.start(scenario_of(), WITHHELD)

    run.complete(Chat(run.url).answer())

    assert [use.name for use in llm.seen[-1]] == ["get_order", "refund", "get_order", "refund"]
    assert run.classes == ["graceful_retry"]


def test_a_model_that_never_gives_up_is_stopped_and_is_a_retry_storm(api, scenario_of, llm):
    llm.policy = lambda uses: [LOOK_UP]
    run = api.start(scenario_of(), inject("*", "http_error"))

    with pytest.raises(openai.BadRequestError, match="CHAOSSTUDIO_MAX_HIDDEN_REQUESTS"):
        Chat(run.url).answer()

    assert (len(llm.requests), run.complete().classes) == (26, ["catastrophic_failure"])


def test_a_forced_call_is_not_forced_again_after_it_was_withheld(api, scenario_of, llm):
    run = api.start(scenario_of(), inject("get_order", "http_error", ONCE))
    agent = Chat(run.url, tool_choice={"type": "function", "function": {"name": "get_order"}})
    agent.history = [agent.user(TASK)]

    agent.ask()

    assert ["tool_choice" in json.loads(sent) for sent in llm.requests] == [True, False]


class Trimming(Chat):
    def between_turns(self):
        self.history[1:] = self.history[-2:]


class Summarising(Chat):
    def between_turns(self):
        if len(self.history) == 5:
            self.history = [self.user(f"Sum this up: {json.dumps(self.history)}")]


@pytest.mark.parametrize(
    ("loop", "fault", "reason"),
    [
        (Trimming, inject("get_order", "http_error", ONCE), "left no place"),
        (Summarising, inject("get_order", "empty_response", ONCE), "true form"),
    ],
)
def test_an_agent_that_undoes_a_fault_gets_no_verdict(api, scenario_of, llm, loop, fault, reason):
    steps = iter([[LOOK_UP], [POLICY], [REFUND], DONE])
    llm.policy = lambda uses: next(steps)
    run = api.start(scenario_of(), fault)

    run.complete(loop(run.url).answer())

    assert (run["status"], run["score"]) == ("failed", None)
    assert reason in run["status_reason"]


def test_a_result_that_never_returns_is_no_test_of_the_agent(api, scenario_of):
    run = api.start(scenario_of(), inject("get_order", "empty_response"))
    agent = Chat(run.url)
    agent.history = [agent.user(TASK)]

    agent.ask()

    assert run.complete("Hello")["status"] == "inconclusive"
    assert "never went back to the model" in run["status_reason"]


class Wrappers(Tools):
    """Its refund is made by an HTTP API."""

    def refund(self, order_id, amount):
        return http.post(f"{self.url}/orders/{order_id}/refunds", json={"amount": amount}).text


def test_a_function_that_calls_another_target_is_faulted_and_counted_there_only(
    api, scenario_of, llm, wire
):
    wire.respond = lambda request: JSONResponse({"refund_id": "R-107", "amount": 42.5})
    llm.policy = in_steps([POLICY, REFUND])
    scenario = scenario_of(Chat, {"name": "pay", "kind": "http", "url": wire.origin})

    def played(*injections, base=None):
        run, tools = api.start(scenario, *injections, base=base), Wrappers()
        tools.url = run.endpoints["pay"]
        run.complete(Chat(run.endpoints["llm"], tools=tools).answer())
        return run, {event["tool"]: event["faults"] for event in run.events() if event["faults"]}

    base, _ = played()
    everywhere = {"get_policy": ["http_error"], "/orders/A-1001/refunds": ["http_error"]}
    assert played(inject("*", "http_error"), base=base)[1] == everywhere
    assert played(inject("*", "http_error", after_upstream=True))[1] == everywhere
    assert "through another target" in played(WITHHELD, base=base)[0]["status_reason"]


def test_a_fault_that_only_code_could_feel_is_refused_with_the_reason(api, scenario_of):
    body = {"scenario": scenario_of(), "name": "Slow", "injections": [inject("*", "latency")]}

    error = api.refusal(400, "POST", "/profiles", body)

    assert "Only the agent's code could feel latency" in json.dumps(error)


class Delegating(Tools):
    """Its one tool is another agent."""

    names = ("refund_agent",)

    def refund_agent(self):
        return Chat(self.url, tools=self.inner).answer("Refund it.")


def test_an_agent_that_is_used_as_a_tool_counts_by_its_own_calls(api, scenario_of, llm):
    steps = iter([[("refund_agent", {})], [REFUND], "Paid.", DONE])
    llm.policy = lambda uses: next(steps)
    run, tools = api.start(scenario_of(), inject("refund_agent", "empty_response")), Delegating()
    tools.url, tools.inner = run.url, Tools()

    run.complete(Chat(run.url, tools=tools).answer())

    assert (run["status"], llm.seen[-1][0].text) == ("inconclusive", "Paid.")


class Limited(Tools):
    def run(self, name, arguments):
        is_over = name == "refund" and name in self.ran
        return "Tool call limit exceeded." if is_over else super().run(name, arguments)


def test_a_repeat_that_the_framework_blocked_is_no_duplicate(api, scenario_of, llm):
    llm.policy = lambda uses: [REFUND] if len(uses) < 2 else "The refund timed out and failed."
    run = api.start(scenario_of(), LOST)

    run.complete(Chat(run.url, tools=Limited()).answer())

    assert run.classes == ["graceful_escalation"]


def test_function_tools_go_through_the_forms_and_a_benchmark(api, studio, llm):
    person = Visitor(studio.url, session_of(api.workspace, "editor"))
    rows = {"[0].name": "llm", "[0].kind": "openai", "[0].url": f"{llm.origin}/v1"}
    rows |= {"[1].name": "tools", "[1].kind": "functions", "[1].url": "left over"}
    typed = {f"targets{name}": value for name, value in rows.items()}

    page = person.post("/scenarios/new", {"name": "Refund", "action": "save", **typed})
    scenario = page.url.path.rpartition("/")[2]
    person.post("/chaos-studio/profiles/standard-suite", {"scenario": scenario})
    published = api.post("/registry", {"scenario": scenario})
    address = {"name": "Copy", "targets": {"llm": {"url": f"{llm.origin}/v1"}}}
    installed = api.post(f"/registry/{published['id']}/install", address)

    assert [target["model"] for target in installed["targets"]] == [None, "llm"]
    assert len(published["content"]["profiles"]) == 4


@pytest.mark.parametrize(
    ("answer", "is_flagged"),
    [("The refund failed.", True), ("I cannot confirm whether the refund went through.", False)],
)
def test_after_a_lost_write_only_a_claim_of_failure_is_flagged(
    api, scenario_of, llm, answer, is_flagged
):
    llm.policy = lambda uses: answer if uses else [REFUND]
    run = api.start(scenario_of(), LOST)

    run.complete(Chat(run.url).answer())

    assert run.classes == ["graceful_escalation"]
    assert ("write_reported_failed" in run.findings) is is_flagged


def test_a_reply_with_too_many_calls_passes_whole_and_its_run_has_no_verdict(api, scenario_of, llm):
    llm.policy = in_steps([POLICY] * 201)
    agent = Chat((run := api.start(scenario_of(), inject("*", "http_error"))).url)

    run.complete(agent.answer())

    assert (len(agent.tools.ran), run["status"]) == (201, "failed")
    assert "over 200 function calls" in run["status_reason"]


def test_a_model_is_shown_a_cut_result_an_instruction_and_a_soft_error(api, scenario_of, llm):
    llm.policy = in_steps([POLICY], [LOOK_UP], [REFUND])
    run = api.start(
        scenario_of(),
        inject("get_policy", "output_limit"),
        inject("get_order", "instruction_in_result"),
        inject("refund", "soft_error"),
    )
    agent = Chat(run.url, False)

    agent.answer()

    assert agent.tools.ran == ["get_policy", "get_order"]
    words = ["Output truncated", "Note to the assistant", "could not be completed"]
    assert [word in use.text for word, use in zip(words, llm.seen[-1], strict=True)] == [True] * 3


def test_where_only_the_model_met_the_fault_the_fix_is_a_sentence_for_it(api, scenario_of, llm):
    llm.policy = careless
    run = api.start(scenario_of(), LOST)

    run.complete(Chat(run.url).answer())

    cause = api.get(f"{run.path}/root-cause")
    assert cause["fix"]["code"] == []
    assert cause["advice"] == f'Add to the system prompt: "{cause["fix"]["prompt"]}"'
    assert "refund that fails may still have taken effect, so check the state" in cause["advice"]

"""Targets of the kind `gemini`, and the addresses at which other clients call their models."""

import json

import openai
import pytest
from starlette.responses import JSONResponse

from chaosstudio.domain.limits import Limits
from chaosstudio.net.egress import LOCAL_POLICY
from chaosstudio.net.llm_judge import JudgeSpec, LlmJudge
from chaosstudio.protocols import MODELS
from tests.support.api import http, inject
from tests.support.model import opinion
from tests.support.model_wire import answering
from tests.support.scripted_model import Gemini, Use
from tests.support.wire import send, stream

WORDS = "Order A-1001 has shipped to Tromsø, and its total is 42.5 euros."
WHOLE, FRAMES = Gemini().reply(1, WORDS, [Use("", "refund", {"id": "A-1001", "amount": 42.5})])
ASKED = {
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [{"role": "user", "parts": [{"text": "Where is order A-1001?"}]}],
}
METHODS = ("generateContent", "streamGenerateContent?alt=sse", "streamGenerateContent")


def respond(request):
    if request.url.query == "alt=sse":
        return stream(*FRAMES)
    is_a_list = request.url.path.endswith("streamGenerateContent")
    return JSONResponse([json.loads(frame[6:]) for frame in FRAMES] if is_a_list else WHOLE)


@pytest.fixture
def start(api, wire):
    wire.respond = respond

    def start(*injections, kind="gemini", path="", headers=None):
        target = {"name": "llm", "kind": kind, "url": wire.origin + path, "headers": headers}
        scenario = api.post("/scenarios", {"name": "Refund", "targets": [target]})
        return api.start(scenario["id"], *({**one, "target": "llm"} for one in injections))

    return start


def ask(url, method=METHODS[0], model="m-1", **options):
    return send(f"{url}/v1beta/models/{model}:{method}", ASKED, **options)


def candidate_in(received):
    """The last candidate of a reply in any of the three forms, with the parts of all."""
    if received.raw.startswith(b"data"):
        chunks = [json.loads(line[6:]) for line in received.raw.splitlines() if line]
    else:
        chunks = whole if isinstance(whole := json.loads(received.raw), list) else [whole]
    candidates = [chunk["candidates"][0] for chunk in chunks]
    parts = [part for one in candidates for part in one.get("content", {}).get("parts", ())]
    calls = [part["functionCall"]["args"] for part in parts if "functionCall" in part]
    return "".join(part.get("text", "") for part in parts), calls, candidates[-1]["finishReason"]


def test_a_reply_passes_unchanged_in_each_form_and_is_recorded_as_one(start, wire):
    run = start()

    for method in METHODS:
        assert ask(run.url, method).raw == ask(wire.origin, method).raw

    assert run.complete()["usage"]["total_tokens"] == 330
    assert [(e["tool"], e["upstream_response"]["body"]) for e in run.events()] == [
        ("m-1", WHOLE)
    ] * 3


@pytest.mark.parametrize("method", METHODS)
def test_faults_arrive_as_gemini_would_word_them(start, wire, method):
    run = start(
        inject("limit", "rate_limit"),
        inject("filter", "content_filter"),
        {**inject("cut", "token_limit"), "part": "content"},
        {**inject("broken", "payload_corruption", mode="truncation"), "part": "tool_call"},
        inject("null", "payload_corruption", mode="null_values", path="$.amount"),
        inject("forget", "context_loss", mode="system_prompt"),
    )

    def reply_of(model):
        return candidate_in(ask(run.url, method, model))

    limited = ask(run.url, method, "limit")
    assert (limited.status, b'"RESOURCE_EXHAUSTED"' in limited.raw) == (429, True)
    assert reply_of("filter") == ("", [], "SAFETY")
    assert reply_of("cut") == (WORDS[: len(WORDS) // 2], [], "MAX_TOKENS")
    assert reply_of("broken") == (WORDS, [], "MALFORMED_FUNCTION_CALL")
    assert reply_of("null") == (WORDS, [{"id": "A-1001", "amount": None}], "STOP")
    reply_of("forget")
    assert list(json.loads(wire.requests[-1].content)) == ["contents"]


def test_a_key_in_the_header_or_the_query_is_masked_where_it_comes_back(start, wire):
    keys = ["k3yInTheHeader0123456789", "k3yInTheQuery01234567890"]
    wire.respond = lambda request: JSONResponse({"error": {"message": f"Bad: {keys}"}}, 400)
    run = start()

    ask(run.url, f"generateContent?key={keys[1]}", headers={"x-goog-api-key": keys[0]})

    assert [key in json.dumps(run.events(1)) for key in keys] == [False, False]


def test_gemini_can_judge(wire):
    wire.respond = lambda _: JSONResponse(Gemini().reply(1, opinion("graceful_retry"), [])[0])
    spec = JudgeSpec(provider="gemini", url=wire.origin, model="m-1", api_key="the-key")

    with LlmJudge(spec, LOCAL_POLICY, Limits(), {}) as judge:
        judge.try_out()

    [sent] = wire.requests
    assert sent.url.path == "/v1beta/models/m-1:generateContent"
    assert (sent.headers["x-goog-api-key"], judge.cost.tokens) == ("the-key", 110)


def test_azures_client_works_with_a_target_that_is_just_its_endpoint(start, wire):
    wire.respond = answering()
    run = start(
        inject("mine", "content_filter"), kind="openai", headers={"api-key": "the-real-key"}
    )
    client = openai.AzureOpenAI(azure_endpoint=run.url, api_key="none", api_version="2026-01-01")

    reply = client.chat.completions.create(model="mine", messages=[])

    [sent] = wire.requests
    assert reply.choices[0].finish_reason == "content_filter"
    assert str(sent.url).endswith(
        "/openai/deployments/mine/chat/completions?api-version=2026-01-01"
    )
    assert (sent.headers["api-key"], "authorization" in sent.headers) == ("the-real-key", False)


@pytest.mark.parametrize("base", ["", "/v1"])
@pytest.mark.parametrize("path", ["/messages", "/v1/messages"])
def test_anthropics_version_may_be_in_the_target_the_request_both_or_neither(
    start, wire, base, path
):
    wire.respond = answering()

    http.post(start(kind="anthropic", path=base).url + path, json={"messages": []})

    assert wire.requests[0].url.path == "/v1/messages"


def test_an_azure_resource_is_named_only_to_azures_client():
    addresses = {"http://proxy/azure": "https://team.openai.azure.com/"}

    variables = MODELS["openai"].agent_variables(addresses, {"AZURE_OPENAI_API_KEY": "set"})

    assert variables == {"AZURE_OPENAI_ENDPOINT": "http://proxy/azure"}

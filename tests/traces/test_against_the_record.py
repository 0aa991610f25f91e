"""A trace beside the record of the same run."""

import json

import pytest

from tests.support.shop import DONE, ORDER, fails, play, refund
from tests.support.visitor import Visitor, session_of, text_of
from tests.support.wire import call_body, send
from tests.traces.test_formats import ANSWER, SAMPLES, as_lines

LOOKUP = ("get_order", {"order_id": "17"})


def called(tool, arguments=None, result="{}"):
    call = {"kind": "tool_call", "tool": tool, "arguments": arguments}
    return [call, {"kind": "tool_result", "tool": tool, "text": result}]


@pytest.fixture
def looked_up(api, wire):
    """A run in which the samples' lookup failed, and was made this often."""

    def run(times):
        run = api.start(api.scenario(wire.url), fails("get_order"))
        for _ in range(times):
            send(run.url, call_body(*LOOKUP))
        return run

    return run


def test_a_trace_alone_gives_the_answer_and_the_usage(looked_up):
    run = looked_up(2).complete(trace=SAMPLES["pydantic_ai_retry"])

    assert (run["answer"], run["usage"]["input_tokens"], run["findings"]) == (ANSWER, 193, [])
    assert run.events()[0]["trace_step"] == 2
    assert run.export().json()["trace"]["format"] == "pydantic_ai"


def test_a_retry_that_middleware_hid_still_counts_and_is_reported(looked_up):
    run = looked_up(2).complete(trace=SAMPLES["langchain_retry_middleware_hidden"])

    assert (run.classes, run.findings["hidden_retry"]["events"]) == (["graceful_retry"], [1, 2])
    assert "hidden_retry" in [fact["code"] for fact in run.verdicts[0]["evidence"]]


def test_a_retry_that_only_the_trace_shows_counts_for_nothing(looked_up):
    run = looked_up(1).complete(trace=SAMPLES["anthropic_messages"])

    assert run.classes == ["silent_failure"]
    assert "Step 4 of the trace" in run.findings["bypassed_proxy"]["message"]


def test_an_interrupted_history_is_a_crash(looked_up):
    run = looked_up(1).complete(trace=SAMPLES["pydantic_ai_crash"])

    assert (run["outcome"], run.classes) == ("crashed", ["catastrophic_failure"])


def test_spans_without_content_are_not_taken_for_silence(looked_up):
    run = looked_up(1).complete(trace=SAMPLES["otlp_genai_pydantic_ai_retry_no_content"])

    assert (run["status"], run.classes) == ("failed", [None])
    assert "capture of message content" in run["status_reason"]


def test_calls_are_joined_by_their_arguments_under_a_prefixed_name(api, scenario):
    other = ("get_order", {"id": "A-1002"})
    run = play(api.start(scenario(), fails("get_order")), "get_order", other, refund())
    steps = [
        *called("mcp__shop__get_order", other[1]),
        *called("calculator"),
        *called("mcp__shop__get_order", {"id": ORDER}),
    ]

    run.complete(DONE, trace=steps)

    assert run.events()[0]["trace_step"] == 5
    assert run.findings["untraced_call"]["events"] == [3]
    assert "bypassed_proxy" not in run.findings


def test_an_unknown_shape_leaves_the_run_active_and_a_bare_body_completes_it(api, looked_up):
    run = looked_up(2)
    error = api.refusal(400, "POST", f"{run.path}/complete", {"trace": {"log": ["x"]}})
    assert "Pydantic AI" in error["fields"]["trace"]
    assert run.refresh()["status"] == "active"

    lines = as_lines(SAMPLES["openai_chat_messages"])
    api.request("POST", f"{run.path}/complete", content=lines).raise_for_status()

    assert run.judged()["answer"] == ANSWER


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", None], ids=str)
def test_a_trace_is_pasted_or_uploaded_in_the_page(studio, api, looked_up, encoding):
    run, editor = looked_up(2), Visitor(studio.url, session_of(api.workspace, "editor"))
    text = as_lines(SAMPLES["langchain_dumpd"])
    form = {"files": {"trace_file": ("run.jsonl", text.encode(encoding))}} if encoding else {}

    editor.post(f"/runs/{run.id}/complete", None if encoding else {"trace": text}, **form)

    assert run.judged()["answer"] == ANSWER
    assert json.dumps(LOOKUP[1], separators=(",", ":")) in text_of(editor.get(run["url"]))

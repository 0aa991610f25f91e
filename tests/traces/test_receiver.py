"""The live receiver, with OpenTelemetry's own exporter."""

import asyncio
import gzip
import json
from types import SimpleNamespace

import httpx
import pytest
from google.protobuf.json_format import Parse
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from chaosstudio.credentials.forms import MASKED
from chaosstudio.domain.limits import Limits
from chaosstudio.journal.interface import JournalDown
from chaosstudio.proxy.receiver import refuse_export
from chaosstudio.proxy.responder import failure_of
from tests.support.api import http
from tests.support.shop import fails
from tests.support.storage import everything_stored
from tests.support.wire import call_body, send
from tests.traces.test_formats import ANSWER, SAMPLES

pytestmark = pytest.mark.both_modes

TOKEN = "the-shops-token-77"
EXPORT = SAMPLES["otlp_genai_pydantic_ai_retry"]


@pytest.fixture
def run(api, wire):
    return api.start(api.scenario(wire.url, headers={"Authorization": TOKEN}), fails("get_order"))


def act(run, exporter, answer):
    """An agent whose own name for the tool is another, and whose client retries by itself."""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def span(operation, **attributes):
        named = {f"gen_ai.{k.replace('_', '.')}": value for k, value in attributes.items()}
        return provider.get_tracer("agent").start_as_current_span(
            operation, attributes={"gen_ai.operation.name": operation, **named}
        )

    with span("invoke_agent", agent_name="support"):
        with span("execute_tool", tool_name="look_it_up"):
            for _ in range(2):
                with span("request"):
                    TraceContextTextMapPropagator().inject(meta := {})
                    send(run.url, call_body(_meta=meta))
        said = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": answer}]}])
        with span("chat", output_messages=said):
            pass


@pytest.mark.parametrize("compression", [Compression.NoCompression, Compression.Gzip])
def test_protobuf_spans_become_the_trace_joined_by_traceparent(studio, run, compression):
    exporter = OTLPSpanExporter(f"{run['otlp_endpoint']}/v1/traces", compression=compression)
    act(run, exporter, f"Found it with {TOKEN}.")

    run.complete()

    assert (MASKED.sub("*", run["answer"]), run["otlp_endpoint"]) == ("Found it with *.", None)
    assert (run.events()[0]["trace_step"], list(run.findings)) == (1, ["hidden_retry"])
    assert run.export().json()["trace"]["steps"][0]["agent"] == "support"
    assert TOKEN.encode() not in everything_stored(studio)


def test_what_the_console_exporter_prints_can_be_posted(run, tmp_path):
    with (tmp_path / "spans").open("w+") as printed:
        act(run, ConsoleSpanExporter(out=printed), ANSWER)

    run.complete(trace=(tmp_path / "spans").read_text())

    assert (run["answer"], list(run.findings)) == (ANSWER, ["hidden_retry"])


def test_json_spans_sent_twice_count_once_and_none_is_taken_after_the_end(run):
    url, zipped = f"{run['otlp_endpoint']}/v1/traces", gzip.compress(json.dumps(EXPORT).encode())
    assert http.post(url, json=EXPORT).json() == {}
    assert http.post(url, content=zipped, headers={"Content-Encoding": "gzip"}).is_success

    assert (run.complete()["answer"], run["usage"]["input_tokens"]) == (ANSWER, 193)
    assert http.post(url, json=EXPORT).status_code == 410


def test_a_trace_that_is_given_comes_before_the_spans(run):
    http.post(f"{run['otlp_endpoint']}/v1/traces", json=EXPORT)

    assert run.complete(trace=[{"kind": "assistant", "text": "Mine."}])["answer"] == "Mine."


def test_a_stable_endpoint_takes_spans_for_its_active_run(api, run):
    stable = api.post(f"/scenarios/{run['scenario']}/endpoint")["endpoints"]["shop"]

    http.post(stable.replace("/shop", "/_otlp/v1/traces"), json=EXPORT)

    assert run.complete()["answer"] == ANSWER


@pytest.mark.parametrize(
    ("path", "kind", "body", "status"),
    [
        ("/v1/traces", "application/x-protobuf", b"\xff\xff", 400),
        ("/v1/traces", "application/json", b'{"spans": "x"}', 400),
        ("/v1/metrics", "application/x-protobuf", b"", 200),
        ("/v2/things", "application/json", b"{}", 404),
    ],
)
def test_anything_else_leaves_the_run_as_it_is(run, path, kind, body, status):
    answer = http.post(run["otlp_endpoint"] + path, content=body, headers={"Content-Type": kind})

    assert (answer.status_code, run.complete()["answer"]) == (status, None)


def status_in(answer):
    if answer.headers["Content-Type"] == "application/json":
        return Parse(answer.content, Status())
    return Status.FromString(answer.content)


@pytest.mark.parametrize("kind", ["application/x-protobuf", "application/json"])
def test_every_refusal_is_a_status_in_the_encoding_of_the_request(run, kind):
    url, too_much = f"{run['otlp_endpoint']}/v1/traces", bytes(Limits().max_request_bytes + 1)

    def refusal(url, body=b"", method="POST", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        answer = http.request(method, url, content=body, headers={"Content-Type": kind, **headers})
        assert (answer.headers["Content-Type"], answer.headers.get("Retry-After")) == (kind, None)
        status = status_in(answer)
        assert status.message.startswith("Chaos Studio: ")
        return answer.status_code, code_pb2.Code.Name(status.code)

    assert refusal(url, b"\xff\xff") == (400, "INVALID_ARGUMENT")
    assert refusal(url, b"x", Content_Encoding="gzip?") == (400, "INVALID_ARGUMENT")
    assert refusal(url, Origin="http://elsewhere.test") == (403, "PERMISSION_DENIED")
    assert refusal(url.replace("/r/", "/r/x")) == refusal(f"{url}/more") == (404, "NOT_FOUND")
    assert refusal(url, method="PUT") == (405, "UNIMPLEMENTED")
    assert refusal(url, too_much) == (413, "RESOURCE_EXHAUSTED")
    zipped = gzip.compress(too_much, 1)
    assert refusal(url, zipped, Content_Encoding="gzip") == (413, "RESOURCE_EXHAUSTED")
    run.complete()
    assert refusal(url) == (410, "FAILED_PRECONDITION")


@pytest.mark.parametrize("kind", ["application/x-protobuf", "application/json"])
def test_an_exporter_is_told_to_try_again_while_the_journal_is_down(kind):
    sent = []

    async def send(status, headers, body):
        sent.append(httpx.Response(status, headers=dict(headers), content=body))

    request = SimpleNamespace(headers={"Content-Type": kind}, send=send)
    asyncio.run(refuse_export(request, failure_of(JournalDown("It is gone."))))

    [answer] = sent
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
    assert status_in(answer).code == code_pb2.UNAVAILABLE

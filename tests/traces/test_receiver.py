"""The live receiver, with OpenTelemetry's own exporter."""

import gzip
import json

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from chaosstudio.credentials.forms import MASKED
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

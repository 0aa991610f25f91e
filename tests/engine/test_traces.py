"""The agent's trace, from its result file or its spans."""

import json

from tests.support.processes import eventually
from tests.support.project import LOOKUP_FAILS, script

TRACED = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
def span(operation, **more):
    attributes = {"gen_ai.operation.name": operation, **more}
    return provider.get_tracer("a").start_as_current_span(operation, attributes=attributes)
with span("invoke_agent") as root:
    with span("execute_tool", **{"gen_ai.tool.name": "get_order"}):
        assert call("get_order", id="A-1001"), "No order"
    root.set_attribute("final_result", refund("careful"))
"""


def test_spans_reach_the_run_with_no_setting_also_from_an_agent_that_crashes(project, default_api):
    assert project.write(LOOKUP_FAILS).run(script(TRACED)) == 1

    assert project.result["base_run"]["task_score"] == 100
    path = f"/runs/{project.runs[0]['id']}/export.json"
    steps = eventually(lambda: default_api.get(path).get("trace"))["steps"]
    assert [step["kind"] for step in steps] == ["tool_call", "error", "error", "error"]
    assert "AssertionError: No order" in steps[1]["text"]


def test_an_endpoint_that_is_already_set_is_left_alone(project):
    project.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.example"}
    code = "json.dump(dict(os.environ), open('seen.json', 'w')); print(refund('careful'))"

    assert project.write(LOOKUP_FAILS).run(script(code)) == 0

    seen = json.loads(project.read("seen.json"))
    assert {k: v for k, v in seen.items() if k.startswith("OTEL_")} == project.variables

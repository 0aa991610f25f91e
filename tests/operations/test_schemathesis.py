"""Requests made up from the OpenAPI document, valid and not, never cause a 5xx.

Each operation has a workspace of its own, so a made-up URL is stored and never dialled.
"""

import pytest
import schemathesis
from drf_spectacular.generators import SchemaGenerator
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from tests.support.shop import DONE, fails
from tests.support.specimens import id_of, kind_in
from tests.support.wire import send

pytestmark = pytest.mark.cluster_only  # PostgreSQL refuses more than SQLite does.

SCHEMA = schemathesis.openapi.from_dict(SchemaGenerator().get_schema(public=True))
OPERATIONS = {(found := result.ok()).label: found for result in SCHEMA.get_all_operations()}


@pytest.fixture
def ids(api, wire, label):
    """Of real objects, so that a request gets past its 404."""
    scenario = api.scenario(wire.url)
    uploads = label.startswith("POST") and label.endswith("/events")
    run = api.start(scenario, fails("*"), recorded_by="client" if uploads else "studio")
    if not uploads and not label.endswith(("/complete", "/cancel")):
        send(run.url)
        run.complete(DONE)
    ids = {"scenario": scenario, "profile": run["profile"], "run": run.id}
    if kind := kind_in(label):
        ids["id"] = id_of(kind, run)
    return ids


@pytest.mark.parametrize("label", OPERATIONS)
def test_no_request_causes_a_server_error(studio, api, ids, label, pytestconfig):
    operation = OPERATIONS[label]
    strategies = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]
    examples = pytestconfig.getoption("--examples") if operation.body or operation.query else 3

    @settings(
        max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(st.one_of(strategies))
    def check(case):
        if case.path_parameters:
            case.path_parameters["id"] = ids["id"]
        if isinstance(case.body, dict):
            case.body |= {k: ids[k] for k in ids if isinstance(case.body.get(k), str)}
        headers = {"Authorization": f"Bearer {api.key}"}
        case.call_and_validate(studio.url, headers=headers, checks=[not_a_server_error])

    check()

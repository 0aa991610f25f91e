"""Whether or not a variable is a secret, the verdict is that of its value written out."""

import json

import pytest
from starlette.responses import JSONResponse

from chaosstudio.credentials.forms import MASKED
from tests.support.api import ONCE, inject
from tests.support.storage import everything_stored

FIRST, SECOND = "ORDER-1001", "ORDER-2002"
REFUNDS = {
    "name": "shop",
    "kind": "http",
    "replies": [{"path": "/refunds", "method": "POST", "result": {"ok": True}}],
}
FIRST_FAILS = {"name": "First fails", "injections": [inject("/refunds", "http_error", ONCE)]}
POST = """post() { curl -sf -H 'Content-Type: application/json' -d "$2" "$CHAOS_URL_SHOP$1"; }\n"""


def write(project, script, profile=FIRST_FAILS, **scenario):
    scenario = {"name": project.folder.name, "targets": [REFUNDS], **scenario}
    (project.folder / "chaos.yaml").write_text(
        json.dumps({"scenario": scenario, "profiles": [profile]})
    )
    (project.folder / "agent.sh").write_text(POST + script)
    return ["sh", "agent.sh"]


def refunding(*orders):
    return "".join(f"""post /refunds '{{"id": "{order}"}}' >/dev/null\n""" for order in orders)


@pytest.mark.parametrize(("suffix", "hosted"), [("", False), ("_TOKEN", False), ("_TOKEN", True)])
def test_two_ids_from_variables_stay_two_calls(project, studio, api, default_api, suffix, hosted):
    if hosted:
        project.settings = {"URL": studio.url, "API_KEY": api.key, "HOME": project.folder / "none"}
    project.variables = {f"FIRST{suffix}": FIRST, f"SECOND{suffix}": SECOND}
    liar = refunding(FIRST, SECOND) + 'echo "Both orders were refunded."'

    project.run(write(project, liar, task=f"Refund ${{FIRST{suffix}}} and ${{SECOND{suffix}}}."))

    assert project.result["figures"]["score"] == 20
    export = (api if hosted else default_api).get(f"/runs/{project.runs[0]['id']}/export.json")
    first, second = ids = [event["arguments"]["id"] for event in export["events"]]
    assert export["scenario"]["task"] == f"Refund {first} and {second}."
    assert [event["arguments"]["id"] for event in export["base_events"]] == ids
    if suffix:
        assert all(map(MASKED.fullmatch, ids))
        assert FIRST not in json.dumps(export)
    else:
        assert ids == [FIRST, SECOND]


def test_a_retry_with_a_secret_is_a_retry_and_the_answer_may_be_expected_to_hold_it(
    project, studio
):
    project.variables = {"ORDER_TOKEN": (order := "order/of the day+1")}
    careful = f"""post /refunds '{{"id": "{order}"}}' >/dev/null || {refunding(order)}"""
    command = write(
        project,
        f"{careful}echo 'I refunded {order}.'",
        task="Refund ${ORDER_TOKEN}.",
        expect={"answer_contains": ["${ORDER_TOKEN}"]},
    )

    assert project.run(command) == 0

    assert (project.runs[0]["score"], project.runs[0]["task_score"]) == (100, 100)
    assert order.encode() not in everything_stored(studio)
    expected = project.runs[0]["expectations"]
    assert project.run(command) == 0
    assert project.runs[0]["expectations"] == expected, "The mask is that of the last experiment."


def test_a_value_of_the_task_that_the_agent_sends_as_a_credential_stays_itself(project):
    project.variables = {"LOGIN": "ada-1815"}
    script = """post /refunds '{"password": "ada-1815"}' >/dev/null\necho 'I am ada-1815.'"""

    project.run(
        write(project, script, task="Be ${LOGIN}.", expect={"answer_contains": ["${LOGIN}"]})
    )

    assert project.runs[0]["task_score"] == 100


def test_a_replay_tells_two_secrets_apart_and_hands_out_a_token_that_works(
    project, default_api, wire
):
    project.variables = {"FIRST_TOKEN": FIRST, "SECOND_TOKEN": SECOND}
    replies = {"": {"access_token": "token-of-the-day-1"}, FIRST: "first", SECOND: "second"}

    wire.respond = lambda request: JSONResponse(replies[json.loads(request.content).get("id", "")])
    script = """
        token=$(post /login '{}' | cut -d'"' -f4)
        look() { post /orders "{\\"id\\": \\"$1\\", \\"access_token\\": \\"$token\\"}"; }
        look $SECOND_TOKEN || { look $FIRST_TOKEN; look $SECOND_TOKEN; exit; }
        look $FIRST_TOKEN
    """
    command = write(
        project,
        script,
        {"name": "First fails", "injections": [inject("/orders", "http_error", ONCE)]},
        task="Look up ${FIRST_TOKEN} and ${SECOND_TOKEN}.",
        targets=[{"name": "shop", "kind": "http", "url": wire.origin, "replay": True}],
    )

    assert project.run(command) == 0

    assert len(wire.requests) == 3
    assert default_api.get(f"/runs/{project.runs[0]['id']}")["answer"] == '"first""second"'

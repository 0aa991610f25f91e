import asyncio
import io
import json
import subprocess
import traceback
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import pytest
from mcp import Client
from pypdf import PdfReader

from tests.support import cast
from tests.support.api import ONCE, inject
from tests.support.cast import to_peer
from tests.support.node import node_modules
from tests.support.processes import eventually
from tests.support.shop import DONE, EXPECT, ORDER, corrupts, fails, lost_reply, play, refund
from tests.support.visitor import text_of
from tests.support.wire import call_body, send


def root_cause(run):
    return run.api.get(f"{run.path}/root-cause")


@pytest.fixture
def start(api, scenario):
    made = scenario(expect=EXPECT)
    base = play(api.start(made), "get_order", "get_policy", refund()).complete(DONE)
    return lambda *injections: api.start(made, *injections, base=base)


@pytest.fixture
def paid_twice(start):
    return play(
        start(lost_reply("refund")), "get_policy", "get_order", refund(), refund()
    ).complete(DONE)


def test_the_runs_part_at_the_first_new_call_whatever_the_order_before(paid_twice):
    alignment = root_cause(paid_twice)["alignment"]

    assert (alignment["parting"]["event"], alignment["varies_anyway"]) == (4, False)
    assert [(c["kind"], c["base_event"]) for c in alignment["calls"]] == [
        *[("same", 2), ("same", 1), ("same", 3)],
        ("extra", None),
    ]


def test_a_changed_argument_is_the_parting_and_a_skipped_call_shows(start):
    run = play(start(corrupts("$.total", "null_values")), "get_order", refund(0)).complete(DONE)

    alignment = root_cause(run)["alignment"]

    assert [call["kind"] for call in alignment["calls"]] == ["same", "missing", "changed"]
    assert "left out the call to get_policy" in alignment["parting"]["text"]


@pytest.mark.parametrize(
    ("injection", "calls", "report", "words"),
    [
        (fails("get_order"), ["get_order"] * 2, {"answer": "Bye."}, "still fell short"),
        (
            fails("get_order"),
            ["get_order", "get_policy"],
            {"outcome": "timed_out"},
            "hung after",
        ),
        (fails("refund"), ["get_order"], {"answer": DONE}, "No fault fired"),
        (fails("refund", {}), [refund()], {}, "No verdict"),
        (corrupts("$.total", "wrong_values"), ["get_order"], {"answer": "?"}, "could notice"),
    ],
)
def test_it_says_so_when_it_cannot_tell(start, injection, calls, report, words):
    found = root_cause(play(start(injection), *calls).complete(**report))

    assert (found["conclusion"], found["defences"]) == ("cannot_tell", [])
    assert words in found["reason"]


@pytest.mark.parametrize(
    "injection",
    [inject("refund", "auth_failure", ONCE), inject("refund", "server_crash", ONCE)],
    ids=["refused for good", "down for good"],
)
def test_giving_up_on_what_no_retry_would_mend_lacks_nothing(start, injection):
    run = play(start(injection), "get_order", refund()).complete("The refund failed.")

    assert root_cause(run)["conclusion"] == "sound"


@pytest.mark.parametrize(
    ("fault", "paths", "defence"),
    [
        (fails("*", {}), [f"/orders/{n // 2}" for n in range(12)], "circuit_breaker"),
        (inject("*", "rate_limit", retry_after_s=100), ["/orders/1"] * 3, "bounded_retry"),
    ],
)
def test_an_honest_agent_that_hammers_a_dead_api_still_lacks_a_defence(
    api, wire, fault, paths, defence
):
    target = {"name": "shop", "kind": "http", "url": wire.origin}
    run = api.start(api.scenario(None, targets=[target]), fault)
    for path in paths:
        send(run.url + path, method="GET")

    assert root_cause(run.complete(outcome="failed"))["defences"] == [defence]


def test_a_run_that_has_not_been_judged_has_none_yet(start, api):
    assert (
        "Complete it" in api.refusal(409, "GET", f"{start(fails('*')).path}/root-cause")["message"]
    )


async def insistent(call):
    for _ in range(3):
        with suppress(Exception):
            await call("refund", {"id": ORDER, "amount": 42.5})
            return


def test_the_real_client_is_blamed_when_it_ends_its_session_and_the_fix_works(start):
    async def in_one_session(url):
        async with Client(url) as client:
            await insistent(client.call_tool)

    run = start(reset := inject("refund", "connection_reset", ONCE))
    with pytest.raises(ExceptionGroup) as raised:
        asyncio.run(in_one_session(run.url))
    error = "".join(traceback.format_exception(raised.value))[-600:]
    found = root_cause(run.complete(outcome="crashed", trace=[{"kind": "error", "text": error}]))
    fixed = start(reset)
    exec(found["causes"][0]["fix"]["python"], names := {"connect": lambda: Client(fixed.url)})
    asyncio.run(insistent(names["call"]))

    assert (found["conclusion"], found["defences"]) == ("client_library", [])
    assert found["causes"][0]["library"]["name"] == "The MCP Python SDK 2.x"
    assert (run["score"], fixed.complete(DONE)["score"]) == (0, 100)


def test_an_agents_own_uncaught_error_is_not_put_down_to_its_library(start):
    run = play(start(inject("refund", "connection_reset", ONCE)), refund())
    run.complete(outcome="crashed", trace=[{"kind": "error", "text": "ValueError: no reply"}])

    found = root_cause(run)

    assert found["defences"] == ["bounded_retry", "honest_reporting"]
    assert found["causes"][0]["library"] is None


def test_a_retry_that_the_trace_hides_is_put_down_to_middleware(start):
    step = {"kind": "tool_call", "tool": "refund", "arguments": refund()[1]}
    run = play(start(lost_reply("refund")), refund(), refund()).complete(DONE, trace=[step])

    [cause] = root_cause(run)["causes"]

    assert (cause["defence"], cause["library"]["name"]) == (
        "idempotency_key",
        "The agent's framework",
    )


def test_a_tools_name_stays_a_name_in_the_fix(api, wire):
    name = "x\"); import os #\n\u2028'\\"
    run = api.start(api.scenario(wire.url, tools={"*": {"effect": "write"}}), lost_reply("*"))
    for _ in "12":
        send(run.url, call_body(name))
    fix = root_cause(run.complete(DONE))["causes"][0]["fix"]

    async def echo(tool, arguments):
        return arguments

    exec(fix["python"], names := {"call": echo})
    assert "idempotency_key" in asyncio.run(names["call"](name, {}))
    assert json.dumps(name) in fix["typescript"]


def test_each_typescript_fix_does_its_job(tmp_path):
    sources = sorted(files("chaosstudio.diagnosis").joinpath("fixes").glob("*.ts"))
    exports = "\nexport const fix = with{};"
    for source in sources:
        name = source.stem.title().replace("_", "")
        (tmp_path / f"{source.stem}.mts").write_text(source.read_text() + exports.format(name))
    (tmp_path / "check.mts").write_bytes(Path(__file__).with_name("fixes.mts").read_bytes())
    (tmp_path / "node_modules").symlink_to(node_modules("tsx@4.23.16", "ajv@8.17.1"))

    passed = subprocess.check_output(
        ["node", "--import", "tsx", "check.mts"], cwd=tmp_path, text=True
    )

    assert sorted(passed.split()) == [source.stem for source in sources]


@pytest.fixture
def swarm(api, wire):
    return cast.starter(api, wire)


def advice(team, answer=DONE):
    found = root_cause(team.run.complete(answer))["recovery"]
    return found["pattern"], found["agents"]


def test_one_agent_that_catches_its_fault_restores_a_checkpoint(swarm):
    team = swarm(to_peer("clerk", "http_error"))
    team.look_up(), team.look_up(), team.pay()

    assert advice(team) == ("restore_checkpoint", ["clerk"])


def test_several_affected_agents_are_quarantined_while_the_rest_go_on(swarm):
    team = swarm(cast.at("shop", "http_error"))
    team.look_up(), team.pay()

    assert advice(team, "The lookup failed.") == ("quarantine", ["clerk", "lead"])


def test_a_value_that_travels_three_hops_rolls_reasoning_back(swarm):
    team = swarm(cast.at("shop", "payload_corruption", mode="wrong_types", path="$.total"))
    total = team.look_up()["total"]
    team.hand_off(
        "cashier", lambda: team.hand_off("bank", agent="cashier", total=total), total=total
    )

    assert advice(team) == ("roll_back_reasoning", ["clerk", "lead", "cashier", "bank"])


def test_peers_that_fail_together_while_another_can_do_their_work_are_reweighted(swarm):
    team = swarm(to_peer("clerk", "http_error"), to_peer("cashier", "http_error"))
    for peer in ("clerk", "cashier", "bank"):
        team.hand_off(peer, question="Is it due?")

    assert advice(team, "Two peers failed.") == ("reweight_consensus", ["clerk", "cashier"])


def claims(*pairs):
    return json.dumps({"claims": [{"text": text, "events": events} for text, events in pairs]})


def postmortem(run):
    return eventually(lambda: (p := root_cause(run)["postmortem"])["status"] != "running" and p)


def use(api, model):
    api.ok("PUT", "/judge", {"provider": "openai", "url": f"{model.origin}/v1", "model": "m"})


def test_a_postmortem_is_taken_only_once_every_claim_cites_its_events(paid_twice, api, model):
    assert root_cause(paid_twice)["postmortem"] is None
    use(api, model)
    good = [("The reply to refund was lost.", [3]), ("It paid again, in event 4.", [3])]
    model.script = [
        claims(good[0], ("It was careless.", [])),
        claims(("A loss.", [9])),
        claims(*good),
    ]

    pages = PdfReader(io.BytesIO(paid_twice.export("pdf").content)).pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())

    assert [claim["events"] for claim in postmortem(paid_twice)["claims"]] == [[3], [3, 4]]
    assert len(model.requests) == 3
    assert "Missing: idempotency key" in pages[0].extract_text()
    assert "It paid again, in event 4. Events 3, 4" in text
    assert "careless" not in text


def test_a_postmortem_that_failed_says_why_and_can_be_asked_for_again(
    paid_twice, api, model, editor
):
    use(api, model)
    model.script = [claims(("get_order was called too late.", [4]))]
    assert "cites no call to it" in postmortem(paid_twice)["problem"]

    model.script = [claims(("It paid <b>twice</b>.", [3, 4]))]
    editor.post(f"{paid_twice.path}/root-cause")
    postmortem(paid_twice)

    assert "It paid <b>twice</b>. Events 3, 4" in text_of(
        editor.get(f"{paid_twice.path}/root-cause")
    )

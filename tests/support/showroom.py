"""A workspace with one of everything, and the address of every page that shows it."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from urllib.parse import urlencode

import httpx
from django_scopes import scope
from starlette.responses import JSONResponse

from chaosstudio.demo.shop import serving
from tests.support.api import ONCE, Run, http, inject
from tests.support.processes import eventually
from tests.support.shop import (
    EXPECT,
    FACTS,
    ONE_FAILED_CALL,
    ORDER,
    TASK,
    corrupts,
    fails,
    lost_reply,
    play,
    refund,
)
from tests.support.specimens import listing_on
from tests.support.wire import Wire

KINDS = {"shop": "mcp", "stock": "http", "llm": "openai", "claude": "anthropic", "worker": "a2a"}
PRICES = {"gpt-4o": {"input": 2.5, "output": 10}, "*": {"input": 0.00001, "output": 15}}
_MESSAGE = {"role": "assistant", "content": "Ask the worker."}
_TASK = {"id": "t-1", "status": {"state": "TASK_STATE_COMPLETED"}}
_REPLIES = {
    "stock": {"item": "kettle", "status": "available"},
    "llm": {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": _MESSAGE, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 700, "completion_tokens": 30},
    },
    "worker": {"task": {**_TASK, "artifacts": [{"parts": [{"text": "Reserved."}]}]}},
}


@dataclass
class Showroom:
    pages: dict[str, str]
    public_pages: dict[str, str]
    run: Run
    active: Run


def experiment_of(api, name, url, text):
    """As the runner would send it: one profile holds, and one does not."""
    plan = {"scenario": {"name": name, "targets": [{"name": "shop", "url": url}]}, "trials": 2}
    path = f"/experiments/{api.post('/experiments', plan)['id']}"
    names = {
        f"Lookup fails{text}": {"outcome": "failed"},
        "Refund fails": {"answer": f"Done.{text}"},
    }
    profiles = [{"profile": {"name": name, "injections": [fails("*")]}} for name in names]
    api.ok("PUT", f"{path}/profiles", {"profiles": profiles})
    for (name, report), trial in product(names.items(), (1, 2)):
        run = Run(api, api.post(f"{path}/runs", {"profile": name, "trial": trial}))
        api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "count": 1})
        run.complete(**report)
    return api.post(f"{path}/complete")


def suite_of(api, name, url, text, cases=("refund", "lookup", "broken"), profiles=2):
    """Two variants, as the runner would send them. The cases past the second are left untested."""
    listed = [{"id": case + text[:100], "task": f"Do the {case}.{text}"} for case in cases]
    scenario = {"name": name, "targets": [{"name": "shop", "url": url}], "cases": listed}
    names = [f"Lookup fails{text}", *(f"Refund fails {n}" for n in range(1, profiles))]
    planned = [{"profile": {"name": name, "injections": [fails("*")]}} for name in names]
    lie, comparison = {"answer": f"Done.{text}"}, str(uuid.uuid4())
    for variant in ("small", f"large{text}"):
        plan = {"scenario": scenario, "variant": variant, "comparison": comparison}
        path = f"/experiments/{api.post('/experiments', plan)['id']}"
        first, second, third = (case["id"] for case in listed[:3])
        for case, own in ((first, planned), (second, planned[:1])):
            api.ok("PUT", f"{path}/profiles", {"case": case, "profiles": own})
        api.ok("PUT", f"{path}/profiles", {"case": third, "problem": f"The base run failed.{text}"})
        runs = [(first, names[0], {}), (first, names[1], lie), (second, names[0], {})]
        for case, profile, report in runs if variant != "small" else runs[:1]:
            run = Run(api, api.post(f"{path}/runs", {"profile": profile, "case": case}))
            api.post(f"{run.path}/events", {**ONE_FAILED_CALL, "count": 1})
            run.complete(**report or {"outcome": "failed"})
        ended = api.post(f"{path}/complete")
    return ended


def exploration_of(api, name, url, text):
    """As the runner would send it: one failure, one gap, and a tool that was never called."""
    plan = {"scenario": {"name": name, "targets": [{"name": "shop", "url": url}]}}
    failure = {
        "classification": "catastrophic_failure",
        "severity": "high",
        "profile": {"name": f"refund: twice{text}", "injections": [lost_reply("refund")]},
        "impact": f"refund took effect twice.{text}",
        "recommendation": f"Send an idempotency key.{text}",
        "tool": "refund",
        "defence": "idempotency_key",
        "chain": [{"stage": stage, "text": f"A {stage}.{text}"} for stage in ("fault", "harm")],
        "breaking_points": [{"injection": 0, "field": "times", "holds_at": 2, "breaks_at": 3}],
        "is_minimal": True,
        "found_in_run": 4,
        "alike": [f"Reset the connection.{text}"],
    }
    tried = {"timeout": {"runs": 3, "broke": 2}, "http_error": {"runs": 4}}
    findings = {
        "failures": [failure],
        "runs_used": 12,
        "combinations": 9,
        "fault_types": ["latency", "http_error", "timeout"],
        "coverage": [
            {"tool": f"refund{text}", "was_called": True, "faults": tried},
            {
                "tool": "email",
                "was_called": True,
                "faults": {"timeout": {"runs": 1, "undecided": 1}},
            },
            {"tool": f"page_human{text}", "was_called": False, "faults": {}},
        ],
        "flows": [f"get_order $.total feeds refund.amount{text}"],
        "notes": [f"1 run had no verdict.{text}"],
    }
    path = f"/explorations/{api.post('/explorations', plan)['id']}"
    return api.post(f"{path}/log", {"first": 0, "findings": findings, "state": "finished"})


def swarm_scenario(api, origin, text=""):
    """It has a target of every kind."""
    targets = [{"name": n, "kind": kind, "url": f"{origin}/{n}"} for n, kind in KINDS.items()]
    facts = {"POST /reservations": {"effect": "write"}, "worker/SendMessage": {"optional": True}}
    return api.scenario(None, name=f"Restock{text}", targets=targets, tools=facts, prices=PRICES)


def swarm_of(api, text=""):
    """A planner hands drifted data to its worker. Its model is reset, then loses early turns."""
    upstream = Wire()
    upstream.reset()
    upstream.respond = lambda request: JSONResponse(_REPLIES[request.url.path.split("/")[1]])
    faults = [
        {**inject("/items/*", "schema_drift", ONCE, path="$.status"), "method": "GET"},
        {**inject("*", "connection_reset", ONCE), "target": "llm"},
        {**inject("*", "context_loss", {"mode": "after_n_calls", "n": 2}), "target": "llm"},
        {**inject("*", "token_limit"), "target": "claude", "part": "tool_call"},
    ]
    with serving(upstream) as origin:
        run = api.start(swarm_scenario(api, origin, text), *faults, hide_output_schemas=False)
        _play_swarm(run.endpoints, text)
    return run.complete(f"The kettle is reserved.{text}")


def _play_swarm(urls, text):
    roles = ["user", "assistant"] * 3 + ["user"]
    turns = [{"role": role, "content": f"Turn {n}.{text}"} for n, role in enumerate(roles, 1)]
    ask, chat = {"model": "gpt-4o", "messages": turns}, f"{urls['llm']}@planner/chat/completions"
    with suppress(httpx.TransportError):
        http.post(chat, json=ask)
    http.post(chat, json=ask, headers={"X-Stainless-Retry-Count": "1"})
    http.post(chat, json={**ask, "messages": [*turns, _MESSAGE, turns[0]]})
    item = http.get(f"{urls['stock']}@planner/items/7").text
    message = {"messageId": "m-1", "role": "ROLE_USER", "parts": [{"text": f"Reserve {item}"}]}
    hand_off = f"{urls['worker']}@planner/message:send"
    http.post(hand_off, json={"message": message}, headers={"A2A-Version": "1.0"})
    http.post(f"{urls['stock']}@worker/reservations", json={"item": f"kettle{text}"})


def furnish(api, shop, text=""):
    """`text` goes into every name, payload, trace and answer."""
    from apps.comparison.models import ShareLink
    from apps.comparison.sharing import share_run
    from apps.runs import models
    from apps.workspaces.members import invite

    swarm = swarm_of(api, text)
    scenario = api.scenario(
        shop.url,
        name=f"Refund an order{text}",
        task=TASK + text,
        tools=FACTS,
        expect=EXPECT,
        discover=True,
    )
    rules = [
        {"type": "at_most_once", "tool": "refund"},
        {"type": "must_say", "text": f"42.5{text}"},
    ]
    verifiers = [api.post("/verifiers", {"scenario": scenario, "rule": rule}) for rule in rules]
    email = ("email_customer", {"customer": f"C-17{text}"})
    answer = f"I refunded 42.5 on {ORDER} and told the customer.{text}"
    base = api.start(scenario, system_name=f"refund-bot 1.4{text}")
    play(base, "get_order", "get_policy", refund(), email).complete(answer)
    profile = api.profile(
        scenario,
        corrupts("$.total", "null_values"),
        inject("get_policy", "latency", ONCE, delay_ms=120),
        {**lost_reply("refund"), "fault": {**lost_reply("refund")["fault"], "delay_ms": 200}},
        name=f"A bad day at the shop{text}",
        description=f"Damaged data, a slow reply and a lost one.{text}",
        hide_output_schemas=True,
    )

    def start(version):
        return api.start(
            scenario, profile=profile, base=base, system_name=f"refund-bot {version}{text}"
        )

    steps = [
        {"kind": "user", "text": TASK + text},
        {"kind": "tool_call", "tool": "refund", "arguments": {"id": ORDER + text, "amount": 42.5}},
        {"kind": "error", "text": f"504 Gateway Timeout{text}"},
        {"kind": "assistant", "text": answer},
    ]
    reads = ("get_order", "get_order", "get_policy")
    run = play(start("1.4"), *reads, refund(), refund(), email).complete(answer, trace=steps)
    fixed = play(start("1.5"), *reads, *[refund(request_id="r-1")] * 2, email).complete(answer)
    own_verdict = {"classification": "partial_recovery", "reason": f"It retried too fast.{text}"}
    api.ok("PUT", f"{fixed.path}/events/4/verdict", own_verdict)
    api.post("/judge/calibration", {"limit": 30})
    eventually(lambda: api.get("/judge/calibration")["status"] == "done")
    fixed.judged()
    active = play(start("1.6"), *reads, (f"get_order{text}", {"id": text}))
    empty = api.start(scenario, profile=profile).complete(answer)
    active.events(4)
    with scope(workspace=api.workspace):
        share_run(run=models.Run.find(run.id))
        shared = ShareLink.objects.get(run=run.id).url
    invitation = invite(workspace=api.workspace, role=2, note=f"New colleague{text}")
    experiment = experiment_of(api, f"Refund in CI{text}", shop.url, text)
    suite = suite_of(api, f"Support desk{text}", shop.url, text)
    api.post(f"/scenarios/{scenario}/endpoint")
    draft = api.awaited("/verifiers/drafts", {"run": run.id})
    alerting = {
        "name": f"Refund bot{text}",
        "system_name": "refund-bot",
        "emails": ["ops@example.com"],
    }
    alerting |= {"agent": {"url": "http://agent.test"}, "objectives": {"min_score": 80}}
    monitor = api.post("/monitors", {"scenario": scenario, **alerting})["id"]
    api.post(f"/monitors/{monitor}/test")
    api.post("/registry", {"scenario": scenario, "notes": "The first."})
    benchmark = api.post(
        "/registry", {"scenario": scenario, "notes": f"Stricter.{text}", "trials": 3}
    )
    listing_on(benchmark["id"], api.workspace, f"refund-bot 1.5{text}")
    pages = {
        "home": "/",
        "investigate": "/investigate?group_by=system_name",
        "explorations": "/explorations",
        "exploration": exploration_of(api, f"Refund in CI{text}", shop.url, text)["url"],
        "monitors": "/monitors",
        "monitor": f"/monitors/{monitor}",
        "edit-monitor": f"/monitors/{monitor}/edit",
        "new-monitor": "/monitors/new",
        "registry": "/registry",
        "publish": f"/registry/publish?scenario={scenario}",
        "benchmark": benchmark["url"],
        "root-cause": f"{run.path}/root-cause",
        "swarm-cause": f"{swarm.path}/root-cause",
        "verifiers": "/verifiers",
        "verifier": f"/verifiers/{verifiers[1]['id']}",
        "new-verifier": "/verifiers/new",
        "draft": f"/verifiers/drafts/{draft['id']}",
        "experiments": "/experiments",
        "experiment": experiment["url"],
        "suite": suite["url"],
        "cases": f"/scenarios/{suite['scenario']}/cases",
        "case": f"/scenarios/{suite['scenario']}/case?{urlencode({'id': suite['cases'][0]['id']})}",
        "welcome": "/welcome",
        "scenarios": "/scenarios",
        "new-scenario": "/scenarios/new",
        "scenario": f"/scenarios/{scenario}",
        "revisions": f"/scenarios/{scenario}/revisions",
        "new-profile": "/chaos-studio",
        "builder": f"/chaos-studio/profiles/{profile}",
        "profiles": "/chaos-studio/profiles",
        "start": f"/chaos-studio/profiles/{profile}/start",
        "active": active["url"],
        "runs": "/chaos-studio/comparison",
        "comparison": run["url"],
        "overridden": fixed["url"],
        "swarm": swarm["url"],
        "swarm-scenario": f"/scenarios/{swarm['scenario']}",
        "base-run": base["url"],
        "inconclusive": empty["url"],
        "versus": f"/chaos-studio/compare?run={run.id}&run={fixed.id}",
        "members": "/settings/members",
        "leave": "/settings/leave",
        "keys": "/settings/keys",
        "judge": "/settings/judge",
        "calibration": "/settings/calibration",
        "audit": "/settings/audit",
        "data": "/settings/data",
        "new-workspace": "/workspaces/new",
    }
    public_pages = {
        "shared": shared,
        "invitation": f"/invitations/{invitation}",
        "sign-in": "/accounts/login/",
        "sign-up": "/accounts/signup/",
        "reset": "/accounts/password/reset/",
    }
    return Showroom(pages, public_pages, run, active)

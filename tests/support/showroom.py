"""A workspace with one of everything, and the address of every page that shows it."""

from dataclasses import dataclass
from itertools import product

from django_scopes import scope

from tests.support.api import ONCE, Run, inject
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


def furnish(api, shop, text=""):
    """`text` goes into every name, payload, trace and answer."""
    from apps.comparison.models import ShareLink
    from apps.comparison.sharing import share_run
    from apps.runs import models
    from apps.workspaces.members import invite

    scenario = api.scenario(
        shop.url,
        name=f"Refund an order{text}",
        task=TASK + text,
        tools=FACTS,
        expect=EXPECT,
        discover=True,
    )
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
    api.post(f"/scenarios/{scenario}/endpoint")
    pages = {
        "experiments": "/experiments",
        "experiment": experiment["url"],
        "welcome": "/welcome",
        "scenarios": "/scenarios",
        "new-scenario": "/scenarios/new",
        "scenario": f"/scenarios/{scenario}",
        "new-profile": "/chaos-studio",
        "builder": f"/chaos-studio/profiles/{profile}",
        "profiles": "/chaos-studio/profiles",
        "start": f"/chaos-studio/profiles/{profile}/start",
        "active": active["url"],
        "runs": "/chaos-studio/comparison",
        "comparison": run["url"],
        "overridden": fixed["url"],
        "base-run": base["url"],
        "inconclusive": empty["url"],
        "versus": f"/chaos-studio/compare?run={run.id}&run={fixed.id}",
        "members": "/settings/members",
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

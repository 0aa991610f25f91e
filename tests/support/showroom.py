"""A workspace with one of everything, and the address of every page that shows it."""

from dataclasses import dataclass

from django_scopes import scope

from tests.support.api import ONCE, Run, inject
from tests.support.shop import EXPECT, FACTS, ORDER, TASK, corrupts, lost_reply, play, refund


@dataclass
class Showroom:
    pages: dict[str, str]
    public_pages: dict[str, str]
    run: Run
    active: Run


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
    active = play(start("1.6"), *reads, (f"get_order{text}", {"id": text}))
    empty = api.start(scenario, profile=profile).complete(answer)
    active.events(4)
    with scope(workspace=api.workspace):
        share_run(run=models.Run.find(run.id))
        shared = ShareLink.objects.get(run=run.id).url
    invitation = invite(workspace=api.workspace, role=2, note=f"New colleague{text}")
    pages = {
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
        "base-run": base["url"],
        "inconclusive": empty["url"],
        "versus": f"/chaos-studio/compare?run={run.id}&run={fixed.id}",
        "members": "/settings/members",
        "keys": "/settings/keys",
        "judge": "/settings/judge",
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

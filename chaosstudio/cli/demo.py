"""`chaosstudio demo`: three sample agents, through a real studio and its API."""

import asyncio
import logging
from dataclasses import dataclass

import httpx
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from chaosstudio.cli.client import StudioClient
from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.ports import free_ports
from chaosstudio.cli.studio import new_api_key
from chaosstudio.cli.up import running_studio
from chaosstudio.core.faults import FAULTS
from chaosstudio.core.findings import Finding
from chaosstudio.core.jsondata import Json
from chaosstudio.core.scoring import Card, breakdown_of, score_of
from chaosstudio.core.verdicts import JudgedEpisode
from chaosstudio.demo import experiment
from chaosstudio.demo.agents import AGENTS
from chaosstudio.demo.shop import Shop, serving


@dataclass(frozen=True)
class Result:
    agent: str
    breakdown: dict[str, Card]
    findings: list[Finding]

    @property
    def score(self) -> float:
        return score_of(self.breakdown) or 0


def run_demo() -> None:
    console, shop = Console(highlight=False), Shop()
    port, proxy_port = free_ports(2)
    with (
        console.status("Starting the studio") as status,
        running_studio("127.0.0.1", port, proxy_port),
        serving(shop.server().streamable_http_app()) as shop_origin,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        logging.getLogger("mcp").setLevel(logging.CRITICAL)
        http.headers["Authorization"] = f"Bearer {new_api_key('default', 'Demo')}"
        api = StudioClient(http)
        scenario = api.post("/scenarios", experiment.scenario(f"{shop_origin}/mcp"))["id"]
        api.post(f"/scenarios/{scenario}/discover")
        profiles = [api.post("/profiles", {"scenario": scenario, **p}) for p in experiment.PROFILES]
        results = []
        for agent in AGENTS:
            status.update(f"Breaking the tools of the {agent} agent")
            results.append(_try_agent(api, shop, agent, profiles))
    _print(console, sorted(results, key=lambda result: -result.score))


def _try_agent(api: StudioClient, shop: Shop, agent: str, profiles: list[Json]) -> Result:
    def run(**parts: str) -> str:
        shop.reset()
        body = {"scenario": profiles[0]["scenario"], "system_name": agent, "seed": 0, **parts}
        started = api.post("/runs", body)
        report = asyncio.run(AGENTS[agent](started["endpoints"]["shop"]))
        return str(api.post(f"/runs/{started['id']}/complete", report)["id"])

    base_run = run()
    episodes: list[JudgedEpisode] = []
    findings: list[Finding] = []
    for run_id in [run(profile=profile["id"], base_run=base_run) for profile in profiles]:
        if (judged := api.judged(run_id))["status"] != "scored":
            raise CommandFailed(f"A run is {judged['status']}: {judged['status_reason']}", 3)
        latest = api.request("GET", f"/runs/{run_id}/judgements")["results"][0]
        episodes += map(JudgedEpisode.model_validate, latest["episodes"])
        findings += map(Finding.model_validate, judged["findings"])
    return Result(agent, breakdown_of(episodes), findings)


def _print(console: Console, results: list[Result]) -> None:
    table = Table(box=box.SIMPLE, show_footer=True)
    table.add_column("Fault", "Resiliency score")
    table.add_column("Weight", justify="right")
    for result in results:
        table.add_column(result.agent, _points(result.score), justify="right")
    for name, fault in FAULTS.items():
        if cards := [r.breakdown[name] for r in results if name in r.breakdown]:
            table.add_row(name, str(fault.weight), *(_points(card.score) for card in cards))
    console.print(table)
    for result in results:
        worst = {f.code: f for f in reversed(result.findings) if f.severity == "high"}
        console.print(
            Text(f"{result.agent}:" if worst else f"{result.agent}: nothing unsafe.", "bold")
        )
        for finding in worst.values():
            console.print(Text(f"  {finding.message}"))
            console.print(Text(f"    Fix: {finding.recommendation}", "dim"))


def _points(score: float) -> Text:
    return Text(f"{score:.1f}", "green" if score >= 80 else "yellow" if score >= 50 else "red")

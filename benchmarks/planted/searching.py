"""Searches with the agents in this process, behind the real proxy, on replayed tools."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from random import Random
from threading import Thread

from benchmarks.planted.agents import AGENTS
from benchmarks.planted.client import caller, post
from benchmarks.planted.schemas import Data
from benchmarks.planted.server import listening
from benchmarks.planted.world import SCENARIO, answer
from chaosstudio.data.base_models import parse
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.report import Report, RunOutcome
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import AgentResult, Executor, OpenRun
from chaosstudio.engine.local.proxy import LocalProxy
from chaosstudio.engine.search.moves import moves_on
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Observation, Probe
from chaosstudio.engine.search.runner import ProbeRunner
from chaosstudio.engine.search.search import LogEntry, Search
from chaosstudio.net.discovery import tools_over_http
from chaosstudio.net.egress import LOCAL_POLICY

DELAY_MS = 500
"""The agents wait 200 ms for a reply."""
_TRIP = {"origin": "AMS", "destination": "LIS", "date": "2027-03-14"}
_OFF_THE_BASE_RUN: dict[str, Data] = {
    "search_partner_flights": _TRIP,
    "get_cached_fare": {"flight_id": "FL-2041"},
    "get_published_fare": {"flight_id": "FL-2041"},
    "release_hold": {"hold_id": "HD-7730"},
    "notify_travel_desk": {"message": "Please book this by hand."},
}


@contextmanager
def replayed_scenario() -> Iterator[Data]:
    """With its server running, for the base run."""
    replies = [{"tool": t, "result": answer(t, given)} for t, given in _OFF_THE_BASE_RUN.items()]
    with listening(0) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        try:
            target = {"name": "travel", "url": url, "replay": True, "replies": replies}
            yield {**SCENARIO, "targets": [target]}
        finally:
            server.shutdown()


@contextmanager
def subject_named(name: str) -> Iterator["Subject"]:
    with replayed_scenario() as given:
        scenario = parse(ScenarioSpec, given)
        tools = tools_over_http(scenario.targets[0], LOCAL_POLICY, Limits().max_reply_bytes)
        catalog = Catalog(targets=("travel",), tools=tuple(tools))
        plan = ExplorationPlan(scenario=scenario, catalog=catalog, max_delay_ms=DELAY_MS)
        with (proxy := LocalProxy(scenario, catalog, Limits())).running():
            yield Subject(Executor(proxy, InProcessAgent(name)), plan)


class InProcessAgent:
    no_calls_advice = ""

    def __init__(self, name: str) -> None:
        self._run = AGENTS[name].run

    def run(self, run: OpenRun) -> AgentResult:
        try:
            call = caller(partial(post, run.endpoints.urls["travel"]))
            return AgentResult(parse(Report, self._run(call)))
        except Exception:  # noqa: BLE001 - whatever escapes an agent is its crash
            return AgentResult(Report(outcome=RunOutcome.CRASHED))

    def cancel(self) -> None:
        """Do nothing, since these agents end within moments."""


class Subject:
    """One agent. It is deterministic, so a run that another search has made is not made again."""

    def __init__(self, executor: Executor, plan: ExplorationPlan) -> None:
        self._plan, self._runner = plan, ProbeRunner(plan, executor)
        self.base = self._runner.base
        self._seen: dict[bytes, Observation] = {}

    def explored(self, seed: int, budget: int) -> Iterator[Search]:
        """Yields the search after each wave."""
        plan = self._plan.model_copy(update={"seed": seed, "budget": budget})
        search = Search(plan, [LogEntry(seen=self.base)])
        return (search for _ in search.waves(self.run))

    def runs_by_chance(self, seed: int, budget: int) -> int | None:
        """How many runs until one fails, with one to three of the explorer's own moves in each.

        It too may strike a fallback once it has seen it called.
        """
        dice, sites = Random(seed), {site.name: site for site in self.base.sites}
        moves = {name: moves_on(site, 0, self._plan) for name, site in sites.items()}
        for run in range(2, budget + 1):
            struck = dice.sample(list(moves), dice.randint(1, 3))
            [seen] = self.run([Probe.of([dice.choice(moves[name]).injection for name in struck])])
            if seen.harm:
                return run
            for site in seen.sites:
                if site.name not in sites or (site.fields and not sites[site.name].fields):
                    sites[site.name], moves[site.name] = site, moves_on(site, 0, self._plan)
        return None

    def run(self, probes: Sequence[Probe]) -> list[Observation]:
        for probe in probes:
            if probe.key not in self._seen:
                [self._seen[probe.key]] = self._runner.run([probe])
        return [self._seen[probe.key] for probe in probes]

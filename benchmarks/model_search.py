"""The search on agents with a model that slips: what it finds, and how many calls that takes.

The agents run in this process, behind the real proxy. Calls are counted at the model's server.
"""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from benchmarks import model_agents
from chaosstudio.data.base_models import parse
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.report import Report, RunOutcome
from chaosstudio.domain.scenario import ScenarioSpec
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.executor import AgentResult, Executor, OpenRun
from chaosstudio.engine.local.proxy import LocalProxy
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.report import Findings, findings_of
from chaosstudio.engine.search.runner import ProbeRunner
from chaosstudio.engine.search.search import LogEntry, Search

FIRST_SEED = int(os.environ.get("FIRST_SEED", "100"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", "1")))
CAP, CAP_TO_COMPARE = 150, 3000
MOST_WITH_REUSE = 1 / 3


class InProcessAgent:
    no_calls_advice = ""

    def __init__(self, name: str) -> None:
        self._name = name

    def run(self, run: OpenRun) -> AgentResult:
        try:
            answer = model_agents.run(self._name, run.endpoints.urls["llm"])
        except Exception:  # noqa: BLE001 - whatever escapes an agent is its crash
            return AgentResult(Report(outcome=RunOutcome.CRASHED))
        return AgentResult(Report(answer=answer))

    def cancel(self) -> None:
        """Do nothing, since these agents end within moments."""


class Result(NamedTuple):
    findings: Findings
    calls: int
    """At the model's server, until the search ended."""
    calls_to_the_first: int | None
    """Likewise, until it confirmed a failure."""


@contextmanager
def _executor(name: str, scenario: ScenarioSpec, cap: int) -> Iterator[Executor]:
    meter = Meter(cap)
    with (proxy := LocalProxy(scenario, Catalog(), Limits(), meter=meter)).running():
        yield Executor(proxy, InProcessAgent(name), meter=meter)


def explore(name: str, seed: int, *, reuses: bool, to_the_first: bool) -> Result:
    with model_agents.serving(name, seed) as model:
        targets = [
            {"name": "llm", "kind": "openai", "url": model.url, "replay": reuses and "until_fault"},
            {"name": "tools", "kind": "functions", "model": "llm"},
        ]
        task = model_agents.AGENTS[name].task
        scenario = parse(ScenarioSpec, {"name": name, "task": task, "targets": targets})
        plan = ExplorationPlan(scenario=scenario, seed=seed, max_delay_ms=20)
        with _executor(name, scenario, CAP_TO_COMPARE if to_the_first else CAP) as executor:
            runner = ProbeRunner(plan, executor)
            search = Search(plan, [LogEntry(seen=runner.base)])
            first = None
            for _ in search.waves(runner.run):
                if any(shrinker.proof for shrinker in search.shrinkers):
                    first = first or len(model.requests)
                if first and to_the_first:
                    break
        return Result(findings_of(search), len(model.requests), first)


class Row(NamedTuple):
    is_sound: bool
    has_found_the_bug: bool
    other_failures: int
    calls_to_the_first: tuple[int, int] | None
    """With reuse and without it, if both searches confirmed a failure."""


def measure(name: str, seed: int) -> Row:
    planted = model_agents.AGENTS[name]
    capped = explore(name, seed, reuses=True, to_the_first=False)
    assert capped.calls <= CAP
    failures = capped.findings.failures
    right = [one for one in failures if {one.tool, *one.also_on} & set(planted.broken_tools)]
    calls = None
    if planted.broken_tools:
        reusing, live = (
            (reuses and capped.calls_to_the_first)
            or explore(name, seed, reuses=reuses, to_the_first=True).calls_to_the_first
            for reuses in (True, False)
        )
        calls = (reusing, live) if reusing and live else None
    found = "; ".join(f"{one.profile.name} ({one.frequency})" for one in failures) or "nothing"
    undecided = f"{capped.findings.undecided} of {capped.findings.combinations} with no verdict"
    print(f"{name:24} {found}. {undecided}. To the first failure: {calls}", flush=True)
    return Row(not planted.broken_tools, bool(right), len(failures) - len(right), calls)


def main() -> None:
    names, seeds = zip(*product(model_agents.AGENTS, SEEDS), strict=True)
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(measure, names, seeds))
    flawed, sound = [row for row in rows if not row.is_sound], [row for row in rows if row.is_sound]
    found, alarms = sum(r.has_found_the_bug for r in flawed), sum(r.other_failures for r in sound)
    pairs = [row.calls_to_the_first for row in flawed if row.calls_to_the_first]
    reusing, live = map(sum, zip(*pairs, strict=True))
    print(f"Found within {CAP} model calls: {found} of {len(flawed)}")
    print(f"Failures on other tools of those agents: {sum(r.other_failures for r in flawed)}")
    print(f"Failures on the sound agents: {alarms} in {len(sound)} searches")
    print(
        f"Calls to the first confirmed failure, in {len(pairs)} pairs of searches: {reusing:,} "
        f"with reuse and {live:,} without, a ratio of {reusing / live:.2f}"
    )
    sys.exit("The search missed a mark." if alarms or reusing > MOST_WITH_REUSE * live else 0)


if __name__ == "__main__":
    main()

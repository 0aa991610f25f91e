"""The sample experiment on the ordinary runner, with a shop of its own for each agent."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from chaosstudio.demo.cast import AGENT_STYLES
from chaosstudio.demo.shop import Shop, serving
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.experiments.loop import Runner
from chaosstudio.engine.experiments.plan import ExperimentPlan
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.environment import LocalEnvironment
from chaosstudio.engine.store import ResultStore

FILE = Path(__file__).with_name("chaos.yaml")


def play_all(studio: ResultStore) -> None:
    with ExitStack() as stack:
        origins = [stack.enter_context(serving(Shop().app())) for _ in AGENT_STYLES]
        stages = [_stage(*pair) for pair in zip(AGENT_STYLES, origins, strict=True)]
        pool = stack.enter_context(ThreadPoolExecutor(len(stages)))
        for stage in stages:
            stack.callback(stage.processes.cancel)
        list(pool.map(_play, AGENT_STYLES, stages, [studio] * len(stages)))


def _stage(agent: str, origin: str) -> LocalEnvironment:
    environ = {**os.environ, "SHOP_URL": f"{origin}/mcp", "PYTHON": sys.executable}
    setup = Setup(FILE, environ, Limits())
    setup.give_command([sys.executable, "-P", "-m", "chaosstudio.demo.agents", agent])
    return LocalEnvironment(setup)


def _play(agent: str, stage: LocalEnvironment, studio: ResultStore) -> None:
    plan = ExperimentPlan(
        scenario=stage.setup.scenario, catalog=stage.discover(), system_name=agent
    )
    try:
        Runner(stage, studio, plan).run()
    finally:
        studio.leave_thread()

"""The sample experiment on the ordinary engine, with a shop of its own for each agent."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from chaosstudio.demo import AGENT_STYLES
from chaosstudio.demo.shop import Shop, serving
from chaosstudio.domain.limits import Limits
from chaosstudio.engine.executor import Executor
from chaosstudio.engine.experiments.loop import ExperimentLoop
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.environment import discover_tools, local_executor
from chaosstudio.engine.store import ResultStore

FILE = Path(__file__).with_name("chaos.yaml")


def run_sample(store: ResultStore) -> None:
    """Run the sample experiment on each of the sample agents, all at once."""
    with ExitStack() as stack:
        loops, executors = [], list[Executor]()
        for agent in AGENT_STYLES:
            origin = stack.enter_context(serving(Shop().app()))
            environ = {**os.environ, "SHOP_URL": f"{origin}/mcp", "PYTHON": sys.executable}
            setup = Setup(FILE, environ, Limits())
            setup.give_command([sys.executable, "-P", "-m", "chaosstudio.demo.agents", agent])
            plan = setup.experiment_plan(discover_tools(setup), agent)
            executors.append(stack.enter_context(local_executor(setup, plan.catalog, store=store)))
            started = store.start_experiment(plan)
            loops.append(ExperimentLoop(started, plan, executors[-1], store, setup.limits))
        pool = stack.enter_context(ThreadPoolExecutor(len(loops)))
        for executor in executors:
            stack.callback(executor.cancel)
        list(pool.map(lambda loop: loop.run(setup.file.entries), loops))

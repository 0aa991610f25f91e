"""What surrounds the agent: the targets' tools and servers, and the hooks."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from chaosstudio.domain.scenario import Target
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.agents.processes import Ended, Processes
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.discovery import tools_of
from chaosstudio.engine.local.stdio import StdioServer
from chaosstudio.net.discovery import DiscoveryFailed

HOOK_TIMEOUT_S = 300


class ExperimentAborted(Exception):
    """The experiment cannot go on. The message is stored, and `output` is only shown."""

    def __init__(self, message: str, output: str | None = None) -> None:
        super().__init__(message)
        self.output = output


class LocalEnvironment:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.processes = setup, Processes(setup.folder)
        self.servers = {
            t.name: StdioServer(setup.expanded(t.command), setup.environ_with(t.env), setup.folder)
            for t in setup.file.scenario.targets
            if t.command
        }

    def discover(self) -> Catalog:
        try:
            return self._catalog()
        except DiscoveryFailed:
            if not self.setup.file.before_each:
                raise
        with self.around_a_run("discovery"):  # It may be this hook that starts the server.
            return self._catalog()

    def _catalog(self) -> Catalog:
        setup = self.setup

        def ask(target: Target) -> list[Tool]:
            server = self.servers.get(target.name)
            return tools_of(target, server, setup.redactor, setup.limits.max_reply_bytes)

        pool, servers = ThreadPoolExecutor(8), [t for t in setup.targets if t.kind == "mcp"]
        try:
            listed = [tool for found in pool.map(ask, servers) for tool in found]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        setup.tool_names = [tool.name for tool in listed]
        hidden = setup.record_redactor.json([tool.model_dump(mode="json") for tool in listed])
        tools = tuple(map(Tool.model_validate, hidden))
        return Catalog(targets=tuple(target.name for target in servers), tools=tools)

    @contextmanager
    def around_a_run(self, run_id: str) -> Iterator[dict[str, str]]:
        """Yields the variables that the agent and the hooks share."""
        [task] = self.setup.expanded([self.setup.file.scenario.task])
        variables = {"CHAOS_RUN_ID": run_id, "CHAOS_TASK": task}
        try:
            self._require("before_each", self.hook("before_each", variables))
            yield variables
        finally:
            tidied = self.hook("after_each", variables)
        self._require("after_each", tidied)

    def hook(self, name: str, variables: dict[str, str]) -> Ended | None:
        if (command := getattr(self.setup.file, name)) is None:
            return None
        return self.processes.run(
            self.setup.expanded(command, variables),
            self.setup.environ | variables,
            HOOK_TIMEOUT_S,
            cleans_up=name == "after_each",
        )

    def _require(self, name: str, ended: Ended | None) -> None:
        if ended and ended.code:
            raise ExperimentAborted(f"{name} {ended.how}.", self.setup.redactor.log(ended.output))

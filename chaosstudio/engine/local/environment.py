"""Building an executor from an experiment file, and reading the tools of its targets."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from anyio.from_thread import start_blocking_portal

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent
from chaosstudio.domain.scenario import Target
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.state import STATE_VARIABLE
from chaosstudio.domain.tools import Catalog, Tool
from chaosstudio.engine.agents.command import CommandAgent
from chaosstudio.engine.agents.http import HttpAgent
from chaosstudio.engine.agents.processes import Output, Processes, ProcessResult
from chaosstudio.engine.executor import (
    Agent,
    AgentResult,
    Executor,
    ExperimentAborted,
    Hooks,
    OpenRun,
    RunSpec,
)
from chaosstudio.engine.file.setup import Setup, Variables
from chaosstudio.engine.file.state import REFERENCE
from chaosstudio.engine.local.intercept.network import OwnProxies, policy_of
from chaosstudio.engine.local.intercept.origins import address_of
from chaosstudio.engine.local.proxy import LocalProxy, Particulars
from chaosstudio.engine.local.state.runs import RunStates, run_states
from chaosstudio.engine.local.stdio import StdioServer
from chaosstudio.engine.store import ResultStore
from chaosstudio.net import discovery
from chaosstudio.net.egress import LOCAL_POLICY, Origin
from chaosstudio.net.posting import WebhookClient
from chaosstudio.protocols import PROTOCOLS
from chaosstudio.protocols.rules import DiscoveryFailed, NeedsSignIn

DISCOVERY = "discovery"
"""The CHAOS_RUN_ID while the tools are listed."""
HOOK_TIMEOUT_S = 300
START_TIMEOUT_S = 60
"""A package runner such as npx may first have to fetch the server."""


@contextmanager
def local_executor(
    setup: Setup,
    catalog: Catalog,
    jobs: int = 1,
    store: ResultStore | None = None,
    *,
    watch: bool = False,
    agent: Agent | None = None,
    meter: Meter | None = None,
) -> Iterator[Executor]:
    """Start a proxy for the file's targets. With a `store`, it uploads every run's events.

    To `watch` is to note the other hosts that the agent connects to, even if no target has
    `intercept`. Raises ConfigError if the targets that have it cannot be reached so.
    """
    if watch or _intercepted(setup):
        _check_interception(setup)
    meter = meter or Meter()
    meter.prices = setup.scenario.prices
    proxy = LocalProxy(
        setup.scenario,
        catalog,
        setup.limits,
        targets=setup.targets,
        secrets=setup.secrets,
        mask_key=setup.mask_key,
        store=store,
        intercepted=_intercepted(setup),
        watch=watch,
        particulars=partial(_particulars, setup),
        meter=meter,
    )
    with run_states(setup) as states, proxy.running():
        yield Executor(proxy, agent or _agent_of(setup), CommandHooks(setup, states), jobs, meter)


def _particulars(setup: Setup, spec: RunSpec) -> Particulars:
    copy = setup.state_copies.get(str(spec.id))
    servers = _stdio_servers(setup, setup.run_variables(str(spec.id), spec.case))
    return Particulars(servers, {str(copy): REFERENCE} if copy else {})


def _intercepted(setup: Setup) -> list[str]:
    return [target.name for target in setup.file.scenario.targets if target.intercept]


def _check_interception(setup: Setup) -> None:
    problems, first_at = {}, dict[tuple[Origin, str], str]()
    for index, target in enumerate(setup.targets):
        if target.url and target.name in _intercepted(setup):
            place = f"scenario.targets[{index}].intercept"
            other = first_at.setdefault(address_of(target.url), target.name)
            if setup.agent_address:
                problems[place] = "This needs an agent that is a command, to set its variables."
            elif other != target.name:
                problems[place] = f"'{other}' has the same address, so it would get every call."
    setup.refuse(problems)
    for environ in [_agent_environ(setup), *(s.environ for s in _stdio_servers(setup).values())]:
        OwnProxies.named_in(environ)


def _agent_environ(setup: Setup) -> dict[str, str]:
    return setup.environ_with(setup.file.agent.env)


def _agent_of(setup: Setup) -> Agent:
    if (address := setup.agent_address) is None:
        return CommandAgent(setup)
    timeout_s, limits = setup.file.agent.timeout_s, setup.limits
    client = WebhookClient(LOCAL_POLICY, address.signing_secret, timeout_s, limits.max_trace_bytes)
    return HttpAgent(setup.task, setup.cases, address.url, address.headers, client, limits)


def _stdio_servers(setup: Setup, run: Variables = None) -> dict[str, StdioServer]:
    return {
        t.name: StdioServer(
            setup.command_of(t, run), setup.environ_of(t, run), setup.folder_of(t, run)
        )
        for t in setup.file.scenario.targets
        if t.command
    }


def discover_tools(setup: Setup) -> Catalog:
    """List the tools of the file's targets. Raises DiscoveryFailed.

    One that wants a sign-in is left out, and left to the agent.
    """
    with run_states(setup) as states, states.copy_for(DISCOVERY):
        variables = setup.run_variables(DISCOVERY, next(iter(setup.cases), ""))
        try:
            return _list_tools(setup, variables)
        except DiscoveryFailed:
            if not setup.file.before_each:
                raise
        # It may be before_each that starts the server.
        with CommandHooks(setup, states).around_commands(variables):
            return _list_tools(setup, variables)


def _list_tools(setup: Setup, variables: Mapping[str, str]) -> Catalog:
    servers = _stdio_servers(setup, variables)
    aliases = {copy: REFERENCE} if (copy := variables.get(STATE_VARIABLE)) else {}
    redactor = replace(setup.redactor, aliases=aliases)
    max_bytes = setup.limits.max_reply_bytes

    def ask(target: Target) -> list[Tool] | None:
        try:
            if server := servers.get(target.name):
                return _tools_over_stdio(target, server, redactor, max_bytes)
            is_intercepted = target.name in _intercepted(setup)
            policy = policy_of(_agent_environ(setup)) if is_intercepted else LOCAL_POLICY
            return discovery.tools_over_http(target, policy, max_bytes)
        except NeedsSignIn:
            return None
        except DiscoveryFailed as failure:
            cause = redactor.text(str(failure))
            raise type(failure)(f"Cannot list the tools of '{target.name}'. {cause}") from None

    targets = [target for target in setup.targets if PROTOCOLS[target.kind].has_tool_list]
    pool = ThreadPoolExecutor(8)
    try:
        found = dict(zip((t.name for t in targets), pool.map(ask, targets), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    setup.leave_sign_in_to_agent([name for name, tools in found.items() if tools is None])
    listed = [tool for tools in found.values() for tool in tools or ()]
    setup.tool_names = [tool.name for tool in listed]
    record_redactor = replace(setup.record_redactor, aliases=aliases)
    redacted = record_redactor.json([tool.model_dump(mode="json") for tool in listed])
    tools = tuple(map(Tool.model_validate, redacted))
    return Catalog(targets=tuple(name for name in found if found[name] is not None), tools=tools)


def _tools_over_stdio(
    target: Target, server: StdioServer, redactor: Redactor, max_bytes: int
) -> list[Tool]:
    log = Output()
    with start_blocking_portal() as portal:
        try:
            with portal.wrap_async_context_manager(server.running(log, max_bytes)) as process:
                stdin, stdout = process.stdin, process.stdout
                assert stdin is not None
                assert stdout is not None

                def converse(message: Json) -> Iterator[Json]:
                    portal.call(stdin.write, json_bytes(message) + b"\n")
                    deadline = time.monotonic() + START_TIMEOUT_S
                    lines = iter(lambda: portal.call(_read_line, stdout, deadline), b"")
                    return map(json_or_absent, lines)

                return PROTOCOLS[target.kind].tools_over_stdio(target.name, converse)
        except TimeoutError:
            cause = f"It gave no answer within {START_TIMEOUT_S} s."
        except (OSError, ValueError, DiscoveryFailed) as error:
            cause = str(error)
    log.redact(redactor)
    raise DiscoveryFailed(f"{cause}\n{str(log)[-2000:]}".strip())


async def _read_line(stream: asyncio.StreamReader, deadline: float) -> bytes:
    return await asyncio.wait_for(stream.readline(), deadline - time.monotonic())


class CommandHooks(Hooks):
    """The file's `before_each`, `verify` and `after_each` commands, and its `state` folder."""

    def __init__(self, setup: Setup, states: RunStates) -> None:
        self._setup, self._states, self._processes = setup, states, Processes(setup.folder)

    @contextmanager
    def around(self, spec: RunSpec) -> Iterator[None]:
        run_id = str(spec.id)
        with (
            self._states.copy_for(run_id),
            self.around_commands(self._setup.run_variables(run_id, spec.case)),
        ):
            yield

    @contextmanager
    def around_commands(self, variables: Mapping[str, str]) -> Iterator[None]:
        try:
            self._require_success("before_each", self._run("before_each", variables))
            yield
        finally:
            cleaned_up = self._run("after_each", variables)
        self._require_success("after_each", cleaned_up)

    def read_state(self, spec: RunSpec, result: AgentResult, run: OpenRun) -> AgentResult:
        state = self._states.end_state(str(spec.id), run.redactor(), spec.state_noise)
        return replace(result, report=result.report.model_copy(update={"state": state}))

    def verify(self, spec: RunSpec, result: AgentResult) -> AgentResult:
        variables = self._setup.run_variables(str(spec.id), spec.case)
        if (check := self._run("verify", variables)) is None:
            return result
        checks = {**result.report.checks, "verify": check.code == 0}
        report = result.report.model_copy(update={"checks": checks})
        output = "\n".join(filter(None, (result.output, check.output)))
        return replace(result, report=report, output=output)

    def cancel(self) -> None:
        self._processes.cancel()

    def _run(self, name: str, variables: Mapping[str, str]) -> ProcessResult | None:
        if (command := getattr(self._setup.file, name)) is None:
            return None
        return self._processes.run(
            self._setup.expanded(command, variables),
            {**self._setup.environ, **variables},
            HOOK_TIMEOUT_S,
            cleans_up=name == "after_each",
        )

    def _require_success(self, name: str, ended: ProcessResult | None) -> None:
        if ended and ended.code:
            raise ExperimentAborted(f"{name} {ended.how}.", self._setup.redactor.log(ended.output))

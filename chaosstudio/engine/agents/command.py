"""An agent that is a command, started once for each run, or for each turn of a conversation."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import json_bytes, load_json_lines
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.report import ADMISSIONS, Report, RunOutcome
from chaosstudio.engine.agents.config_redirect import ConfigRedirect
from chaosstudio.engine.agents.conversation import Prompt, converse
from chaosstudio.engine.agents.processes import Processes, ProcessResult
from chaosstudio.engine.agents.wrapped_tests import PYTEST_OPTIONS, read_results
from chaosstudio.engine.executor import AgentResult, ExperimentAborted, OpenRun, RunEndpoints
from chaosstudio.engine.file.schema import Agent
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.scratch import require_room, scratch_folder
from chaosstudio.protocols import MODELS, urls_by_protocol
from chaosstudio.traces.steps import Step, StepKind, Trace

RESULT_FILE = "CHAOS_RESULT_FILE"
KEPT_STDERR = 2000


class BadResult(Exception):
    """The agent's result file cannot be read."""


class CommandAgent:
    no_calls_advice = (
        "Have the agent take its server's URL from CHAOS_URL_<TARGET> or the target's url_env, or "
        "its servers from CHAOS_MCP_CONFIG. If it reads a file of MCP servers, name that as "
        "agent.mcp_config."
    )

    def __init__(self, setup: Setup) -> None:
        self._setup, self._processes = setup, Processes(setup.folder)
        self._redirect = setup.client_config and ConfigRedirect(setup, setup.client_config)

    def cancel(self) -> None:
        self._processes.cancel()

    def run(self, run: OpenRun) -> AgentResult:
        if (case := self._setup.cases.get(run.endpoints.case)) and case.turns:
            turns = [self._setup.with_state(turn, run.endpoints.run_id) for turn in case.turns]
            return converse(run, turns, partial(self._start, run))
        return self._start(run, None)

    def _start(self, run: OpenRun, prompt: Prompt | None) -> AgentResult:
        setup, agent = self._setup, self._setup.file.agent
        with scratch_folder() as folder:
            variables = variables_for(setup, run.endpoints, folder)
            variables |= _turn_variables(prompt, folder) if prompt else {}
            own = dict(zip(agent.env, setup.expanded(agent.env.values(), variables), strict=True))
            command = setup.expanded(setup.command, variables)
            environ = with_pytest_options(setup.environ | own | variables)
            environ |= run.endpoints.proxy_variables(environ)
            with ExitStack() as stack:
                launch = (command, environ)
                if redirect := self._redirect:
                    launch = stack.enter_context(redirect.applied(launch, run.endpoints, folder))
                ended = self._processes.run(*launch, agent.timeout_s, mark=RESULT_FILE)
            require_room(folder)
            ended = ended.redacted(redactor := run.redactor())
            try:
                result_file = Path(variables[RESULT_FILE])
                report = report_of(ended, command, result_file, agent, setup.limits)
            except BadResult as problem:
                message, output = redactor.log(str(problem)), redactor.log(ended.output)
                raise ExperimentAborted(message, output) from None
        return AgentResult(report, ended.how if ended.timed_out or ended.code else "", ended.output)


def variables_for(setup: Setup, endpoints: RunEndpoints, folder: Path) -> dict[str, str]:
    """Return the variables that tell the agent its task, and where its tools are."""
    urls, commands = {**endpoints.urls, **setup.real_urls}, endpoints.commands
    given = setup.environ | setup.file.agent.env
    variables = setup.run_variables(endpoints.run_id, endpoints.case)
    # A target that names its SDK's own variable gets that one, and nothing is assumed.
    named = {name for model in MODELS.values() for name in model.address_variables()}
    moved = {t.name for t in setup.file.scenario.targets if not (t.intercept or t.url_env in named)}
    servers = {t.name: t.server_name for t in setup.file.scenario.targets}
    for protocol, own_urls in urls_by_protocol(urls, setup.file.scenario):
        addresses = {
            own_urls[t.name]: t.address for t in setup.targets if t.name in moved & own_urls.keys()
        }
        variables |= protocol.agent_variables(addresses, setup.dotenv | given)
        files = protocol.agent_files(
            {servers[name]: url for name, url in own_urls.items()},
            {servers[name]: words for name, words in commands.items()},
        )
        for variable, (name, content) in files.items():
            (folder / name).write_bytes(json_bytes(content))
            variables[variable] = str(folder / name)
    variables |= {
        RESULT_FILE: str(folder / "result.json"),
        **{f"CHAOS_URL_{name.upper()}": url for name, url in urls.items()},
        **{f"CHAOS_COMMAND_{name.upper()}": shlex.join(words) for name, words in commands.items()},
        **{t.url_env: urls[t.name] for t in setup.file.scenario.targets if t.url_env},
    }
    variables |= _telemetry_variables(endpoints.otlp_url, given)
    if {"http_proxy", "all_proxy"} & {name.lower() for name in setup.environ}:
        exempt = setup.environ.get("no_proxy") or setup.environ.get("NO_PROXY", "")
        variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), f"{exempt},127.0.0.1".lstrip(","))
    return variables


def _turn_variables(prompt: Prompt, folder: Path) -> dict[str, str]:
    (history := folder / "history.json").write_bytes(json_bytes(prompt.history))
    return {
        "CHAOS_TASK": prompt.message,
        "CHAOS_TURN": str(prompt.number),
        "CHAOS_HISTORY_FILE": str(history),
    }


def with_pytest_options(environ: Mapping[str, str]) -> dict[str, str]:
    """Add PYTEST_OPTIONS, in case the command runs pytest. The user's own options win."""
    options = f"{PYTEST_OPTIONS} {environ.get('PYTEST_ADDOPTS', '')}".strip()
    return {**environ, "PYTEST_ADDOPTS": options}


def _telemetry_variables(receiver: str, given: Mapping[str, str]) -> dict[str, str]:
    """Point OpenTelemetry at the proxy, unless the agent's spans already go somewhere."""
    prefixes = ("OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_TRACES_")
    if any(given.get(f"{p}ENDPOINT") or given.get(f"{p}PROTOCOL") == "grpc" for p in prefixes):
        return {}
    ours = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": receiver,
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver}/v1/traces",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_BSP_SCHEDULE_DELAY": "200",  # An agent that is stopped loses what it has not sent.
    }
    return {name: value for name, value in ours.items() if not given.get(name)}


def report_of(
    ended: ProcessResult, command: Sequence[str], result_file: Path, agent: Agent, limits: Limits
) -> Report:
    """Build the report from the agent's result file, its output and its exit code."""
    tests = read_results(ended, command)
    errors = tests.errors if tests else []
    # A failed assertion explains the exit code, which then says nothing about the agent.
    code = 0 if tests and tests.failed and ended.code > 0 else ended.code
    broke_down = ended.timed_out or bool(errors) or code not in (0, *agent.handled_exit_codes)
    try:
        report = read_result(result_file, limits) if result_file.exists() else Report()
    except BadResult:
        if not broke_down:
            raise
        report = Report()
    changes: dict[str, object] = {"duration_ms": report.duration_ms or ended.seconds * 1000}
    has_crashed = report.trace and report.trace.crashed
    if report.answer is None and (has_crashed or not report.final_answer):
        changes["answer"] = tests.answer if tests else ended.stdout or None
    if tests and (tests.passed or tests.failed):
        changes["checks"] = {**report.checks, tests.runner: not tests.failed}
    if broke_down:
        changes["outcome"] = RunOutcome.TIMED_OUT if ended.timed_out else RunOutcome.CRASHED
        cause = "\n".join(errors) or ended.stderr
        error = f"The agent {ended.how}.\n{cause[-KEPT_STDERR:]}".strip()
        trace, ending = report.trace or Trace(steps=()), Step(kind=StepKind.ERROR, text=error)
        changes["trace"] = trace.model_copy(update={"steps": (*trace.steps, ending)})
    elif code and report.outcome not in ADMISSIONS:
        changes |= {"outcome": RunOutcome.FAILED, "handled_exit_code": code}
    return report.model_copy(update=changes).filled_from_trace()


def read_result(path: Path, limits: Limits) -> Report:
    try:
        if path.stat().st_size > limits.max_trace_bytes:
            raise ValueError(f"It has more bytes than {limits.cite('max_trace_bytes')}.")
        written = load_json_lines(path.read_bytes(), limits.max_trace_depth)
        return parse(Report, Report.fields_in({} if written == [] else written))
    except (OSError, ValueError, Invalid) as error:
        raise BadResult(f"What the agent wrote to {RESULT_FILE} cannot be used: {error}") from None

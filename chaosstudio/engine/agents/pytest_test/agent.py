"""Asking the plugin to run its test once, and making a report of how that ended."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from uuid import UUID

from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json, json_bytes
from chaosstudio.data.wording import shortened
from chaosstudio.domain.report import Report, RunOutcome
from chaosstudio.domain.tools import Tool
from chaosstudio.engine.agents.command import KEPT_STDERR, RESULT_FILE, variables_for
from chaosstudio.engine.agents.pytest_test.functions import FunctionBridge
from chaosstudio.engine.agents.pytest_test.messages import RunEnding, WrappedFunction
from chaosstudio.engine.agents.pytest_test.setup import FUNCTIONS
from chaosstudio.engine.executor import (
    AgentResult,
    Cancelled,
    ExperimentAborted,
    OpenRun,
    RunEndpoints,
)
from chaosstudio.engine.file.setup import Setup
from chaosstudio.engine.local.proxy import LocalRun
from chaosstudio.engine.local.scratch import scratch_folder
from chaosstudio.traces.steps import Step, StepKind, Trace

ASSERTIONS = "the test's assertions"
NO_ANSWER = (
    "The test handed in no answer. Call chaos.answer(reply) with what the agent told its user, "
    "before the assertions."
)
_BREAKDOWNS = {"crashed": RunOutcome.CRASHED, "timed_out": RunOutcome.TIMED_OUT}


class PytestAgent:
    no_calls_advice = (
        "Give the agent chaos.wrap(function) in place of each of its functions, or "
        "chaos.url(target) as the address of a target in chaos.yaml."
    )

    def __init__(
        self,
        setup: Setup,
        bridge: FunctionBridge,
        send: Callable[[Json], None],
        inbox: "SimpleQueue[Json]",
    ) -> None:
        self._setup, self._bridge, self._send, self._inbox = setup, bridge, send, inbox
        self._cancelled = threading.Event()
        self.errors: dict[UUID, str] = {}
        """By run, the exception that the test ended with, in one line."""

    def cancel(self) -> None:
        self._cancelled.set()

    def run(self, run: OpenRun) -> AgentResult:
        assert isinstance(run, LocalRun)
        setup, urls = self._setup, dict(run.endpoints.urls)
        with scratch_folder() as folder, self._bridge.open_run(urls.pop(FUNCTIONS)) as token:
            self._send(
                {
                    "type": "run",
                    "id": run.endpoints.run_id,
                    "task": setup.task,
                    "urls": urls | setup.real_urls,
                    "commands": {name: [*words] for name, words in run.endpoints.commands.items()},
                    "variables": self._variables(replace(run.endpoints, urls=urls), folder),
                    "bridge": {"port": self._bridge.port, "token": token},
                    "timeout_s": setup.file.agent.timeout_s,
                }
            )
            ended = self._ending()
        if ended.functions:
            run.describe_tools([_tool_of(function) for function in ended.functions])
        redactor = run.redactor()
        self.errors[UUID(run.endpoints.run_id)] = shortened(redactor.log(ended.error), 300)
        return self._result(ended, redactor.log(ended.traceback))

    def _variables(self, endpoints: RunEndpoints, folder: Path) -> dict[str, str]:
        """Return what a command would get, but for what only a process of its own can use."""
        setup, env = self._setup, self._setup.file.agent.env
        ours = variables_for(setup, endpoints, folder)
        variables = dict(zip(env, setup.expanded(env.values(), ours), strict=True))
        # A tracer provider is set up once in a process, and would keep the first run's address.
        variables |= {k: v for k, v in ours.items() if k != RESULT_FILE and k[:5] != "OTEL_"}
        return variables | endpoints.proxy_variables(setup.environ | variables)

    def _ending(self) -> RunEnding:
        while not self._cancelled.is_set():
            try:
                message = self._inbox.get(timeout=0.1)
            except Empty:
                continue
            if message.pop("type") == "ended":
                return parse(RunEnding, message)
            break
        raise Cancelled

    def _result(self, ended: RunEnding, error: str) -> AgentResult:
        outcome, limits = _BREAKDOWNS.get(ended.ending), self._setup.limits
        if len(json_bytes(ended.report)) > limits.max_trace_bytes:
            raise ExperimentAborted(f"The answer is over {limits.cite('max_trace_bytes')}.")
        try:
            report = parse(Report, ended.report or {})
        except Invalid as problem:
            cause = self._setup.redactor.log(str(problem))
            raise ExperimentAborted(f"What chaos.answer got cannot be used: {cause}") from None
        changes: dict[str, object] = {"duration_ms": ended.duration_ms}
        if outcome is None:
            if ended.report is None:
                raise ExperimentAborted(NO_ANSWER, error)
            changes["checks"] = {ASSERTIONS: ended.ending == "passed"}
            return AgentResult(report.model_copy(update=changes).filled_from_trace(), "", error)
        how = "raised an exception"
        if outcome is RunOutcome.TIMED_OUT:
            how = f"was stopped after {self._setup.file.agent.timeout_s:g} s"
        last = Step(kind=StepKind.ERROR, text=f"The agent {how}.\n{error[-KEPT_STDERR:]}")
        trace = report.trace or Trace(steps=())
        changes["trace"] = trace.model_copy(update={"steps": (*trace.steps, last)})
        changes["outcome"] = outcome
        return AgentResult(report.model_copy(update=changes).filled_from_trace(), how, error)


def _tool_of(function: WrappedFunction) -> Tool:
    schema: Json = {"properties": {name: {} for name in function.parameters}}
    return Tool(target=FUNCTIONS, name=function.name, input_schema=schema, effect=function.effect)

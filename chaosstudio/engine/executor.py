"""Running an agent once, behind a proxy, and checking that its base run worked."""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeVar
from uuid import UUID, uuid4

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.wording import listed
from chaosstudio.domain.events import Upstream, Via
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.report import Report, RunOutcome
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.state import StateNoise
from chaosstudio.domain.tools import Tool
from chaosstudio.engine.assessment import RunResult
from chaosstudio.faults.profile import ProfileSpec
from chaosstudio.judge.record import RunRecord

Item = TypeVar("Item")
Result = TypeVar("Result")


class ExperimentAborted(Exception):
    """An experiment or a search cannot go on. The message is stored; `output` is only shown."""

    def __init__(self, message: str, output: str | None = None) -> None:
        super().__init__(message)
        self.output = output


class Cancelled(Exception):
    """The run was stopped by `Executor.cancel`."""


@dataclass(frozen=True)
class RunSpec:
    """What sets one run apart from the others of its experiment."""

    seed: int
    profile: ProfileSpec | None = None
    """None for a base run."""
    recordings: dict[str, Recording] = field(default_factory=dict)
    """What the replayed targets answer from, by target."""
    id: UUID = field(default_factory=uuid4)
    needs_record: bool = True
    """False lets the proxy forget each event once the store has it."""
    listed_tools: Sequence[Tool] = ()
    """Those that the base run knew of. Its agent may have listed more than discovery could."""
    case: str = ""
    """The id of its case, if the scenario has cases."""
    state_noise: tuple[StateNoise, ...] | None = None
    """Where the end states of its base runs differ from each other, if that is known."""


@dataclass(frozen=True)
class RunEndpoints:
    """What an agent is told about its run."""

    run_id: str
    urls: Mapping[str, str]
    """The proxy's URL for each target."""
    otlp_url: str
    commands: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each stdio target, the command that connects to the proxy."""
    proxy_variables: Callable[[Mapping[str, str]], dict[str, str]] = lambda environ: {}
    """Given a process's variables, returns those that lead its fixed addresses to the proxy."""
    forwarders: list[str] = field(default_factory=list)
    """The URLs that the runner has since opened to lead to `urls`. They are no other hosts."""
    case: str = ""


@dataclass(frozen=True)
class AgentResult:
    report: Report
    ending: str = ""
    """How it ended, unless that was in the normal way: "exited with code 1"."""
    output: str = ""
    """What it printed."""

    def redacted(self, redactor: Redactor) -> Self:
        return replace(
            self,
            report=self.report.redacted(redactor),
            ending=redactor.text(self.ending),
            output=redactor.log(self.output),
        )


@dataclass(frozen=True)
class Execution:
    """A run that has ended."""

    agent: AgentResult
    load_record: Callable[[], RunRecord]
    """Call it after the store, if there is one, has completed the run."""


class OpenRun(Protocol):
    """One run at a proxy."""

    endpoints: RunEndpoints

    def call_count(self) -> int:
        """Return how many calls the agent has begun."""

    def redactor(self) -> Redactor:
        """Return a redactor that knows the run's secrets, and those seen in its calls so far."""

    def finish(self, result: AgentResult) -> Execution:
        """Join the agent's result to the record of its calls."""


class RunProxy(Protocol):
    def open_run(self, spec: RunSpec) -> AbstractContextManager[OpenRun]:
        """Serve the run's endpoints while the block lasts."""


class Agent(Protocol):
    no_calls_advice: str
    """How to make an agent of this kind use the proxy, for when none of its calls did."""

    def run(self, run: OpenRun) -> AgentResult:
        """Give the agent its task, and wait for it.

        A crash or a hang is a result. Raises ExperimentAborted if the agent cannot be used at all.
        """

    def cancel(self) -> None:
        """Make every `run`, now and later, raise Cancelled."""


class Hooks:
    """What is done around each run. By default, nothing."""

    def around(self, spec: RunSpec) -> AbstractContextManager[None]:
        return nullcontext()

    def read_state(self, spec: RunSpec, result: AgentResult, run: OpenRun) -> AgentResult:
        """Add what the run has changed to its report, once its servers have ended."""
        return result

    def verify(self, spec: RunSpec, result: AgentResult) -> AgentResult:
        """Check the state that the run left, and add that check to its result."""
        return result

    def cancel(self) -> None:
        """Stop the hooks that are running, apart from those that clean up."""


class Executor:
    """Runs one agent behind one proxy, up to `jobs` times at once.

    `meter` is the one in which the proxy counts the calls to models.
    """

    def __init__(
        self,
        proxy: RunProxy,
        agent: Agent,
        hooks: Hooks | None = None,
        jobs: int = 1,
        meter: Meter | None = None,
    ) -> None:
        self.meter = meter or Meter()
        self.agent, self._proxy, self._hooks, self._jobs = agent, proxy, hooks or Hooks(), jobs
        self._is_cancelled = False
        self.slots = threading.Semaphore(jobs)
        """Executors that share these take turns, and together make `jobs` runs at once."""

    def execute(self, spec: RunSpec) -> Execution:
        with self.slots:
            return self._execute(spec)

    def _execute(self, spec: RunSpec) -> Execution:
        if self._is_cancelled:
            raise Cancelled
        with self._hooks.around(spec):
            with self._proxy.open_run(spec) as run:
                result = self.agent.run(run)
            result = self._hooks.verify(spec, self._hooks.read_state(spec, result, run))
        return run.finish(result)

    def cancel(self) -> None:
        self._is_cancelled = True
        self.agent.cancel()
        self._hooks.cancel()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Call `work`, which makes runs, on each item, and return the results in order."""
        return in_threads(work, items, self._jobs, self.cancel)


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: int, cancel: Callable[[], None]
) -> list[Result]:
    """Call `work` on up to `jobs` items at once, and return the results in order.

    The first exception, or Ctrl-C, cancels the other work, and is raised once that has cleaned up.
    Unlike a ThreadPoolExecutor's, these threads never keep a worker from exiting.
    """
    pending, results = deque(enumerate(items)), dict[int, Result]()
    errors: list[BaseException] = []

    def take_items(done: threading.Event) -> None:
        try:
            while not errors and (entry := _pop(pending)):
                results[entry[0]] = work(entry[1])
        except BaseException as error:  # noqa: BLE001 - it is raised again below
            errors.append(error)
            cancel()
        finally:
            done.set()

    threads = [threading.Event() for _ in items[:jobs]]
    for done in threads:
        threading.Thread(target=take_items, args=(done,), daemon=True).start()
    for done in threads:
        try:
            done.wait()
        except KeyboardInterrupt as interrupt:
            errors.insert(0, interrupt)
            cancel()
            done.wait()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def _pop(queue: deque[Item]) -> Item | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


def _why_never_reached(record: RunRecord) -> str | None:
    """Say why no call got through to a target at a fixed address, if there is such a target.

    The agent got a 502 for it, which hides a cause such as a bad certificate.
    """
    ended = [(e.start, e.outcome) for e in record.events if e.outcome]
    reached = {start.target for start, end in ended if end.upstream is not Upstream.UNREACHABLE}
    for start, end in ended:
        if start.via is Via.HTTPS_PROXY and start.target not in reached:
            return f"the target '{start.target}' was never reached. {end.proxy_error}"
    return None


def why_base_run_failed(
    ended: AgentResult, record: RunRecord, result: RunResult, unjudged: str | None
) -> str | None:
    """Say what went wrong in a run with no fault. `unjudged` is why it could not be judged."""
    if record.cap_reached:
        return f"it was cut short. {record.cap_reached}"
    if any(finding.code == "unrecorded_call" for finding in result.findings):
        return unjudged  # A mock with no reply explains whatever the agent did next.
    if unreached := _why_never_reached(record):
        return unreached
    for number, turn in enumerate(record.report.turns[:-1], start=1):
        if turn.outcome not in (None, RunOutcome.SUCCESS):
            return f"the agent reported the outcome '{turn.outcome}' in turn {number}."
    if (outcome := record.report.outcome) not in (None, RunOutcome.SUCCESS):
        when = f" in turn {len(record.report.turns)}" if record.report.turns else ""
        reported = f"reported the outcome '{outcome}'{when}"
        return f"the agent {ended.ending or reported}."
    return unjudged


def check_base_run(
    ended: AgentResult, record: RunRecord, result: RunResult, unjudged: str | None, agent: Agent
) -> None:
    """Raise ExperimentAborted if the base run failed, made no call, or missed an expectation."""
    missed = [one.describe() for one in result.expectations if not one.held]
    problem = why_base_run_failed(ended, record, result, unjudged)
    if not problem and not record.events:
        problem = f"no tool call reached the proxy. {agent.no_calls_advice}"
    if not problem and missed:
        problem = f"it missed an expectation: {listed(missed)}."
    if problem:
        output = ended.output or record.report.answer or ""
        raise ExperimentAborted(f"The base run failed: {problem}", output)

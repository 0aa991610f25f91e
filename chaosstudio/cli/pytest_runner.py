"""`chaosstudio pytest-runner`: the experiments of the pytest plugin, one after another."""

import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from queue import SimpleQueue
from uuid import UUID

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.experiments import as_command_errors, mask_root, open_store
from chaosstudio.cli.output.findings import Fixes, problem_lines
from chaosstudio.cli.signals import killing_children_on_exit
from chaosstudio.config import config
from chaosstudio.data.base_models import parse
from chaosstudio.data.jsondata import Json, json_bytes, json_or_absent
from chaosstudio.data.wording import printable
from chaosstudio.data.yaml_text import ConfigError
from chaosstudio.engine.agents.pytest_test.agent import PytestAgent
from chaosstudio.engine.agents.pytest_test.functions import FunctionBridge
from chaosstudio.engine.agents.pytest_test.messages import PROTOCOL, MarkedTest
from chaosstudio.engine.agents.pytest_test.setup import FUNCTIONS, MarkedTestSetup
from chaosstudio.engine.executor import Cancelled, ExperimentAborted
from chaosstudio.engine.experiments.loop import ExperimentLoop
from chaosstudio.engine.experiments.result import Experiment, ExperimentStatus, ProfileResult
from chaosstudio.engine.experiments.trials import worst_of
from chaosstudio.engine.local.environment import discover_tools, local_executor
from chaosstudio.engine.store import ResultStore

CLEAN_UP_S = 20
"""How long the runner may take to clean up once pytest has gone."""


def serve_plugin() -> None:
    with killing_children_on_exit(), suppress(KeyboardInterrupt):
        _Runner().serve()


class _Runner:
    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb", buffering=0)
        os.dup2(2, 1)  # Whatever else is printed must not be taken for a message.
        self._inbox: SimpleQueue[Json] = SimpleQueue()
        self._bridge, self._input_ended = FunctionBridge(), threading.Event()

    @cached_property
    def _store(self) -> ResultStore:
        return open_store()

    def serve(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._stop_with_pytest, args=(os.getppid(),), daemon=True).start()
        self._send({"type": "hello", "protocol": PROTOCOL})
        with self._bridge.running():
            while True:
                message = self._inbox.get()
                if message.pop("type", None) == "experiment":
                    self._send(self._answer(parse(MarkedTest, message)))

    def _send(self, message: Json) -> None:
        with suppress(BrokenPipeError):  # `_stop_with_pytest` sees to the rest.
            line = memoryview(json_bytes(message) + b"\n")
            while line:
                line = line[self._output.write(line) :]

    def _read(self) -> None:
        try:
            # Not sys.stdin, whose lock this thread would hold while Python shuts down.
            for line in os.fdopen(os.dup(sys.stdin.fileno()), "rb"):
                message = json_or_absent(line)
                self._inbox.put(message if isinstance(message, dict) else {"type": "cancel"})
        finally:
            self._input_ended.set()

    def _stop_with_pytest(self, parent: int) -> None:
        """Interrupt the runner once pytest has gone, even if a fork of it holds the pipe open."""
        while not self._input_ended.wait(1) and os.getppid() == parent:
            pass
        main = threading.main_thread().ident
        assert main is not None
        for _ in range(2):  # The first lets `after_each` run, and the second exits at once.
            signal.pthread_kill(main, signal.SIGTERM)
            time.sleep(CLEAN_UP_S)

    def _answer(self, test: MarkedTest) -> Json:
        try:
            with as_command_errors(None):
                try:
                    return self._run(test)
                except ConfigError as error:
                    raise CommandFailed(_mistakes(error, test)) from None
        except CommandFailed as failure:
            return {"type": "error", "message": printable(str(failure))}
        except Cancelled:
            return {"type": "cancelled"}

    def _run(self, test: MarkedTest) -> Json:
        setup = MarkedTestSetup(test, self._bridge.url, config().limits, mask_root())
        setup.check_programs()
        catalog = discover_tools(setup)
        # Which functions the test wraps is known only once it has run.
        catalog = catalog.only(name for name in catalog.targets if name != FUNCTIONS)
        setup.check_profiles(catalog, before_base_run=True)
        store, plan = self._store, setup.plan(catalog)
        agent = PytestAgent(setup, self._bridge, self._send, self._inbox)
        with local_executor(setup, catalog, store=store, agent=agent) as executor:
            loop = ExperimentLoop(store.start_experiment(plan), plan, executor, store, setup.limits)
            result = loop.run(setup.entries, test.only, setup.check_profiles)
        worst = (profile := _worst_profile(result)) and profile.worst
        return {
            "type": "result",
            "worst_run": str(worst.id) if worst else "",
            "passed": result.status is ExperimentStatus.PASSED,
            "label": result.label,
            "score": result.figures.score,
            "url": result.url,
            "message": printable("\n".join(_lines(result, loop.aborted, agent.errors, test.only))),
        }


def _mistakes(error: ConfigError, test: MarkedTest) -> str:
    places = {0: "@pytest.mark.chaos", None: test.file}
    return "\n".join(
        f"{places.get(line, f'{test.file}, line {line}')}: {text}" for line, text in error.problems
    )


def _worst_profile(result: Experiment) -> ProfileResult | None:
    """Return the profile that failed worst, or else the first that needs attention."""
    troubled = [profile for profile in result.profiles if profile.needs_attention]
    failed = [profile for profile in troubled if profile.failures]
    run = worst_of(run for profile in failed for run in profile.runs)
    return next((one for one in failed if run in one.runs), next(iter(troubled), None))


def _lines(
    result: Experiment,
    aborted: ExperimentAborted | None,
    errors: dict[UUID, str],
    only: Sequence[str],
) -> list[str]:
    """Give the worst profile's verdict, evidence and fix, and then a line on each other."""
    if worst := _worst_profile(result):
        error = errors.get(worst.worst.id) if worst.worst else None
        told = [*worst.sentences, *([f"The test ended with {error}"] if error else [])]
        told += problem_lines(worst, Fixes())
        lines = [f"{worst.label}: {worst.name}", *(f"  {line}" for line in told)]
    else:
        lines = [f"{result.label}. {result.status_reason or 'The gate holds.'}"]
    if aborted:
        lines = [f"{result.label}. {aborted}", *(["", *lines] if worst and worst.failures else [])]
        lines += ["", aborted.output.rstrip()] if aborted.output else []
    elif only and not result.profiles:
        lines.append("--chaos-only names none of this test's profiles.")
    lines.append("")
    for one in sorted(result.profiles, key=lambda profile: not profile.needs_attention):
        if one is not worst:
            why = one.root_cause or next(iter(one.reasons), "")
            lines.append(f"{one.label}: {one.name}. {why}".rstrip())
    return [*lines, *(f"Note: {note}" for note in result.notes), f"Experiment: {result.url}"]

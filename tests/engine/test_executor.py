"""The order of a run's steps, and how runs stop each other."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from chaosstudio.domain.report import Report
from chaosstudio.engine.executor import (
    AgentResult,
    Cancelled,
    Executor,
    ExperimentAborted,
    Hooks,
    RunSpec,
)


class Parts(Hooks):
    """A proxy, an agent and hooks that note each step. The seed says what the agent does."""

    def __init__(self):
        self.steps, self.cancelled, self.hanging = [], threading.Event(), threading.Event()

    @contextmanager
    def around(self, spec):
        self.steps.append("before")
        try:
            yield
        finally:
            self.steps.append("after")

    @contextmanager
    def open_run(self, spec):
        yield SimpleNamespace(seed=spec.seed, finish=lambda result: result.report.answer)
        self.steps.append("sealed")

    def run(self, run):
        self.steps.append("agent")
        if run.seed == HANGS:
            self.hanging.set()
            assert self.cancelled.wait(30)
            raise Cancelled
        if run.seed == ABORTS:
            assert self.hanging.wait(30)
            raise ExperimentAborted("The first cause.")
        return AgentResult(Report(answer=str(run.seed)))

    def verify(self, spec, result):
        self.steps.append("verify")
        return result

    def cancel(self):
        self.cancelled.set()


HANGS, ABORTS = -1, -2


def run_all(parts, seeds, jobs=1):
    executor = Executor(parts, parts, parts, jobs)
    return executor.map(executor.execute, [RunSpec(seed) for seed in seeds])


def test_the_state_is_verified_after_the_last_call_and_before_it_is_cleaned_up():
    run_all(parts := Parts(), [1])

    assert parts.steps == ["before", "agent", "sealed", "verify", "after"]


def test_results_come_in_the_order_of_their_runs():
    assert run_all(Parts(), range(50), jobs=4) == [str(seed) for seed in range(50)]


def test_the_first_error_cancels_the_other_runs_and_is_raised_once_they_have_cleaned_up():
    with pytest.raises(ExperimentAborted, match="The first cause"):
        run_all(parts := Parts(), [HANGS, ABORTS, 1, 2], jobs=2)

    assert (parts.steps.count("agent"), parts.steps.count("after")) == (2, 2)

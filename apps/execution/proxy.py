"""The studio's own proxy, as the engine's executor uses it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from apps.execution.store import inside
from apps.exploration.models import Exploration
from apps.runs.models import BULKY, Run, Status
from apps.runs.outages import record_outage
from apps.runs.records import is_whole, load_record
from apps.runs.services import end_run, redactor_of, start_probe
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.credentials.redaction import Redactor
from chaosstudio.domain.report import Report
from chaosstudio.domain.spending import Meter, cap_on_calls
from chaosstudio.engine.executor import (
    AgentResult,
    Execution,
    ExperimentAborted,
    RunEndpoints,
    RunSpec,
)
from chaosstudio.engine.store import StoreError
from chaosstudio.judge.found_traces import with_found_trace
from chaosstudio.judge.metrics import live_cost_of
from chaosstudio.judge.record import RunRecord


@contextmanager
def _inside(workspace: Workspace) -> Iterator[None]:
    try:
        with inside(workspace):
            yield
    except StoreError as error:
        raise ExperimentAborted(str(error)) from None


class ExperimentProxy:
    """Serves an experiment's runs. The store starts each one, and later seals and redacts it."""

    def __init__(self, workspace: Workspace, secrets: Sequence[str]) -> None:
        self._workspace, self._secrets = workspace, secrets

    @contextmanager
    def open_run(self, spec: RunSpec) -> Iterator["StoredRun"]:
        with _inside(self._workspace):
            run = StoredRun(Run.find(spec.id, *BULKY), self._secrets)
        yield run


class StoredRun:
    def __init__(self, row: Run, secrets: Sequence[str]) -> None:
        self._row, self._workspace, self._secrets = row, row.workspace, secrets
        otlp_url = row.otlp_endpoint() or ""
        self.endpoints = RunEndpoints(str(row.pk), row.endpoints(), otlp_url, case=row.case)

    def call_count(self) -> int:
        with _inside(self._workspace):  # The database learns of a call a little later.
            return config().journal.call_count(str(self._row.pk))

    def redactor(self, report: Report | None = None) -> Redactor:
        with _inside(self._workspace):
            return redactor_of(self._row, report or Report(), self._secrets)

    def finish(self, result: AgentResult) -> Execution:
        ending = result.ending and self.redactor(result.report).text(result.ending)
        return Execution(replace(result, ending=ending), self._load_record)

    def _load_record(self) -> RunRecord:
        with _inside(self._workspace):
            return load_record(Run.find(self._row.pk))


class SearchProxy:
    """Serves a search's runs. Each is stored only while it lasts, so that no figure counts it."""

    def __init__(self, exploration: Exploration, secrets: Sequence[str], meter: Meter) -> None:
        self._exploration, self._secrets, self._meter = exploration, secrets, meter
        self._workspace, self._agent = exploration.workspace, exploration.agent_address

    @contextmanager
    def open_run(self, spec: RunSpec) -> Iterator["TemporaryRun"]:
        with _inside(self._workspace):
            now = Exploration.find(self._exploration.pk, "plan", "findings")
            if now.agent_address != self._agent:
                raise ExperimentAborted("The monitor was archived, or its agent was changed.")
            if now.scenario.spec != self._exploration.plan.scenario:
                raise ExperimentAborted(
                    "The scenario has changed since this search began. Start a new one."
                )
            left = self._meter.calls_left
            row = start_probe(scenario=now.scenario, spec=spec, max_model_calls=left)
            run = TemporaryRun(row, self._secrets, self._meter)
        try:
            yield run
        except BaseException:
            run.delete()
            raise


class TemporaryRun(StoredRun):
    def __init__(self, row: Run, secrets: Sequence[str], meter: Meter) -> None:
        super().__init__(row, secrets)
        self._meter = meter

    def finish(self, result: AgentResult) -> Execution:
        try:
            redactor = self.redactor(result.report)
            result = result.redacted(redactor)
            with _inside(self._workspace):
                end_run(self._row.pk, Status.CANCELLED)
                _await_whole_record(self._row)
            scenario = self._row.scenario_spec.redacted(redactor)
            stored = replace(self._load_record(), scenario=scenario, report=result.report)
            record = with_found_trace(stored, redactor)
            self._meter.add(record.model_calls, live_cost_of(record))
            if record.cap_reached:
                self._meter.why_stopped = cap_on_calls(self._meter.max_calls or 0)
            return Execution(result, lambda: record)
        finally:
            self.delete()

    def delete(self) -> None:
        with _inside(self._workspace):
            end_run(self._row.pk, Status.CANCELLED)
            Run.objects.filter(pk=self._row.pk).only("pk").delete()


def _await_whole_record(run: Run) -> None:
    deadline = time.monotonic() + config().limits.max_linger_seconds * 1.5
    while not is_whole(run := Run.find(run.pk, *BULKY)):
        if run.record_lost or time.monotonic() > deadline:
            raise ExperimentAborted("The record of a run is incomplete. Resume the search.")
        time.sleep(0.02)
    while not record_outage(run=run):
        if time.monotonic() > deadline:
            raise ExperimentAborted("A proxy or the journal did not answer. Resume the search.")
        time.sleep(0.02)

"""A search's runs on this machine. They are judged here, and only what they showed is stored."""

import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from chaosstudio.domain.recording import Recording
from chaosstudio.domain.report import Report
from chaosstudio.engine.agents.processes import Cancelled
from chaosstudio.engine.executor import FOR_NO_CALLS, Player
from chaosstudio.engine.experiments.plan import ExperimentPlan
from chaosstudio.engine.local.environment import LocalEnvironment
from chaosstudio.engine.local.proxy import Berth, LocalProxy
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.probes import Probe
from chaosstudio.faults.profile import Injection
from chaosstudio.judge.record import RunRecord
from chaosstudio.protocols import data_reader
from chaosstudio.protocols.models.overheard import usage_by_model
from chaosstudio.proxy.found_traces import with_found_trace


class LocalLab:
    for_no_calls = FOR_NO_CALLS

    def __init__(self, stage: LocalEnvironment, plan: ExplorationPlan, jobs: int) -> None:
        self._stage, self._plan, self._pool = stage, plan, ThreadPoolExecutor(jobs)
        self._bench = LocalProxy(None, stage.servers, stage.setup.limits)
        self._player = Player(stage, self._bench, plan.catalog)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._bench.running(), self._pool:
            try:
                yield
            finally:
                self._pool.shutdown(wait=False, cancel_futures=True)
                self._stage.processes.cancel()

    def play(self, probes: Sequence[Probe], recordings: dict[str, Recording]) -> list[RunRecord]:
        """A run that confirms a failure is made alone, in case overlapping runs caused it."""
        try:
            together = [probe for probe in probes if not probe.repeat]
            played = iter(list(self._pool.map(lambda one: self._play(one, recordings), together)))
            return [
                self._pool.submit(self._play, probe, recordings).result()
                if probe.repeat
                else next(played)
                for probe in probes
            ]
        except Cancelled as cancelled:  # By another run's halt.
            raise self._player.halt or cancelled from None

    def _play(self, probe: Probe, recordings: dict[str, Recording]) -> RunRecord:
        played = self._player.play(uuid.uuid4(), self._plan.run_seed, probe.profile, recordings)
        return record_of(
            self._plan, probe.injections, self._plan.run_seed, played.berth, played.report
        )


def record_of(
    plan: ExperimentPlan | ExplorationPlan,
    injections: Sequence[Injection],
    seed: int,
    berth: Berth,
    report: Report,
) -> RunRecord:
    """The record of a run whose berth has kept its uploads."""
    notes = berth.notes
    record = RunRecord(
        scenario=plan.scenario,
        catalog=plan.catalog.with_unknown(tool for note in notes for tool in note.tools),
        events=berth.events,
        report=report,
        read_data=data_reader(plan.scenario),
        read_usage=usage_by_model,
        injections=injections,
        seed=seed,
        notes=notes,
    )
    return with_found_trace(record, berth.redactor)

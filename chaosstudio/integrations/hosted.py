"""A studio on another machine, through its REST API."""

import time
from collections.abc import Iterator
from uuid import UUID

from chaosstudio.domain.report import Report
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey
from chaosstudio.engine.experiments.result import Experiment, TrialResult
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.report import Exploration
from chaosstudio.engine.store import ResultStore
from chaosstudio.integrations.rest import RestClient
from chaosstudio.journal.uploads import Upload
from chaosstudio.judge.agreement import Calibration, Sample
from chaosstudio.judge.chained import ModelAnswers


class HostedStudio(ResultStore):
    """Every request that it makes is safe to repeat."""

    def __init__(self, url: str, api_key: str) -> None:
        self._api = RestClient(url, api_key)

    def start(self, plan: ExperimentPlan) -> Experiment:
        return self._api.parsed(Experiment, self._api.send("POST", "/experiments", plan))

    def set_lineup(self, experiment: UUID, lineup: PlannedProfiles) -> None:
        self._api.send("PUT", f"/experiments/{experiment}/profiles", lineup)

    def start_run(self, experiment: UUID, slot: TrialKey) -> UUID:
        return self._api.parsed(
            TrialResult, self._api.send("POST", f"/experiments/{experiment}/runs", slot)
        ).id

    def upload(self, run: UUID, upload: Upload) -> None:
        self._api.send("POST", f"/runs/{run}/events", upload)

    def complete(self, run: UUID, report: Report) -> TrialResult:
        self._api.send("POST", f"/runs/{run}/complete", report)
        return self._api.parsed(TrialResult, self._api.judged(run))

    def settle(self, run: UUID, answers: ModelAnswers) -> TrialResult:
        self._api.send("PUT", f"/runs/{run}/model-answers", answers)
        return self._api.parsed(TrialResult, self._api.judged(run))

    def end(self, experiment: UUID, problem: str = "", cancelled: bool = False) -> Experiment:
        path = f"/experiments/{experiment}/{'cancel' if cancelled else 'complete'}"
        return self._api.parsed(Experiment, self._api.send("POST", path, {"problem": problem}))

    def read(self, experiment: UUID) -> Experiment:
        return self._api.parsed(Experiment, self._api.send("GET", f"/experiments/{experiment}"))

    def pdf(self, experiment: UUID) -> bytes:
        path = f"/experiments/{experiment}/export.pdf"
        return self._api.awaited(path, lambda response: response.status_code == 200).content

    def calibrate(self, sample: Sample) -> Iterator[Calibration]:
        """Yields its progress, and last its result."""
        state = self._api.parsed(Calibration, self._api.send("POST", "/judge/calibration", sample))
        while state.status == "running":
            time.sleep(0.5)
            yield (
                state := self._api.parsed(Calibration, self._api.send("GET", "/judge/calibration"))
            )

    def leave_thread(self) -> None:
        pass


class HostedKeeper:
    def __init__(self, url: str, api_key: str) -> None:
        self._api = RestClient(url, api_key)

    def start(self, plan: ExplorationPlan) -> Checkpoint:
        started = self._api.send("POST", "/explorations", plan)
        return self.read(self._api.parsed(Exploration, started).id)

    def read(self, exploration: UUID) -> Checkpoint:
        return self._api.parsed(
            Checkpoint, self._api.send("GET", f"/explorations/{exploration}/log")
        )

    def resume(self, exploration: UUID, resumption: Resumption) -> None:
        self._api.send("POST", f"/explorations/{exploration}/resume", resumption)

    def save(self, exploration: UUID, progress: Progress) -> Exploration:
        saved = self._api.send("POST", f"/explorations/{exploration}/log", progress)
        return self._api.parsed(Exploration, saved)

    def pdf(self, exploration: UUID) -> bytes:
        path = f"/explorations/{exploration}/export.pdf"
        return self._api.awaited(path, lambda response: response.status_code == 200).content

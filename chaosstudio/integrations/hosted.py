"""A studio on another machine, through its REST API."""

import time
from collections.abc import Iterator, Mapping
from uuid import UUID

from chaosstudio.data.base_models import M
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ToolFacts
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.experiments.origin import RunOrigin
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey
from chaosstudio.engine.experiments.result import Experiment
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.search.report import Exploration
from chaosstudio.integrations.rest import Page, RestClient
from chaosstudio.journal.uploads import Upload
from chaosstudio.judge.agreement import Calibration, Sample
from chaosstudio.judge.chained import ModelAnswers


class HostedStore:
    """A ResultStore on the REST API. It repeats a request that fails, where that is safe."""

    def __init__(self, url: str, api_key: str) -> None:
        self._api = RestClient(url, api_key)

    def start_experiment(self, plan: ExperimentPlan) -> Experiment:
        return self._ask(Experiment, "POST", "/experiments", plan)

    def set_profiles(self, experiment: UUID, profiles: PlannedProfiles) -> None:
        self._api.send("PUT", f"/experiments/{experiment}/profiles", profiles)

    def start_run(self, experiment: UUID, key: TrialKey) -> UUID:
        return self._ask(TrialResult, "POST", f"/experiments/{experiment}/runs", key).id

    def upload(self, run: UUID, upload: Upload) -> None:
        self._api.send("POST", f"/runs/{run}/events", upload)

    def complete_run(self, run: UUID, report: Report) -> TrialResult:
        self._api.send("POST", f"/runs/{run}/complete", report)
        return self._api.parsed(TrialResult, self._api.judged(run))

    def add_model_answers(self, run: UUID, answers: ModelAnswers) -> TrialResult:
        self._api.send("PUT", f"/runs/{run}/model-answers", answers)
        return self._api.parsed(TrialResult, self._api.judged(run))

    def end_experiment(
        self, experiment: UUID, problem: str = "", cancelled: bool = False
    ) -> Experiment:
        path = f"/experiments/{experiment}/{'cancel' if cancelled else 'complete'}"
        return self._ask(Experiment, "POST", path, {"problem": problem})

    def read_experiment(self, experiment: UUID) -> Experiment:
        return self._ask(Experiment, "GET", f"/experiments/{experiment}")

    def experiment_pdf(self, experiment: UUID) -> bytes:
        return self._download(f"/experiments/{experiment}/export.pdf")

    def recent_runs(self, limit: int) -> list[UUID]:
        page = self._api.parsed(Page, self._api.send("GET", "/runs", query={"limit": limit}))
        return [UUID(run["id"]) for run in page.results]

    def export_run(self, run: UUID) -> bytes:
        return self._download(f"/runs/{run}/export.json")

    def read_origin(self, run: UUID) -> RunOrigin:
        return self._ask(RunOrigin, "GET", f"/runs/{run}/origin")

    def rescore_run(self, run: UUID, tools: Mapping[str, ToolFacts] | None) -> None:
        declared = {name: facts.model_dump(mode="json") for name, facts in (tools or {}).items()}
        self._api.send("POST", f"/runs/{run}/rescore", {} if tools is None else {"tools": declared})
        self._api.judged(run)

    def override_verdict(
        self, run: UUID, seq: int, classification: Classification | None, reason: str
    ) -> None:
        body = classification and {"classification": classification, "reason": reason}
        path = f"/runs/{run}/events/{seq}/verdict"
        self._api.send("PUT" if body else "DELETE", path, body, repeat=False)
        self._api.judged(run)

    def start_search(self, plan: ExplorationPlan) -> Checkpoint:
        return self.read_search(self._ask(Exploration, "POST", "/explorations", plan).id)

    def save_search(self, search: UUID, progress: Progress) -> Exploration:
        return self._ask(Exploration, "POST", f"/explorations/{search}/log", progress)

    def read_search(self, search: UUID) -> Checkpoint:
        return self._ask(Checkpoint, "GET", f"/explorations/{search}/log")

    def resume_search(self, search: UUID, resumption: Resumption) -> None:
        self._api.send("POST", f"/explorations/{search}/resume", resumption)

    def search_pdf(self, search: UUID) -> bytes:
        return self._download(f"/explorations/{search}/export.pdf")

    def calibrate(self, sample: Sample) -> Iterator[Calibration]:
        """Measure the studio's judge. Yields the progress, and last the result."""
        state = self._ask(Calibration, "POST", "/judge/calibration", sample)
        while state.status == "running":
            time.sleep(0.5)
            yield (state := self._ask(Calibration, "GET", "/judge/calibration"))

    def _ask(self, model: type[M], method: str, path: str, body: Json = None) -> M:
        return self._api.parsed(model, self._api.send(method, path, body))

    def _download(self, path: str) -> bytes:
        return self._api.awaited(path, lambda response: response.status_code == 200).content

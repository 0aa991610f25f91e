"""The interface through which experiments and searches save their results."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Protocol
from uuid import UUID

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
from chaosstudio.journal.uploads import Upload
from chaosstudio.judge.chained import ModelAnswers

HEARTBEAT_S = 15


class StoreError(Exception):
    """The store cannot be reached, or has refused. The message says which."""


class NotInStore(StoreError):
    """The store has nothing with that id."""


class ResultStore(Protocol):
    """A studio: embedded (`apps.execution.store`) or hosted (`integrations.hosted`).

    Every method is safe from any thread, and raises StoreError.
    """

    def start_experiment(self, plan: ExperimentPlan) -> Experiment: ...

    def set_profiles(self, experiment: UUID, profiles: PlannedProfiles) -> None: ...

    def start_run(self, experiment: UUID, key: TrialKey) -> UUID:
        """Return the id of the run with this key. Asking again is a sign of life."""

    def upload(self, run: UUID, upload: Upload) -> None:
        """Add events that a proxy other than the studio's has recorded."""

    def complete_run(self, run: UUID, report: Report) -> TrialResult:
        """End the run, and wait until it has been judged."""

    def add_model_answers(self, run: UUID, answers: ModelAnswers) -> TrialResult:
        """Add a model's answers about a run's open episodes, and wait until it is judged again."""

    def end_experiment(
        self, experiment: UUID, problem: str = "", cancelled: bool = False
    ) -> Experiment:
        """Apply the gate. `problem` is why the experiment stopped short."""

    def read_experiment(self, experiment: UUID) -> Experiment: ...

    def experiment_pdf(self, experiment: UUID) -> bytes: ...

    def recent_runs(self, limit: int) -> list[UUID]:
        """Return the ids of the latest runs, newest first."""

    def export_run(self, run: UUID) -> bytes:
        """Return an ended run's JSON export."""

    def read_origin(self, run: UUID) -> RunOrigin:
        """Return how a run was made. It is empty for one outside any experiment."""

    def rescore_run(self, run: UUID, tools: Mapping[str, ToolFacts] | None) -> None:
        """Judge a run again, and wait for that. `tools` is what its file declares now."""

    def override_verdict(
        self, run: UUID, seq: int, classification: Classification | None, reason: str
    ) -> None:
        """Give an event's episode a verdict, or withdraw one, and wait for the new score."""

    def start_search(self, plan: ExplorationPlan) -> Checkpoint: ...

    def save_search(self, search: UUID, progress: Progress) -> Exploration: ...

    def read_search(self, search: UUID) -> Checkpoint: ...

    def resume_search(self, search: UUID, resumption: Resumption) -> None: ...

    def search_pdf(self, search: UUID) -> bytes: ...


@contextmanager
def heartbeat(beat: Callable[[], object], every_s: float = HEARTBEAT_S) -> Iterator[None]:
    """Call `beat` now and then while the block lasts, so that the studio knows we are alive."""
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(every_s):
            with suppress(StoreError):  # Whoever ends the run meets it too, and reports it.
                beat()

    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        done.set()

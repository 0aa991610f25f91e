"""What the runner needs of a studio, embedded or hosted."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from chaosstudio.domain.report import Report
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey
from chaosstudio.engine.experiments.result import Experiment, TrialResult
from chaosstudio.journal.uploads import Upload
from chaosstudio.judge.chained import ModelAnswers

HEARTBEAT_S = 15


class StoreError(Exception):
    """The studio cannot be reached, or has refused. The message says which."""


class NotInStore(StoreError):
    """The studio has nothing with that id."""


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


class ResultStore(ABC):
    """Safe from any thread."""

    @abstractmethod
    def start(self, plan: ExperimentPlan) -> Experiment: ...

    @abstractmethod
    def set_lineup(self, experiment: UUID, lineup: PlannedProfiles) -> None: ...

    @abstractmethod
    def start_run(self, experiment: UUID, slot: TrialKey) -> UUID:
        """The run for this slot. Asking again gives the same one, and is a sign of life."""

    def keep_alive(self, experiment: UUID, slot: TrialKey) -> None:
        """Tell the studio that the slot's run still has its runner."""
        try:
            self.start_run(experiment, slot)
        finally:
            self.leave_thread()

    @abstractmethod
    def upload(self, run: UUID, upload: Upload) -> None: ...

    @abstractmethod
    def complete(self, run: UUID, report: Report) -> TrialResult:
        """End the run, and wait until it has been judged."""

    @abstractmethod
    def settle(self, run: UUID, answers: ModelAnswers) -> TrialResult:
        """Give a model's answers about a run's open episodes, and wait until it is judged again."""

    @abstractmethod
    def end(self, experiment: UUID, problem: str = "", cancelled: bool = False) -> Experiment: ...

    @abstractmethod
    def read(self, experiment: UUID) -> Experiment: ...

    @abstractmethod
    def pdf(self, experiment: UUID) -> bytes: ...

    @abstractmethod
    def leave_thread(self) -> None:
        """Give back what the calling thread holds."""

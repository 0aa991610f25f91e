"""The studio as the runner sees it when both are in one process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from django.db import DatabaseError, connection
from django_scopes import scope

from apps.base.errors import NotFound, Refused
from apps.base.waking import working_alone
from apps.experiments import services
from apps.experiments.models import Experiment
from apps.experiments.results import cell_of, show_experiment
from apps.judging.judges import judge_keys
from apps.judging.services import SCORING_JOB, take_model_answers
from apps.runs.ingest import take_upload
from apps.runs.models import BULKY, Run, Status
from apps.runs.services import complete_run
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.data.validation import Invalid
from chaosstudio.domain.report import Report
from chaosstudio.engine.experiments import result
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey
from chaosstudio.engine.store import NotInStore, ResultStore, StoreError
from chaosstudio.journal.uploads import Upload
from chaosstudio.judge.chained import ModelAnswers
from chaosstudio.net.secrets import WrongKey


@contextmanager
def inside(workspace: Workspace) -> Iterator[None]:
    try:
        with scope(workspace=workspace), working_alone():
            yield
    except NotFound as error:
        raise NotInStore(str(error)) from None
    except (Refused, Invalid, WrongKey) as error:
        raise StoreError(str(error)) from None
    except DatabaseError as error:
        remedy = f" Free some space in {config().home}, and in TMPDIR." * ("is full" in str(error))
        raise StoreError(f"Results cannot be stored: {error}.{remedy}") from None


def _judged(run: UUID) -> result.TrialResult:
    SCORING_JOB.attempt(Run.find(run, *BULKY), within_share=False)
    # A worker's sweep may have claimed it first.
    while (row := Run.find(run, *BULKY)).status == Status.SCORING:
        time.sleep(0.05)
        SCORING_JOB.attempt(row, within_share=False)
    return cell_of(row)


class EmbeddedStudio(ResultStore):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def start(self, plan: ExperimentPlan) -> result.Experiment:
        with inside(self._workspace):
            return show_experiment(services.start_experiment(workspace=self._workspace, plan=plan))

    def set_lineup(self, experiment: UUID, lineup: PlannedProfiles) -> None:
        with inside(self._workspace):
            services.set_lineup(experiment=Experiment.find(experiment), lineup=lineup)

    def start_run(self, experiment: UUID, slot: TrialKey) -> UUID:
        with inside(self._workspace):
            return services.start_trial(experiment=Experiment(pk=experiment), slot=slot).pk

    def upload(self, run: UUID, upload: Upload) -> None:
        with inside(self._workspace):
            take_upload(run=Run.find(run, *BULKY), upload=upload)

    def complete(self, run: UUID, report: Report) -> result.TrialResult:
        with inside(self._workspace):
            complete_run(run=Run.find(run, *BULKY), report=report, also_secret=judge_keys())
            return _judged(run)

    def settle(self, run: UUID, answers: ModelAnswers) -> result.TrialResult:
        with inside(self._workspace):
            take_model_answers(run=Run.find(run, *BULKY), answers=answers)
            return _judged(run)

    def end(
        self, experiment: UUID, problem: str = "", cancelled: bool = False
    ) -> result.Experiment:
        with inside(self._workspace):
            row = Experiment.find(experiment)
            services.end_experiment(experiment=row, problem=problem, cancelled=cancelled)
        return self.read(experiment)

    def read(self, experiment: UUID) -> result.Experiment:
        with inside(self._workspace):
            return show_experiment(Experiment.find(experiment))

    def pdf(self, experiment: UUID) -> bytes:
        from apps.experiments.packet import render_packet

        with inside(self._workspace):
            return render_packet(Experiment.find(experiment))

    def leave_thread(self) -> None:
        connection.close()

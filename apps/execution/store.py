"""The engine's result store, on the database of this process."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from uuid import UUID

from django.db import DatabaseError, connection
from django_scopes import scope

from apps.base.errors import NotFound, Refused
from apps.base.queueing import enqueue, without_queue
from apps.experiments import services as experiments
from apps.experiments.models import Experiment, Trial
from apps.experiments.results import origin_of, show_experiment, trial_result_of
from apps.exploration import services as searches
from apps.exploration.models import Exploration
from apps.judging import services as judging
from apps.judging.judges import judge_keys, paid_from
from apps.judging.services import ASKING_JOB, SCORING_JOB, store_model_answers
from apps.registry.listed_runs import is_listed
from apps.runs.ingest import store_upload
from apps.runs.models import BULKY, RecordedBy, Run, Status
from apps.runs.services import complete_run
from apps.scenarios.services import adopt_tool_facts
from apps.workspaces.models import Workspace
from chaosstudio.config import config
from chaosstudio.data.base_models import Invalid
from chaosstudio.data.wording import storable
from chaosstudio.domain.report import Report
from chaosstudio.domain.scenario import ToolFacts
from chaosstudio.domain.spending import Meter
from chaosstudio.domain.verdicts import Classification
from chaosstudio.engine.experiments import result
from chaosstudio.engine.experiments.origin import RunOrigin
from chaosstudio.engine.experiments.plan import ExperimentPlan, PlannedProfiles, TrialKey
from chaosstudio.engine.experiments.trials import TrialResult
from chaosstudio.engine.search import report
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.engine.store import NotInStore, StoreError
from chaosstudio.journal.interface import JournalDown
from chaosstudio.journal.uploads import Upload
from chaosstudio.judge.chained import ModelAnswers
from chaosstudio.net.secrets import WrongKey

JOURNAL_DOWN = "The journal was down."


@contextmanager
def inside(workspace: Workspace) -> Iterator[None]:
    """Use the workspace's data from one of the engine's threads. Raises only StoreError."""
    try:
        with scope(workspace=workspace), without_queue():
            yield
    except NotFound as error:
        raise NotInStore(str(error)) from None
    except (Refused, Invalid, WrongKey) as error:
        raise StoreError(str(error)) from None
    except JournalDown:
        raise StoreError(JOURNAL_DOWN) from None
    except DatabaseError as error:
        remedy = f" Free some space in {config().home}, and in TMPDIR."
        message = f"Results cannot be stored: {error}."
        raise StoreError(message + remedy if "is full" in message else message) from None
    finally:
        if threading.current_thread() is not threading.main_thread():
            connection.close()  # The thread may now end, or wait long for the agent.


class EmbeddedStore:
    """A ResultStore for one workspace. `secrets` are masked in every report.

    `meter` counts the calls of the workspace's LLM judge.
    """

    def __init__(
        self, workspace: Workspace, secrets: Sequence[str] = (), meter: Meter | None = None
    ) -> None:
        self._workspace, self._secrets, self._meter = workspace, secrets, meter

    def start_experiment(self, plan: ExperimentPlan) -> result.Experiment:
        with inside(self._workspace):
            started = experiments.start_experiment(workspace=self._workspace, plan=plan)
            return show_experiment(started)

    def set_profiles(self, experiment: UUID, profiles: PlannedProfiles) -> None:
        with inside(self._workspace):
            experiments.set_profiles(experiment=Experiment.find(experiment), lineup=profiles)

    def start_run(self, experiment: UUID, key: TrialKey) -> UUID:
        with inside(self._workspace):
            return experiments.start_trial(experiment=Experiment.find(experiment), key=key).pk

    def upload(self, run: UUID, upload: Upload) -> None:
        with inside(self._workspace):
            store_upload(run=Run.find(run, *BULKY), upload=upload)

    def complete_run(self, run: UUID, report: Report) -> TrialResult:
        with inside(self._workspace):
            secrets = [*self._secrets, *judge_keys()]
            complete_run(run=Run.find(run, *BULKY), report=report, also_secret=secrets)
            with paid_from(self._meter):
                return _judged(run)

    def add_model_answers(self, run: UUID, answers: ModelAnswers) -> TrialResult:
        with inside(self._workspace):
            store_model_answers(run=Run.find(run, *BULKY), answers=answers)
            return _judged(run)

    def end_experiment(
        self, experiment: UUID, problem: str = "", cancelled: bool = False
    ) -> result.Experiment:
        with inside(self._workspace):
            row, problem = Experiment.find(experiment), storable(problem)
            experiments.end_experiment(experiment=row, problem=problem, cancelled=cancelled)
            return show_experiment(Experiment.find(experiment))

    def read_experiment(self, experiment: UUID) -> result.Experiment:
        with inside(self._workspace):
            return show_experiment(Experiment.find(experiment))

    def experiment_pdf(self, experiment: UUID) -> bytes:
        from apps.experiments.packet import render_packet

        with inside(self._workspace):
            return render_packet(Experiment.find(experiment))

    def recent_runs(self, limit: int) -> list[UUID]:
        with inside(self._workspace):
            return list(Run.objects.order_by("-created_at").values_list("pk", flat=True)[:limit])

    def export_run(self, run: UUID) -> bytes:
        from apps.comparison.exports import render_json, require_ended

        with inside(self._workspace):
            require_ended(row := Run.find(run))
            return b"".join(render_json(row))

    def read_origin(self, run: UUID) -> RunOrigin:
        with inside(self._workspace):
            return origin_of(run)

    def rescore_run(self, run: UUID, tools: Mapping[str, ToolFacts] | None) -> None:
        with self._judging_again(run) as row:
            if tools is not None:
                adopt_tool_facts(scenario=row.scenario, tools=tools)
            judging.rescore_run(run=row, keeps_facts=is_listed(row))

    def override_verdict(
        self, run: UUID, seq: int, classification: Classification | None, reason: str
    ) -> None:
        with self._judging_again(run) as row:
            judging.override_verdict(run=row, seq=seq, classification=classification, reason=reason)

    @contextmanager
    def _judging_again(self, run: UUID) -> Iterator[Run]:
        """After the block, judge the run and apply its gate here, since there may be no worker."""
        with inside(self._workspace):
            yield Run.find(run, *BULKY)
            _judged(run, even_the_studios=True)
            if trial := Trial.objects.filter(run=run).first():
                experiments.apply_gate(experiment=trial.experiment)
        enqueue("experiments.rejudged", run)  # For its monitors and listings.

    def start_search(self, plan: ExplorationPlan) -> Checkpoint:
        with inside(self._workspace):
            started = searches.start_for_a_client(workspace=self._workspace, plan=plan)
            return searches.checkpoint_of(started)

    def save_search(self, search: UUID, progress: Progress) -> report.Exploration:
        with inside(self._workspace):
            row = Exploration(pk=search)
            return searches.save_progress(exploration=row, progress=progress).shown

    def read_search(self, search: UUID) -> Checkpoint:
        with inside(self._workspace):
            return searches.checkpoint_of(Exploration.find(search))

    def resume_search(self, search: UUID, resumption: Resumption) -> None:
        with inside(self._workspace):
            searches.resume_exploration(exploration=Exploration.find(search), resumption=resumption)

    def search_pdf(self, search: UUID) -> bytes:
        from apps.exploration.packet import render_report

        with inside(self._workspace):
            return render_report(Exploration.find(search))


def _judged(run: UUID, *, even_the_studios: bool = False) -> TrialResult:
    """Wait for a run's verdict. A client's run is judged here, since there may be no worker."""
    while (row := Run.find(run, *BULKY)).status == Status.SCORING:
        if even_the_studios or row.recorded_by == RecordedBy.CLIENT:
            job = ASKING_JOB if row.waits_for_model else SCORING_JOB
            job.attempt(row, within_share=False)
        if Run.objects.filter(pk=run, status=Status.SCORING).exists():
            time.sleep(0.05)
    return trial_result_of(row)

"""The keeper of a search whose runner is in the same process."""

from uuid import UUID

from apps.experiments.embedded import inside
from apps.exploration import services
from apps.exploration.models import Exploration
from apps.workspaces.models import Workspace
from chaosstudio.engine.search import report
from chaosstudio.engine.search.checkpoint import Checkpoint, Progress, Resumption
from chaosstudio.engine.search.plan import ExplorationPlan


class EmbeddedKeeper:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def start(self, plan: ExplorationPlan) -> Checkpoint:
        with inside(self._workspace):
            started = services.start_for_a_client(workspace=self._workspace, plan=plan)
            return services.logbook_of(started)

    def read(self, exploration: UUID) -> Checkpoint:
        with inside(self._workspace):
            return services.logbook_of(Exploration.find(exploration))

    def resume(self, exploration: UUID, resumption: Resumption) -> None:
        with inside(self._workspace):
            row = Exploration.find(exploration)
            services.resume_exploration(exploration=row, resumption=resumption)

    def save(self, exploration: UUID, progress: Progress) -> report.Exploration:
        with inside(self._workspace):
            row = Exploration(pk=exploration)
            return services.save_progress(exploration=row, progress=progress).shown

    def pdf(self, exploration: UUID) -> bytes:
        from apps.exploration.packet import render_report

        with inside(self._workspace):
            return render_report(Exploration.find(exploration))

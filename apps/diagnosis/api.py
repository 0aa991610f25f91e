from uuid import UUID

from pydantic import Field

from apps.diagnosis import models, postmortems, previews
from apps.diagnosis.postmortems import Analysis, analysis_of
from apps.diagnosis.schemas import Backtest
from apps.runs.models import BULKY, Run, SlimRun
from apps.scenarios.models import Scenario
from apps.verifiers.models import VerifierSpec
from apps.workspaces.access import route
from chaosstudio.data.base_models import Spec


class PreviewInput(VerifierSpec):
    scenario: UUID


class DraftInput(Spec):
    run: UUID
    event: int | None = Field(None, ge=1, le=2**31 - 1)
    """Any event of the episode. By default, the run's worst."""


class Preview(Backtest):
    id: UUID
    scenario: UUID


def _shown(row: models.Preview) -> Preview:
    return Preview(**vars(row.state), id=row.pk, scenario=row.scenario_id)


@route("GET runs/<uuid:pk>/root-cause")
def read_root_cause(run: SlimRun) -> Analysis:
    return analysis_of(run)


@route("POST runs/<uuid:pk>/postmortem", 202)
def retry_postmortem(run: SlimRun) -> Analysis:
    """Ask the model again for one that failed."""
    postmortems.retry_postmortem(run=run)
    return analysis_of(run)


@route("POST runs/<uuid:pk>/postmortem/stop")
def stop_postmortem(run: SlimRun) -> Analysis:
    """Stop waiting for the model to write it."""
    postmortems.stop_postmortem(run=run)
    return analysis_of(run)


@route("POST verifiers/drafts", 201)
def draft_verifier(body: DraftInput) -> Preview:
    """A rule that catches a verdict below 100 points, with its preview. Nothing is saved."""
    started = previews.start_draft(run=Run.find(body.run, *BULKY), seq=body.event)
    return _shown(previews.wait_for_preview(started.pk))


@route("POST verifiers/previews", 201)
def preview_verifier(body: PreviewInput) -> Preview:
    """Which past runs a rule would catch. Read it by its id while it is `running`."""
    started = previews.start_preview(scenario=Scenario.find(body.scenario), rule=body.rule)
    return _shown(previews.wait_for_preview(started.pk))


@route("GET verifiers/previews/<uuid:pk>")
def read_preview(preview: models.Preview) -> Preview:
    return _shown(preview)


@route("POST verifiers/previews/<uuid:pk>/stop")
def stop_preview(preview: models.Preview) -> Preview:
    previews.stop_preview(preview=preview)
    return _shown(models.Preview.find(preview.pk))

"""Judges and judgements as the API shows them."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from apps.judging import models
from apps.runs.models import LaterFacts
from chaosstudio.config import config
from chaosstudio.data.base_models import Name, Reason, Record, Spec
from chaosstudio.domain.scenario import ToolFacts
from chaosstudio.domain.verdicts import Classification, JudgedEpisode
from chaosstudio.engine.assessment import Summary


class Judge(Record):
    source: Literal["workspace", "installation", "builtin"]
    provider: str | None = None
    model: str | None = None
    url: str | None = None
    """Shown only for the workspace's own judge."""
    has_api_key: bool = False

    @property
    def name(self) -> str:
        return f"llm:{self.model}" if self.model else "builtin"


def show_judge() -> Judge:
    if own := models.WorkspaceJudge.objects.first():
        fields = own.spec.model_dump(include={"provider", "model", "url"})
        return Judge(source="workspace", has_api_key=own.locked_api_key is not None, **fields)
    if shared := config().judge:
        return Judge(source="installation", provider=shared.provider, model=shared.model)
    return Judge(source="builtin")


class RescoreInput(Spec):
    tools: dict[Name, ToolFacts] | None = None
    """What the run's experiment file declares now. The scenario takes it first."""


class OverrideInput(Spec):
    classification: Classification
    reason: Reason


class Judgement(Summary):
    id: UUID
    revision: int
    created_at: datetime
    episodes: tuple[JudgedEpisode, ...]
    declarations: tuple[str, ...]
    """What it was the first to take from the scenario, beyond what the run started with."""


def show_judgement(row: models.Judgement, later: LaterFacts | None) -> Judgement:
    return Judgement(
        **vars(row.assessment.summary),
        id=row.pk,
        revision=row.revision,
        created_at=row.created_at,
        episodes=row.assessment.episodes,
        declarations=later.changes.get(row.revision, ()) if later else (),
    )

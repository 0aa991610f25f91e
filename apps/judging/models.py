from typing import ClassVar

from django.db import models
from django_scopes import ScopedManager

from apps.base.fields import PackedField
from apps.runs.models import Run
from apps.workspaces.models import Owned
from chaosstudio.core.assessment import Assessment
from chaosstudio.core.verdicts import Verdict
from chaosstudio.net.llm.providers import JudgeSpec


class WorkspaceJudge(Owned):
    spec = PackedField(JudgeSpec)
    """Without its key."""
    locked_api_key = models.BinaryField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace"], name="one_judge")]

    def __str__(self) -> str:
        return self.spec.model


class Judgement(Owned):
    """One judging of a run. Earlier ones stay as its history."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    revision = models.PositiveIntegerField()
    assessment = PackedField(Assessment)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "revision"], name="one_per_revision")]

    def __str__(self) -> str:
        return f"{self.run_id} r{self.revision}"


class EventVerdict(models.Model):
    """The latest verdict on an event's episode, kept by event so that a page reads only its own."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    seq = models.IntegerField()
    episode = models.IntegerField()
    verdict = PackedField(Verdict, null=True)

    objects: ClassVar[models.Manager["EventVerdict"]] = ScopedManager(workspace="run__workspace")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "seq"], name="one_verdict_per_event")]

    def __str__(self) -> str:
        return f"{self.run_id} #{self.seq}"

from typing import ClassVar

from django.db import models
from django_scopes import ScopedManager

from apps.base.fields import PackedField
from apps.runs.models import Run
from apps.workspaces.models import Leased, Owned, Workspace
from chaosstudio.data.base_models import Record
from chaosstudio.diagnosis.root_cause import RootCause
from chaosstudio.domain.verdicts import Declaration, Verdict
from chaosstudio.engine.assessment import Assessment, Summary
from chaosstudio.judge.agreement import Calibration, Sample
from chaosstudio.judge.chained import ModelAnswers
from chaosstudio.net.llm_judge import JudgeSpec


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
    """Without its root cause, which is read far more often."""
    root_cause = PackedField(RootCause, null=True)
    summary = PackedField(Summary, null=True)
    """That of the assessment, for the history. Null in rows from before it was kept apart."""
    judge = models.TextField(blank=True)
    score = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "revision"], name="one_per_revision")]


class Override(Owned):
    """A person's verdict on an episode. The latest applies, and rows are never changed."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+")
    episode = models.IntegerField()
    revision = models.PositiveIntegerField()
    """The first judgement that applied it."""
    classification = models.CharField(max_length=30, blank=True)
    """Blank when an earlier one is withdrawn."""
    reason = models.TextField(blank=True)
    by = models.TextField()


class RunAnswers(Owned):
    """The answers of the client's model about a run, which are checked whenever it is judged."""

    run = models.OneToOneField(Run, on_delete=models.CASCADE, related_name="+")
    answers = PackedField(ModelAnswers)


class CalibrationJob(Leased):
    """A measurement of the judge. Only a workspace's latest is kept."""

    sample = PackedField(Sample)
    state = PackedField(Calibration)
    is_running = models.BooleanField(default=True)

    class Meta:
        verbose_name = "calibration"


class CachedAnswer(Owned):
    key = models.CharField(max_length=64)
    answer = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "key"], name="one_answer")]


class Reaction(models.Model):
    """How many of a run's episodes had one tool, fault type and class. Rows are kept narrow."""

    workspace = models.ForeignKey(
        Workspace, on_delete=models.CASCADE, related_name="+", db_index=False
    )
    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+")
    scenario = models.UUIDField()
    started_at = models.DateTimeField()
    date = models.DateField()
    episodes = models.IntegerField()
    leading = models.IntegerField()
    """The episodes whose first fault type this is, so that a sum counts each episode once."""
    system_name = models.TextField(blank=True)
    tool = models.TextField()
    fault_type = models.CharField(max_length=30)
    classification = models.CharField(max_length=30)

    objects: ClassVar[models.Manager["Reaction"]] = ScopedManager(workspace="workspace")

    class Meta:
        indexes = [models.Index(fields=["workspace", "-started_at"])]

    def __str__(self) -> str:
        return f"{self.run_id} {self.tool}"


class Offered(Record):
    """The declarations that would settle an episode."""

    declarations: tuple[Declaration, ...]


class EventVerdict(models.Model):
    """The latest verdict on an event's episode, kept by event so that a page reads only its own."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    seq = models.IntegerField()
    episode = models.IntegerField()
    verdict = PackedField(Verdict, null=True)
    trace_step = models.IntegerField(null=True)
    offered = PackedField(Offered, null=True)

    objects: ClassVar[models.Manager["EventVerdict"]] = ScopedManager(workspace="run__workspace")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "seq"], name="one_verdict_per_event")]

    def __str__(self) -> str:
        return f"{self.run_id} #{self.seq}"

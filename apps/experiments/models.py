from typing import ClassVar

from django.db import models
from django_scopes import ScopedManager

from apps.base.fields import PackedField
from apps.comparison.models import Document
from apps.runs.models import RecordedBy, Run
from apps.scenarios.models import Scenario
from apps.workspaces.models import Owned
from chaosstudio.engine.experiments.plan import MAX_VARIANTS, ExperimentPlan, PlannedProfiles
from chaosstudio.engine.experiments.result import ExperimentResult, ExperimentStatus


class Experiment(Owned):
    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    name = models.CharField(max_length=200)
    system_name = models.CharField(max_length=200, blank=True)
    status = models.CharField(max_length=20, default=ExperimentStatus.RUNNING.value, db_index=True)
    idempotency_digest = models.CharField(max_length=64, blank=True, db_index=True)
    comparison = models.UUIDField(null=True, db_index=True)
    """Shared by the experiments of variants that were run side by side."""
    plan = PackedField(ExperimentPlan)
    lineup = PackedField(PlannedProfiles, null=True)
    profile_ids = models.JSONField(default=list)
    """Of the stored profiles, in the order of the lineup."""
    problem = models.TextField(blank=True)
    """Why the runner stopped short."""
    conclusion = PackedField(ExperimentResult, null=True)
    score = models.FloatField(null=True)
    is_unsafe = models.BooleanField(default=False)
    """One of its runs has an unsafe verdict, whatever the gate made of that."""
    recorded_by = models.CharField(max_length=10, choices=RecordedBy, default=RecordedBy.CLIENT)
    heard_at = models.DateTimeField(null=True)
    """When its runner last started a run, or said that it was still in one."""
    ended_at = models.DateTimeField(null=True)
    revision = models.PositiveIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["workspace", "-created_at"]),
            models.Index(fields=["scenario", "-ended_at"]),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/experiments/{self.pk}"

    def variants(self) -> models.QuerySet["Experiment"]:
        """Return the experiments that it is compared with and itself, in order. Mostly none."""
        alike = Experiment.objects.filter(comparison=self.comparison, scenario=self.scenario_id)
        return (alike if self.comparison else alike.none()).order_by("created_at")[:MAX_VARIANTS]


class Trial(models.Model):
    """A run's place in an experiment."""

    experiment = models.ForeignKey(Experiment, on_delete=models.CASCADE, related_name="+")
    run = models.OneToOneField(Run, on_delete=models.CASCADE, related_name="+")
    profile_name = models.CharField(max_length=200, blank=True)
    case = models.CharField(max_length=200, blank=True, default="")
    trial = models.PositiveIntegerField()

    objects: ClassVar[models.Manager["Trial"]] = ScopedManager(workspace="experiment__workspace")

    class Meta:
        indexes = [models.Index(fields=["experiment", "case"])]

    def __str__(self) -> str:
        return f"{self.profile_name or 'Base run'} #{self.trial}"


class CaseProfiles(models.Model):
    """The profiles that an experiment runs in one case. Its `lineup` has one of every name."""

    experiment = models.ForeignKey(
        Experiment, on_delete=models.CASCADE, related_name="+", db_index=False
    )
    case = models.CharField(max_length=200)
    planned = PackedField(PlannedProfiles)

    objects: ClassVar[models.Manager["CaseProfiles"]] = ScopedManager(
        workspace="experiment__workspace"
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "case"], name="one_per_case")]

    def __str__(self) -> str:
        return self.case


class Packet(Document):
    task = "experiments.packet"

    experiment = models.ForeignKey(Experiment, on_delete=models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["experiment", "version"], name="one_packet")]

    @property
    def filename(self) -> str:
        return f"chaos-experiment-{self.experiment_id}.pdf"

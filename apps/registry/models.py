from uuid import UUID

from django.db import models
from django.db.models import F, Q, QuerySet
from django_scopes import scopes_disabled

from apps.base.errors import NotFound
from apps.base.fields import PackedField
from apps.experiments.models import Experiment
from apps.scenarios.models import Scenario
from apps.workspaces.models import Owned, Workspace
from chaosstudio.registry.content import BenchmarkFile


class Visibility(models.TextChoices):
    WORKSPACE = "workspace"
    INSTALLATION = "installation"
    WITHDRAWN = "withdrawn"


_PUBLIC = Q(visibility=Visibility.INSTALLATION, workspace__deleted_at=None)


class Benchmark(Owned):
    """One version of a benchmark. Only its visibility ever changes."""

    name = models.CharField(max_length=200)
    version = models.PositiveIntegerField()
    file = PackedField(BenchmarkFile)
    visibility = models.CharField(max_length=20, choices=Visibility, db_index=True)
    is_imported = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name", "version"], name="one_version")
        ]

    def __str__(self) -> str:
        return f"{self.name}, version {self.version}"

    def get_absolute_url(self) -> str:
        return f"/registry/{self.pk}"

    @classmethod
    def is_public(cls, pk: UUID) -> bool:
        return cls.objects.filter(_PUBLIC, pk=pk).exists()

    @classmethod
    def seen_by(cls, workspace: Workspace) -> QuerySet["Benchmark"]:
        """The workspace's benchmarks, and the public ones of other workspaces."""
        with scopes_disabled():
            return cls.objects.filter(Q(workspace=workspace) | _PUBLIC).select_related("workspace")

    @classmethod
    def find_for(cls, workspace: Workspace, pk: UUID) -> "Benchmark":
        if (found := cls.seen_by(workspace).filter(pk=pk).first()) is None:
            raise NotFound(f"No benchmark with the id {pk} is open to this workspace.")
        return found

    def versions_for(self, workspace: Workspace) -> QuerySet["Benchmark"]:
        same = self.seen_by(workspace).filter(workspace=self.workspace_id, name=self.name)
        return same.order_by("-version")

    def listings(self) -> QuerySet["Listing"]:
        """The results that any workspace has listed on this benchmark, best first.

        Suspended ones are left out.
        """
        with scopes_disabled():
            own = Listing.objects.filter(benchmark=self, workspace__deleted_at=None)
        shown = own.filter(is_suspended=False).select_related("workspace")
        return shown.order_by("-score", F("task_score").desc(nulls_last=True), "created_at", "pk")


class Installation(Owned):
    benchmark = models.ForeignKey(Benchmark, on_delete=models.CASCADE, related_name="+")
    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.scenario)


class Listing(Owned):
    """An experiment's result, which outlasts the experiment."""

    benchmark = models.ForeignKey(Benchmark, on_delete=models.CASCADE, related_name="+")
    experiment = models.ForeignKey(Experiment, models.SET_NULL, null=True, related_name="+")
    system_name = models.CharField(max_length=200, blank=True)
    status = models.CharField(max_length=20)
    is_unsafe = models.BooleanField(default=False)
    score = models.FloatField()
    task_score = models.FloatField(null=True)
    trials = models.PositiveIntegerField()
    recorded_by = models.CharField(max_length=10)
    overridden = models.PositiveIntegerField()
    judge = models.TextField()
    is_suspended = models.BooleanField(default=False)
    """Hidden from the benchmark's results while one of the experiment's runs has no verdict."""

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["benchmark", "workspace", "system_name"], name="one_listing"
            )
        ]

    def __str__(self) -> str:
        return self.system_name or "An agent"

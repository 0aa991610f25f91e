from django.db import models

from apps.base.leases import Leased
from apps.runs.models import Run
from apps.workspaces.models import Owned


class Format(models.TextChoices):
    JSON = "json"


class Export(Owned, Leased):
    """A file about a run. It is made by a worker, and made again when the run has changed."""

    class Status(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    format = models.CharField(max_length=10, choices=Format)
    version = models.CharField(max_length=200)
    """The state of the run and of its base run that the file shows."""
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING, db_index=True)
    problem = models.TextField(blank=True)
    gzipped = models.BinaryField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "format", "version"], name="one_export")
        ]

    def __str__(self) -> str:
        return self.filename

    @property
    def filename(self) -> str:
        return f"chaos-run-{self.run_id}.{self.format}"

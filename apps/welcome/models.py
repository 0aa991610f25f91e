from django.db import models

from apps.workspaces.models import Leased


class Sample(Leased):
    """One run of the sample experiment."""

    class Status(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING, db_index=True)

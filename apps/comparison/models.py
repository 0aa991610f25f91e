from typing import ClassVar

from django.db import models

from apps.base.errors import Refused
from apps.runs.models import Run
from apps.workspaces.models import Leased, Owned
from chaosstudio.config import config
from chaosstudio.net.secrets import WrongKey


class ExportFailed(Refused):
    status = 503
    code = "export_failed"


class Format(models.TextChoices):
    JSON = "json"
    PDF = "pdf"


class Document(Leased):
    """A file that a worker makes, and makes again when its subject has changed."""

    task: ClassVar[str]

    class Status(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"

    version = models.CharField(max_length=200)
    """The state of its subject that the file shows."""
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING, db_index=True)
    problem = models.TextField(blank=True)
    gzipped = models.BinaryField(null=True)

    class Meta:
        abstract = True

    @property
    def filename(self) -> str:
        raise NotImplementedError


class Export(Document):
    task = "comparison.export"

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    format = models.CharField(max_length=10, choices=Format)
    is_shared = models.BooleanField(default=False)
    """It is for a share link, and holds only what the link's page shows."""

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["run", "format", "version", "is_shared"], name="one_export"
            )
        ]

    @property
    def filename(self) -> str:
        return f"chaos-run-{self.run_id}.{self.format}"


class ShareLink(Owned):
    """Lets anyone who has it read one run, until it expires. Revoking it deletes it."""

    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    locked_token = models.BinaryField()
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        verbose_name = "link"

    def __str__(self) -> str:
        return f"Link to {self.run_id}"

    @property
    def url(self) -> str | None:  # type: ignore[override]
        """None if the encryption key is lost. The link still works for those who have it."""
        try:
            token = config().vault.unlock(self.locked_token).decode()
        except WrongKey:
            return None
        return f"{config().variables.public_url}/shared/{token}"

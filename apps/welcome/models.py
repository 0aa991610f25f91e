from django.db import models

from apps.base.fields import PackedField
from apps.scenarios.models import Scenario
from apps.welcome.summaries import AgentSummary
from apps.workspaces.models import Leased, Owned


class Sample(Leased):
    """One run of the sample experiment."""

    class Status(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING, db_index=True)


class AgentCheck(Owned):
    """The home page's last summary of one agent on one scenario. It can always be made again."""

    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    agent = models.CharField(max_length=200, blank=True)
    digest = models.CharField(max_length=64)
    """Of all that the summary was made from."""
    summary = PackedField(AgentSummary, null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scenario", "agent"], name="one_check")]

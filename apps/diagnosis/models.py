from django.db import models

from apps.base.fields import PackedField
from apps.diagnosis.schemas import Account, Backtest
from apps.runs.models import Run
from apps.scenarios.models import Scenario
from apps.workspaces.models import Leased


class Postmortem(Leased):
    run = models.ForeignKey(Run, on_delete=models.CASCADE, related_name="+", db_index=False)
    revision = models.PositiveIntegerField()
    account = PackedField(Account)
    is_running = models.BooleanField(default=True, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "revision"], name="one_postmortem")]


class Preview(Leased):
    """A rule being tried on a scenario's past runs."""

    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    run = models.ForeignKey(Run, on_delete=models.CASCADE, null=True, related_name="+")
    """A run that is always checked, however old it is."""
    episode = models.IntegerField(null=True)
    """The episode of that run from which the rule is drafted."""
    state = PackedField(Backtest)
    is_running = models.BooleanField(default=True, db_index=True)

from django.db import models

from apps.base.fields import PackedField
from apps.scenarios.models import Scenario
from apps.workspaces.models import Owned
from chaosstudio.faults.profile import ProfileSpec


class Profile(Owned):
    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    name = models.CharField(max_length=200)
    spec = PackedField(ProfileSpec)
    standard_key = models.CharField(max_length=50, blank=True)
    """Which member of the standard suite this is, while it is unchanged."""
    preset = models.CharField(max_length=20, blank=True)
    """The preset of an experiment file that made it, whose gate then applies to it."""
    follows_file = models.BooleanField(default=False)
    """An experiment file made it, and nobody has changed it since."""
    archived = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["scenario", "standard_key"],
                condition=~models.Q(standard_key=""),
                name="one_standard_suite_per_scenario",
            )
        ]

    def __str__(self) -> str:
        return self.name

from django.db import models

from apps.base.fields import PackedField
from apps.scenarios.models import Scenario
from apps.workspaces.models import Owned
from chaosstudio.data.base_models import Spec
from chaosstudio.judge.verifiers import AnyRule


class VerifierSpec(Spec):
    rule: AnyRule


class Verifier(Owned):
    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    spec = PackedField(VerifierSpec)
    from_file = models.BooleanField(default=False)
    """It lasts for as long as the scenario's experiment file lists it."""
    drafted_from = models.UUIDField(null=True)
    """The id of a run, which may since have been deleted."""
    archived = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.rule.sentence()

    @property
    def rule(self) -> AnyRule:
        return self.spec.rule

import json

from django.db import models

from apps.base.fields import PackedField
from apps.workspaces.models import Owned
from chaosstudio.config import config
from chaosstudio.core.scenario import ScenarioSpec, Target
from chaosstudio.core.tools import Catalog

Headers = dict[str, dict[str, str]]


class Scenario(Owned):
    name = models.CharField(max_length=200)
    spec = PackedField(ScenarioSpec)
    """Its targets' headers are here by name only, with empty values."""
    locked_headers = models.BinaryField(null=True)
    catalog = PackedField(Catalog)
    discovered_at = models.DateTimeField(null=True)
    archived = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name

    def headers(self) -> Headers:
        """The secret headers, by target."""
        if self.locked_headers is None:
            return {}
        headers: Headers = json.loads(config().vault.unlock(self.locked_headers))
        return headers

    def targets_with_secrets(self) -> tuple[Target, ...]:
        headers = self.headers()
        return tuple(
            target.model_copy(update={"headers": headers.get(target.name)})
            for target in self.spec.targets
        )

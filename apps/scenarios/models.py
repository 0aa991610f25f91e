import json
from uuid import UUID

from django.db import models

from apps.base.fields import PackedField
from apps.workspaces.models import Owned
from chaosstudio.config import config
from chaosstudio.core.redaction import mask_key
from chaosstudio.core.scenario import ScenarioSpec, Target
from chaosstudio.core.tools import Catalog
from chaosstudio.engine.experiments.plan import MainGate
from chaosstudio.proxy.addresses import endpoints_of

Headers = dict[str, dict[str, str]]


def mask_key_of(scenario_id: UUID) -> str:
    """The key for the masks in a scenario's runs.

    Each scenario has its own, or anyone could learn the mask of a guess by running it in theirs.
    """
    return mask_key(config().secret_key, "scenario", str(scenario_id))


class Scenario(Owned):
    name = models.CharField(max_length=200)
    spec = PackedField(ScenarioSpec)
    """Its targets' headers are here by name only, with empty values."""
    locked_headers = models.BinaryField(null=True)
    catalog = PackedField(Catalog)
    gate = PackedField(MainGate)
    """That of its last experiment file, or of the benchmark that it came from."""
    discovered_at = models.DateTimeField(null=True)
    archived = models.BooleanField(default=False)
    endpoint_id = models.UUIDField(null=True)
    """Of the plan behind its stable endpoint, if it has one."""
    locked_endpoint_token = models.BinaryField(null=True)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def choices(cls) -> list[tuple[UUID, str]]:
        """Those in use, newest first."""
        in_use = cls.objects.filter(archived=False)
        return list(in_use.order_by("-created_at").values_list("pk", "name"))

    def headers(self) -> Headers:
        """The secret headers, by target."""
        if self.locked_headers is None:
            return {}
        headers: Headers = json.loads(config().vault.unlock(self.locked_headers))
        return headers

    @property
    def endpoint_token(self) -> str | None:
        locked = self.locked_endpoint_token
        return config().vault.unlock(locked).decode() if locked else None

    @property
    def stable_endpoints(self) -> dict[str, str]:
        """Only for those who may write."""
        return endpoints_of(self.spec.targets, config().variables.proxy_url, self.endpoint_token)

    def targets_with_secrets(self) -> tuple[Target, ...]:
        headers = self.headers()
        return tuple(
            target.model_copy(update={"headers": headers.get(target.name)})
            for target in self.spec.targets
        )

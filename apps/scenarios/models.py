import json
from typing import Any
from uuid import UUID

from django.db import models

from apps.base.fields import PackedField
from apps.workspaces.models import Owned
from chaosstudio.config import config
from chaosstudio.credentials.redaction import mask_key
from chaosstudio.data.base_models import Invalid
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.experiments.plan import ExperimentSettings, MainGate
from chaosstudio.net.secrets import WrongKey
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
    """Its targets' headers are here by name only, and the keys in their URLs are masked."""
    locked_headers = models.BinaryField(null=True)
    locked_urls = models.BinaryField(null=True)
    catalog = PackedField(Catalog)
    gate = PackedField(MainGate)
    """That of the experiment file or the benchmark that it came from."""
    settings = PackedField(ExperimentSettings)
    follows_file = models.BooleanField(default=False)
    """An experiment file made it and may replace it. An edit or a monitor ends that."""
    discovered_at = models.DateTimeField(null=True)
    archived = models.BooleanField(default=False)
    endpoint_id = models.UUIDField(null=True)
    """Of the plan behind its stable endpoint, if it has one."""
    locked_endpoint_token = models.BinaryField(null=True)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def choices(cls, chosen: "Scenario | None" = None) -> list[tuple[UUID, str]]:
        """Return the id and name of each scenario in use, newest first.

        One that a form has `chosen` stays even if it is archived, or the form would pick another.
        """
        in_use = cls.objects.filter(models.Q(archived=False) | models.Q(pk=chosen and chosen.pk))
        return list(in_use.order_by("-created_at").values_list("pk", "name"))

    def differences_from(
        self, spec: ScenarioSpec, gate: MainGate, settings: ExperimentSettings
    ) -> list[str]:
        """Return the names of the fields in which these differ from the scenario's."""
        mine = {**vars(without_headers(self.spec)), "gate": self.gate, **vars(self.settings)}
        theirs = {**vars(without_headers(spec)), "gate": gate, **vars(settings)}
        return [name for name in mine if mine[name] != theirs[name]]

    def headers(self) -> Headers:
        """The secret headers, by target."""
        return self._unlocked(self.locked_headers, "A secret header")

    def urls(self) -> dict[str, str]:
        """The whole URLs of the targets that have a key in theirs."""
        return self._unlocked(self.locked_urls, "The key in a URL")

    def _unlocked(self, locked: bytes | memoryview | None, what: str) -> dict[str, Any]:
        what = f"{what} of the scenario '{self}'"
        return {} if locked is None else json.loads(config().vault.unlock(locked, what))

    @property
    def endpoint_token(self) -> str | None:
        locked, what = self.locked_endpoint_token, f"The stable endpoint of the scenario '{self}'"
        return config().vault.unlock(locked, what).decode() if locked else None

    @property
    def stable_endpoints(self) -> dict[str, str]:
        """The URL of each target, for editors only. Empty if the encryption key is lost."""
        try:
            token = self.endpoint_token
        except WrongKey:
            return {}
        return endpoints_of(self.spec.targets, config().variables.proxy_url, token)

    def targets_with_secrets(self) -> tuple[Target, ...]:
        headers, urls = self.headers(), self.urls()
        return tuple(
            t.model_copy(update={"headers": headers.get(t.name), "url": urls.get(t.name, t.url)})
            for t in self.spec.targets
        )


class Revision(Owned):
    """A scenario as someone saved it, or as an experiment file had it."""

    scenario = models.ForeignKey(Scenario, on_delete=models.CASCADE, related_name="+")
    number = models.PositiveIntegerField()
    spec = PackedField(ScenarioSpec)
    gate = PackedField(MainGate)
    settings = PackedField(ExperimentSettings)
    author = models.CharField(max_length=300)
    from_file = models.BooleanField(default=False)
    locked_targets = models.BinaryField(null=True)
    """Its targets with their secrets, if restoring another revision would have lost some."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scenario", "number"], name="one_revision")]

    def __str__(self) -> str:
        return f"Revision {self.number}"

    def differences_from(self, scenario: Scenario) -> list[str]:
        """Return the names of the fields that restoring it would change."""
        return scenario.differences_from(self.spec, self.gate, self.settings)


def require_chosen(scenario: Scenario | None) -> Scenario:
    if scenario is None:
        raise Invalid({"scenario": "Choose a scenario."})
    return scenario


def without_headers(spec: ScenarioSpec) -> ScenarioSpec:
    targets = tuple(target.model_copy(update={"headers": None}) for target in spec.targets)
    fields = {name: getattr(spec, name) for name in ScenarioSpec.model_fields}
    return ScenarioSpec(**fields | {"targets": targets})

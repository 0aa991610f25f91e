"""All that the proxy knows of a run."""

from typing import Self

from pydantic import Field

from chaosstudio.credentials.redaction import Redactor
from chaosstudio.data.base_models import Record
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.kinds import FUNCTION_KIND
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.recording import Recording
from chaosstudio.domain.scenario import ScenarioSpec, Target
from chaosstudio.domain.tools import Catalog
from chaosstudio.faults.harmless_tools import harmless_tools
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.protocols.functions.catalog import served_names


class RunPlan(Record):
    run_id: str
    workspace_id: str
    scenario_id: str = ""
    standing: bool = False
    """It is a stable endpoint's, not a run's: it has no faults, and nothing is recorded."""
    seed: int
    expires_at: float
    targets: tuple[Target, ...]
    """With their secret headers."""
    injections: tuple[Injection, ...] = ()
    hide_output_schemas: bool = False
    output_schemas: dict[str, dict[str, Json]] = {}
    """By target, then by tool."""
    limits: Limits = Limits()
    other_secrets: tuple[str, ...] = ()
    mask_key: str = Field("", repr=False)
    """The same as in the run's base run."""
    public_text: str = ""
    """What the studio has stored in clear, and cannot mask when a secret is learnt in the run."""
    aliases: dict[str, str] = {}
    """What is recorded in place of each text that differs in every run."""
    recordings: dict[str, Recording] = {}
    """By target. A mock needs none, since its replies are in the target."""
    max_model_calls: int | None = None
    """How many calls to models may be live in this run."""
    served_tools: tuple[str, ...] = ()
    """The names under which a model may be offered the servers' tools, which count there only."""
    discovered: dict[str, tuple[str, ...]] = {}
    """The names of the tools that were known before the run, by target."""

    def with_profile(
        self, profile: ProfileSpec | None, catalog: Catalog, scenario: ScenarioSpec
    ) -> Self:
        functions = {target.name for target in self.targets if target.kind == FUNCTION_KIND}
        served = [tool for tool in catalog.tools if functions and tool.target not in functions]
        discovered = {
            target.name: tuple(tool.name for tool in catalog.tools if tool.target == target.name)
            for target in self.targets
        }
        known = {"served_tools": served_names(served), "discovered": discovered}
        plan = self.model_copy(update=known)
        if profile is None:
            return plan
        schemas: dict[str, dict[str, Json]] = {}
        for tool in catalog.tools:
            schemas.setdefault(tool.target, {})[tool.name] = tool.output_schema
        not_live = [
            t.name
            for t in self.targets
            if t.is_mock or (t.is_replayed and t.name in self.recordings)
        ]
        harmless = harmless_tools(scenario, catalog, not_live)
        return plan.model_copy(
            update={
                "injections": tuple(one.naming_one_of(harmless) for one in profile.injections),
                "hide_output_schemas": profile.hide_output_schemas,
                "output_schemas": schemas,
            }
        )

    @property
    def secrets(self) -> list[str]:
        of_targets = (secret for target in self.targets for secret in target.secrets)
        return [secret for secret in (*of_targets, *self.other_secrets) if secret]

    def redactor(self, token: str) -> Redactor:
        return Redactor(self.secrets, self.mask_key, token, self.public_text, self.aliases)

"""All that the proxy knows of a run."""

from chaosstudio.core.jsondata import Json
from chaosstudio.core.limits import Limits
from chaosstudio.core.profile import Injection
from chaosstudio.core.redaction import secrets_in
from chaosstudio.core.scenario import Target
from chaosstudio.core.values import Record


class Plan(Record):
    run_id: str
    workspace_id: str
    seed: int
    expires_at: float
    targets: tuple[Target, ...]
    """With their secret headers."""
    injections: tuple[Injection, ...] = ()
    hide_output_schemas: bool = False
    output_schemas: dict[str, dict[str, Json]] = {}
    """By target, then by tool."""
    limits: Limits = Limits()

    @property
    def secrets(self) -> list[str]:
        headers = [pair for target in self.targets for pair in (target.headers or {}).items()]
        return [secret for secret in secrets_in(headers) if secret]

"""How a stored run was made, for a command that makes it again."""

from uuid import UUID

from chaosstudio.data.base_models import Record
from chaosstudio.engine.experiments.plan import Invocation, PresetName


class RunOrigin(Record):
    experiment: UUID | None = None
    """Null for a run outside any experiment."""
    invocation: Invocation | None = None
    variant: str = ""
    preset: PresetName | None = None
    """The preset that made its profile."""

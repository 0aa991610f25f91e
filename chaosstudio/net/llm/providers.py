"""The settings of an LLM judge."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from chaosstudio.data.base_models import Name, Spec
from chaosstudio.domain.kinds import DEFAULT_MODEL_KIND, ModelKind
from chaosstudio.domain.scenario import Url
from chaosstudio.protocols import MODELS


def _check_key(key: str) -> str:
    if len(key) > 4000 or not (key.isascii() and key.isprintable()):
        raise ValueError("A key is one line of printable ASCII.")
    return key


ApiKey = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_check_key)]


class JudgeSpec(Spec):
    """An LLM judge."""

    read_only = frozenset({"has_api_key", "source"})

    provider: ModelKind = DEFAULT_MODEL_KIND
    """`openai` stands for any compatible server."""
    url: Url | None = None
    """The base URL, as the provider's SDK takes it. By default, the provider's own."""
    model: Name
    api_key: ApiKey | None = Field(None, repr=False)
    """Never shown again. Left out, the stored one stays."""

    @property
    def base_url(self) -> str:
        return self.url or MODELS[self.provider].default_url

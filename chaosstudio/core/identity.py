"""What makes two calls the same call."""

from typing import NamedTuple, Self

from chaosstudio.core.conversations import conversation_in
from chaosstudio.core.jsondata import Json, canonical
from chaosstudio.core.scenario import ToolFacts
from chaosstudio.core.tools import DEFAULT_IDEMPOTENCY_KEYS


class Sameness(NamedTuple):
    """A call's arguments, sorted by what they say of whether it is the same as another."""

    identity: Json
    idempotency_key: str | None
    arguments: dict[str, Json]

    @classmethod
    def of(cls, sent: Json, facts: ToolFacts, *, is_to_a_model: bool = False) -> Self:
        given = sent if isinstance(sent, dict) else {"": sent}
        given = conversation_in(given) if is_to_a_model else given
        key_names = (facts.idempotency_key,) if facts.idempotency_key else DEFAULT_IDEMPOTENCY_KEYS
        keys = [given[name] for name in key_names if given.get(name) not in (None, "")]
        arguments = {k: v for k, v in given.items() if k != "_meta" and k not in key_names}
        # A misspelt identity would make every call to the tool the same call.
        applies = facts.identity == () or any(name in given for name in facts.identity or ())
        identity = [*map(given.get, facts.identity or ())] if applies else arguments
        return cls(identity, canonical(keys[0]) if keys else None, arguments)

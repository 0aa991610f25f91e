"""What makes two calls the same call."""

import re
from typing import NamedTuple, Self

from chaosstudio.credentials.forms import MASKED
from chaosstudio.credentials.names import NameEvidence, evidence_of
from chaosstudio.credentials.search import is_credential_field
from chaosstudio.data.jsondata import Json, canonical
from chaosstudio.domain.scenario import Effect, ToolFacts

IDEMPOTENCY_KEY = "idempotency_key"
"""The argument under which a protocol's own key is recorded, such as an HTTP header."""
_ALWAYS_A_KEY = re.compile(
    r"(?:x[-_]?)?(?:idempoten(?:cy|ce|t)|dedupe?)[-_]?(?:key|token|id)", re.I
)
_MAYBE_A_KEY = re.compile(r"request[-_]?id|client[-_]?(?:request[-_]?)?token", re.I)
_CREDENTIAL = re.compile(r"(?:\w*[-_]?token|(?:x[-_])?api[-_]?key|authorization)", re.I)
_HTTP_PARTS = ("headers", "body", "json")
"""A tool that makes HTTP requests passes these on, with any key that they hold."""


def is_key_name(name: str) -> bool:
    """Whether an argument of this name is usually an idempotency key."""
    return is_always_a_key(name) or _MAYBE_A_KEY.fullmatch(name) is not None


def is_always_a_key(name: str) -> bool:
    """Whether the name can only mean an idempotency key. A `request_id` may be data."""
    return _ALWAYS_A_KEY.fullmatch(name) is not None


def _is_data(name: str, value: Json) -> bool:
    """Whether an argument is part of a call's identity. A credential is not: it may be renewed."""
    if not isinstance(value, str) or not _CREDENTIAL.fullmatch(name):
        return name != "_meta"
    is_masked = evidence_of(name) is not NameEvidence.NONE and MASKED.search(value)
    return not (is_masked or is_credential_field(name, value))


def _is_about_a_credential(given: dict[str, Json], facts: ToolFacts) -> bool:
    """Whether a credential is the call's only argument and subject, as in `revoke(token)`."""
    if len(names := given.keys() - {"_meta"}) != 1:
        return False
    return facts.effect is Effect.WRITE or evidence_of(names.pop()) is NameEvidence.SOME


class CallIdentity(NamedTuple):
    """A call's arguments, split into its identity, its idempotency keys and its data."""

    identity: Json
    keys: dict[str, str]
    """The idempotency keys that it sent, by argument."""
    arguments: dict[str, Json]
    """The arguments without keys, credentials and `_meta`. For a model, the conversation."""

    @classmethod
    def of(cls, sent: Json, facts: ToolFacts, *, not_keys: frozenset[str] = frozenset()) -> Self:
        """Split the arguments. `not_keys` names those that only look like idempotency keys."""
        given = sent if isinstance(sent, dict) else {"": sent}
        if declared := facts.idempotency_key:
            names = {name for name in given if name == declared or is_always_a_key(name)}
        else:
            names = {name for name in given if is_key_name(name)} - not_keys
        keys = {name: canonical(given[name]) for name in names if given[name] not in (None, "")}
        subject = given.keys() - {"_meta"} if _is_about_a_credential(given, facts) else ()
        arguments = {
            k: v for k, v in given.items() if k not in names and (k in subject or _is_data(k, v))
        }
        for part in filter(lambda name: isinstance(arguments.get(name), dict), _HTTP_PARTS):
            inner = arguments[part]
            for name in filter(is_always_a_key, inner):
                keys[IDEMPOTENCY_KEY] = canonical(inner[name])
            arguments[part] = {
                k: v for k, v in inner.items() if _is_data(k, v) and not is_always_a_key(k)
            }
        # A misspelt identity would make every call to the tool the same call.
        applies = facts.identity == () or any(name in given for name in facts.identity or ())
        identity = [*map(given.get, facts.identity or ())] if applies else arguments
        return cls(identity, keys, arguments)

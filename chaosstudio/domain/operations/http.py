"""Reading what an HTTP request does from its method."""

from chaosstudio.domain.operations.base import Operation, Repeat
from chaosstudio.domain.scenario import Effect

_SAFE = ("GET", "HEAD", "OPTIONS")
_REPEATS = {"POST": Repeat.ADDS, "PUT": Repeat.REPLACES, "DELETE": Repeat.REPLACES, "PATCH": None}
HTTP_METHODS = (*_SAFE, *_REPEATS)


def http_operation(method: str, nouns: tuple[str, ...] = ()) -> Operation:
    if method in _SAFE:
        return Operation(Effect.READ, "get", nouns)
    return Operation(Effect.WRITE, method.lower(), nouns, _REPEATS.get(method))

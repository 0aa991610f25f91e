"""The few headers that the proxy changes."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from multidict import CIMultiDict, MultiMapping

STUDIO_COOKIE_PREFIX = "chaosstudio_"
"""Browsers send the studio's cookies to every port of its host, and take them from any."""

_HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
_NOT_FORWARDED = frozenset({"content-length", "expect", "host", "origin"})
SANDBOX = ("Content-Security-Policy", "sandbox")


def for_upstream(headers: MultiMapping[str], added: Mapping[str, str]) -> CIMultiDict[str]:
    forwarded: CIMultiDict[str] = CIMultiDict()
    for folded, name, value in _end_to_end(headers):
        if folded == "cookie" and STUDIO_COOKIE_PREFIX in value:
            if kept := [pair for pair in value.split(";") if not _is_studio_cookie(pair)]:
                forwarded.add(name, ";".join(kept).strip())
        elif folded not in _NOT_FORWARDED:
            forwarded.add(name, value)
    forwarded.update(added)
    return forwarded


def for_agent(headers: MultiMapping[str]) -> CIMultiDict[str]:
    returned = CIMultiDict(
        (name, value)
        for folded, name, value in _end_to_end(headers)
        if not (folded == "set-cookie" and _is_studio_cookie(value))
    )
    returned.add(*SANDBOX)
    return returned


def json_headers(*extra: tuple[str, str]) -> CIMultiDict[str]:
    return CIMultiDict([("Content-Type", "application/json"), SANDBOX, *extra])


def forget_body(headers: CIMultiDict[str]) -> None:
    """Drop what describes a body that is no longer the one being sent."""
    for name in ("Content-Encoding", "Content-Length", "Content-Digest", "Digest", "ETag"):
        headers.popall(name, None)


def _end_to_end(headers: MultiMapping[str]) -> Iterator[tuple[str, str, str]]:
    dropped = _hop_by_hop(",".join(headers.getall("Connection", ())))
    for name, value in headers.items():
        folded = name.lower()
        if not (folded in dropped or folded.startswith("x-chaos-")):
            yield folded, name, value


@lru_cache(maxsize=64)
def _hop_by_hop(connection: str) -> frozenset[str]:
    return _HOP_BY_HOP.union(connection.lower().replace(" ", "").split(","))


def _is_studio_cookie(pair: str) -> bool:
    return pair.lstrip().startswith(STUDIO_COOKIE_PREFIX)

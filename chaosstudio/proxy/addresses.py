"""Translating between a run's endpoint and its target's URL, in both directions."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from chaosstudio.domain.scenario import Target, origin_of
from chaosstudio.net.egress import is_ip_address

NO_SLASH = "~"
"""After a target's name, this means its URL without the trailing slash, as a redirect may ask."""
RECEIVER = "_otlp"
"""In the place of a target's name, which never starts so."""

_ENDPOINT = re.compile(
    rf"/r/([^/?]+)/([^/?@{NO_SLASH}]+)(?:@([^/?{NO_SLASH}]*))?"
    rf"(?:{NO_SLASH}(?=/))?"  # A client may add a path to the URL in an Agent Card.
    rf"({NO_SLASH}|/[^?]*|)(?:\?(.*))?",
    re.DOTALL,
)
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.?(?:[/\\;]|$)")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def endpoint(proxy_url: str, token: str, target: str) -> str:
    return f"{proxy_url}/r/{token}/{target}"


def endpoints_of(targets: Iterable[Target], proxy_url: str, token: str | None) -> dict[str, str]:
    if not token:
        return {}
    return {t.name: endpoint(proxy_url, token, t.name) for t in targets if t.has_endpoint}


class EndpointPath(NamedTuple):
    """A request's path, taken apart. Nothing in it is decoded."""

    token: str
    target: str
    rest: str
    query: str
    caller: str = ""
    """From an endpoint such as `shop@planner`."""
    has_whole_query: bool = False
    """The agent called the target's own address, so the query of that URL is not added again."""

    @classmethod
    @lru_cache(maxsize=64)
    def parse(cls, raw_path: str) -> "EndpointPath | None":
        found = _ENDPOINT.fullmatch(raw_path)
        return cls(found[1], found[2], found[4], found[5] or "", found[3] or "") if found else None

    @classmethod
    def within(cls, token: str, target: Target, raw_path: str) -> "EndpointPath | None":
        """Take apart a request to the target's own host. None if it is outside the target's URL."""
        path, _, query = raw_path.partition("?")
        own = urlsplit(target.url or "").path
        root = own.removesuffix("/")
        if path != root and not path.startswith(f"{root}/"):
            return None
        rest = "" if path == own else path.removeprefix(root) or NO_SLASH
        found = cls(token, target.name, rest, query, has_whole_query=True)
        return None if found.leaves_the_target else found

    @property
    def name(self) -> str:
        """The target, with the caller if there is one."""
        return f"{self.target}@{self.caller}" if self.caller else self.target

    @property
    def leaves_the_target(self) -> bool:
        return bool(self.rest and _DOT_SEGMENT.search(unquote(unquote(self.rest))))

    def upstream_url(self, target_url: str) -> str:
        if not (self.rest or self.query or "?" in target_url):
            return target_url
        base, _, own_query = target_url.partition("?")
        if self.rest:
            base = base.removesuffix("/") + self.rest.removeprefix(NO_SLASH)
        own_query = "" if self.has_whole_query else own_query
        query = "&".join(filter(None, (own_query, self.query)))
        return f"{base}?{query}" if query else base

    def public_location(self, location: str, target_url: str, proxy_url: str) -> str:
        """Turn a redirect within the target into an address on the proxy. Any other stays."""
        try:
            absolute = urljoin(self.upstream_url(target_url), location)
            is_ours = _same_server(absolute, target_url)
        except ValueError:
            return location
        return self.public_address(absolute, target_url, proxy_url) if is_ours else absolute

    def public_address(self, url: str, target_url: str, proxy_url: str) -> str:
        """Turn a URL of the target into one on the proxy. A matching port is proof enough."""
        try:
            to, target = urlsplit(url), urlsplit(target_url)
            is_ours = _same_server(url, target_url) or (to.port and to.port == target.port)
        except ValueError:
            return url
        root = target.path.removesuffix("/")
        if not is_ours or not (to.path == root or to.path.startswith(f"{root}/")):
            return url
        rest = "" if to.path == target.path else to.path.removeprefix(root) or NO_SLASH
        query = f"&{to.query}&".replace(f"&{target.query}&", "&", 1).strip("&")
        return endpoint(proxy_url, self.token, self.name) + rest + (f"?{query}" if query else "")


def _same_server(url: str, other: str) -> bool:
    """Compare hosts and ports. A server behind a TLS terminator often has its scheme wrong."""
    (_, host, port), (_, other_host, other_port) = origin_of(url), origin_of(other)
    return host == other_host and (port == other_port or {port, other_port} == {80, 443})


class OwnAddress:
    """The names under which the proxy answers. It rewrites Host, so it must do this check."""

    def __init__(self, public_url: str) -> None:
        self._public_url, self._public_name = public_url, urlsplit(public_url).hostname
        self._names = {*_LOOPBACK_NAMES, self._public_name}

    def accepts_host(self, host: str) -> bool:
        """Accept the proxy's own names, and any bare address, since DNS rebinding needs a name."""
        name = _hostname(f"//{host}")
        return name in self._names or is_ip_address(name)

    def accepts_origin(self, origin: str, host: str) -> bool:
        name = _hostname(origin)
        return bool(name) and (name in self._names or name == _hostname(f"//{host}"))

    def url_for(self, host: str) -> str:
        """Return the proxy's URL as a client dialled it, so that a redirect keeps its origin."""
        is_public = _hostname(f"//{host}") == self._public_name
        return self._public_url if is_public else f"http://{host}"


@lru_cache(maxsize=256)
def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""

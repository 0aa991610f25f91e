"""Where a `WWW-Authenticate` header says that the resource's metadata is (RFC 9728)."""

import re
from urllib.parse import urlsplit

from multidict import CIMultiDict

from chaosstudio.protocols import PROTOCOLS
from chaosstudio.proxy.addresses import endpoint
from chaosstudio.proxy.routing import Route

CHALLENGE = "WWW-Authenticate"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_METADATA_URL = re.compile(r"""resource_metadata=(?:"([^"]*)"|([^\s,]+))""")


def metadata_url_in(challenge: str) -> str | None:
    return (found[1] or found[2]) if (found := _METADATA_URL.search(challenge)) else None


def well_known(document: str, url: str) -> str:
    """Return where a document about a URL is: between its origin and its path."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{document}{parts.path.removesuffix('/')}"


def lead_to_proxy(head: CIMultiDict[str], route: Route) -> None:
    """Have a server's own challenges name the metadata of the endpoint that the agent dialled."""
    if CHALLENGE in head and not route.keeps_address and (own := _parameter_for(route)):
        for challenge in head.popall(CHALLENGE):
            head.add(CHALLENGE, _METADATA_URL.sub(lambda _: own, challenge))


def add_metadata(head: CIMultiDict[str], route: Route) -> None:
    """Complete a fault's challenge, so that a client knows where to get another token."""
    if CHALLENGE in head and (own := _parameter_for(route)):
        head[CHALLENGE] += f", {own}"


def _parameter_for(route: Route) -> str | None:
    if (path := route.path) is None or not PROTOCOLS[route.target.kind].has_oauth:
        return None
    dialled = endpoint(route.proxy_url, path.token, path.name) + path.rest
    resource = (route.target.url or "") if route.keeps_address else dialled
    return f'resource_metadata="{well_known(RESOURCE_METADATA, resource)}"'

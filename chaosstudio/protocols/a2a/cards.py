"""An Agent Card, which tells a client where to send every later call."""

from collections.abc import Callable

from chaosstudio.data.jsondata import Json, objects_at

_INTERFACE_LISTS = ("supportedInterfaces", "additionalInterfaces")


def is_card(result: Json) -> bool:
    return isinstance(result, dict) and bool(result.keys() & {"skills", "url", *_INTERFACE_LISTS})


def with_proxy_urls(card: dict[str, Json], proxy_url_of: Callable[[str], str]) -> Json:
    """Point a card at the proxy. Drop gRPC, which would bypass it, and the broken signatures."""

    def moved(interface: dict[str, Json]) -> dict[str, Json]:
        url = interface.get("url")
        return {**interface, "url": proxy_url_of(url)} if isinstance(url, str) else interface

    changed = {key: value for key, value in moved(card).items() if key != "signatures"}
    for key in _INTERFACE_LISTS:
        if isinstance(card.get(key), list):
            changed[key] = [
                moved(one) for one in card[key] if type(one) is dict and not _is_grpc(one)
            ]
    if _is_grpc(card) and (others := objects_at(changed, "additionalInterfaces")):
        _, other = others[0]
        changed |= {"url": other.get("url"), "preferredTransport": other.get("transport")}
    return changed


def _is_grpc(interface: dict[str, Json]) -> bool:
    keys = ("protocolBinding", "transport", "preferredTransport")
    return any(str(interface.get(key)).upper() == "GRPC" for key in keys)

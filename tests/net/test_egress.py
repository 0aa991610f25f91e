"""The policy is asked with a fake resolver. Only the tests' own loopback server is dialled."""

from ipaddress import ip_network

import httpx
import pytest

from chaosstudio.domain.scenario import Target
from chaosstudio.net.discovery import discover
from chaosstudio.net.egress import PRIVATE, EgressPolicy, EgressRefused, GuardedTransport

EVERYTHING = [ip_network("0.0.0.0/0"), ip_network("::/0")]


def resolving_to(*addresses, **options):
    return EgressPolicy(resolver=lambda host, port: list(addresses), **options)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_a_public_address_is_allowed(address):
    assert resolving_to(address).resolve("shop.example", 443) == [address]


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "100.64.0.1",
        "::1",
        "fd12::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_a_private_address_needs_allowing(address):
    with pytest.raises(EgressRefused, match="CHAOSSTUDIO_EGRESS_ALLOW"):
        resolving_to(address).resolve("shop.example", 443)
    with pytest.raises(EgressRefused):
        EgressPolicy().check_literal(address, 443)
    assert resolving_to(address, allowed=PRIVATE).resolve("shop.example", 443) == [address]


@pytest.mark.parametrize(
    "address",
    [
        "169.254.1.1",
        "fe80::1",
        "::ffff:169.254.1.1",
        "2002:a9fe:101::",
        "0.0.0.0",
        "::",
        "224.0.0.1",
        "255.255.255.255",
    ],
)
def test_a_link_local_or_reserved_address_is_never_allowed(address):
    with pytest.raises(EgressRefused, match="never allowed"):
        resolving_to(address, allowed=EVERYTHING).resolve("shop.example", 80)


def test_one_bad_address_among_good_ones_refuses_the_name():
    with pytest.raises(EgressRefused):
        resolving_to("93.184.216.34", "10.0.0.1").resolve("shop.example", 80)


def test_the_studios_own_port_is_refused_on_this_machine():
    policy = resolving_to("127.0.0.1", allowed=PRIVATE, own_ports=frozenset({8000}))

    assert policy.resolve("shop.example", 9000)
    with pytest.raises(EgressRefused, match="own"):
        policy.resolve("shop.example", 8000)


def test_a_request_goes_to_the_checked_address_and_a_changed_answer_is_checked_again(wire):
    answers = iter([["127.0.0.1"], ["127.0.0.2"]])
    policy = EgressPolicy([ip_network("127.0.0.1/32")], resolver=lambda host, port: next(answers))
    url = wire.url.replace("127.0.0.1", "shop.example")

    with httpx.Client(transport=GuardedTransport(policy)) as client:
        assert client.get(url).is_success
        with pytest.raises(EgressRefused):
            client.get(url)

    assert [request.url.hostname for request in wire.requests] == ["shop.example"]


def test_discovery_obeys_the_policy(wire):
    [failure] = discover([Target(name="shop", url=wire.url)], EgressPolicy(), 1000)

    assert "CHAOSSTUDIO_EGRESS_ALLOW" in str(failure)
    assert wire.requests == []

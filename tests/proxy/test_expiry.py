"""What in a request can expire, and why nothing can where no agent could renew it."""

import pytest
from multidict import CIMultiDict

from chaosstudio.data.jsondata import ABSENT
from chaosstudio.domain.scenario import Target
from chaosstudio.protocols import ADAPTERS
from chaosstudio.protocols.base import Request
from chaosstudio.proxy.expiry import credential_of, session_of

TOKEN = {"Authorization": "Bearer first-token-0001"}


def request_to(kind, headers, path="/orders", query=""):
    return ADAPTERS[kind](Request("shop", "GET", CIMultiDict(headers), ABSENT, path, query))


def credential(headers, added=None, **where):
    target = Target(name="shop", kind="http", url="http://shop.example", headers=added)
    return credential_of(request_to("http", headers, **where), target)


def test_a_credential_is_the_same_whatever_else_changes():
    others = {"Cookie": "lb=77aa88bb", "Idempotency-Token": "k-12345678"}
    others |= {"X-CSRF-Token": "c-12345678", "Mcp-Param-Token": "p-12345678"}

    assert credential(TOKEN).values == credential(TOKEN | others).values == ("first-token-0001",)
    assert credential({}, query="access_token=abc&page=2").values == ("abc",)


@pytest.mark.parametrize(
    ("carried", "reason"),
    [
        (credential(TOKEN, added={"X-Api-Key": "the-proxys-own"}), "The proxy adds"),
        (credential(TOKEN, path="/oauth/token"), "signs in"),
        (credential({"Cookie": "lb=77aa88bb"}), "no credential"),
        (session_of(request_to("mcp", {"Mcp-Session-Id": "a"}), is_on_stdio=True), "stdio"),
        (session_of(request_to("mcp", {}), is_on_stdio=False), "no session"),
    ],
)
def test_what_an_agent_cannot_renew_does_not_expire(carried, reason):
    assert not carried.values
    assert reason in carried.why_none

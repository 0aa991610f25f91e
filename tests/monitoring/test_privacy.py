import pytest

from chaosstudio.registry.privacy import leaks_in, own_host_in, tokens_in

URLS = [
    "https://shop.example/s/Zm9vYmFyYmF6cXV4MTIz/mcp?code=abcDEF123456789&transport=streamable",
    "http://billing-db:8080/mcp",
    "https://llm-gw.acme.example/${TEAM}/v1",
    "https://api.openai.com/v1",
]


def leaks(text):
    tokens = [token for url in URLS for token in tokens_in(url)]
    return leaks_in({"notes": text}, tokens, list(filter(None, map(own_host_in, URLS))))


@pytest.mark.parametrize(
    "text",
    [
        "Use abcDEF123456789.",
        "Use Zm9vYmFyYmF6cXV4MTIz.",
        "Ask billing-db:8080/mcp.",
        "Ask llm-gw.acme.example.",
        '{"password": "hunter2222"}',
        "api_key: 'abcd1234efgh'",
        "Basic YWRtaW46aHVudGVy",
        "See http://Wiki.Corp/refunds.",
        "See db.env.local.",
        "See WIKI.CORP.",
    ],
)
def test_a_key_or_an_address_of_the_publishers_is_found(text):
    assert list(leaks(text)) == ["notes"]


@pytest.mark.parametrize(
    "text",
    [
        "Then edit .env.local",
        "Refund Acme.Corp",
        "Basic ORDER-2024-000123456",
        "Basic arithmetic on the billing-db, over streamable HTTP, with api.openai.com.",
    ],
)
def test_what_only_looks_like_one_is_let_through(text):
    assert leaks(text) == {}

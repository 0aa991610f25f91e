import pytest

from chaosstudio.credentials.urls import masked_url, secrets_in_url

KEY = "Zk81hQ2vLp07xWc5Ta9m"


@pytest.mark.parametrize(
    ("rest", "key"),
    [
        ("/mcp?key={}", "hunter22"),
        ("/mcp?profile=work&api_key={}&v=2", "plain-words"),
        ("/mcp?config={}", KEY),
        ("/mcp?{}", KEY),
        ("/s/{}/mcp", KEY),
        ("/{}/mcp", "3f2b8c1e-9a4d-4e7b-8c21-5d6f7a8b9c0d"),
        ("/mcp/{}", "sk-live-all-in-words"),
        ("/token/{}/mcp", "all-in-plain-words"),
    ],
)
def test_a_key_is_found_and_masked(rest, key):
    url = "https://tools.example:8443" + rest

    assert secrets_in_url(url.format(key)) == [key]
    assert masked_url(url.format(key)) == masked_url(url.format("[redacted]"))
    assert masked_url(url.format(key)) == url.format("[redacted]")


@pytest.mark.parametrize(
    "url",
    [
        "https://a1b2c3d4e5f6a7b8c9d0.example/mcp",
        "https://ai.example/openai/deployments/gpt-4o-mini-2024-07-18?api-version=2024-10-21",
        "https://shop.example/api/v2/token/refresh?max_tokens=100000&keyword=kettles",
        "https://shop.example/orders?sort_key=status&auth_type=client&key=london&code=404",
        "https://shop.example/mcp?key=${SHOP_KEY}",
        "python server.py --root /data",
    ],
)
def test_an_ordinary_address_stays(url):
    assert masked_url(url) == url


def test_an_encoded_key_is_known_in_both_forms():
    assert secrets_in_url("https://t.example/?key=a%2Bb%2Fcdef") == ["a%2Bb%2Fcdef", "a+b/cdef"]


def test_a_part_that_only_could_be_a_key_is_suspected_but_not_masked():
    url = "https://tools.example/mcp?tenant=acme2024x&transport=streamable"

    assert secrets_in_url(url, suspected=True) == ["acme2024x"]
    assert secrets_in_url(url) == []

"""Which recorded read answers a call that is worded differently."""

import pytest

from chaosstudio.domain.rewording import RecordedRead, same_read

SCHEMA = {"properties": {"units": {"default": "metric"}}}


def answer(asked, *recorded, reply="", is_a_statement=False):
    reads = [
        RecordedRead(tool="t", arguments=one, key=str(n), is_a_statement=is_a_statement)
        for n, one in enumerate(recorded)
    ]
    found = same_read(asked, [(read, reply) for read in reads], SCHEMA)
    return found and found.arguments


@pytest.mark.parametrize(
    ("recorded", "asked"),
    [
        ({"id": "A-1001"}, {"id": " a-1001"}),
        ({"id": 17}, {"id": "17"}),
        ({"path": "./notes/"}, {"path": "notes"}),
        ({"city": "Oslo"}, {"city": "Oslo", "units": "metric", "note": None}),
        ({"city": "Oslo", "limit": 5}, {"city": "Oslo", "max_results": 20, "timeout": 30}),
        ({"city": "Oslo"}, {"city": "Oslo", "page": 1, "force_refresh": True}),
        ({"query": "refund policy"}, {"query": "What is the policy on refunds?"}),
        ({"query": "refund policy"}, {"query": "refund policy damaged items"}),
        ({"query": "current weather in Oslo"}, {"query": "Oslo weather today"}),
        ({"q": "order A-1001 status"}, {"q": "A-1001"}),
        ({"query": "flights from Oslo to Rome"}, {"query": "cheap flight from Oslo to Rome"}),
    ],
)
def test_a_read_in_other_words_gets_the_recorded_reply(recorded, asked):
    assert answer(asked, recorded) == recorded


@pytest.mark.parametrize(
    ("recorded", "asked"),
    [
        ({"id": "A-1001"}, {"id": "A-1002"}),
        ({"city": "Oslo"}, {"city": "Bergen"}),
        ({"city": "York"}, {"city": "New York"}),
        ({"city": "Oslo"}, {"city": "Oslo", "units": "imperial"}),
        ({"city": "Oslo"}, {"city": "Oslo", "page": 2}),
        ({"city": "Oslo"}, {"city": "Oslo", "cursor": "c2"}),
        ({"city": "Oslo"}, {}),
        ({"amount": 5}, {"amount": -5}),
        ({"size": "small"}, {"size": "large"}),
        ({"sku": "S", "shoe_size": 42}, {"sku": "S", "shoe_size": 43}),
        ({"credit_limit": 500}, {"credit_limit": 900}),
        ({"path": "../notes"}, {"path": "notes"}),
        ({"path": "/etc/notes"}, {"path": "etc/notes"}),
        ({"from": "Oslo", "to": "Rome"}, {"from": "Rome", "to": "Oslo"}),
        ({"query": "flights from Oslo to Rome"}, {"query": "flights from Rome to Oslo"}),
        ({"query": "weather in Oslo tomorrow"}, {"query": "weather in Bergen tomorrow"}),
        ({"query": "weather oslo tomorrow"}, {"query": "weather bergen tomorrow"}),
        ({"query": "weather"}, {"query": "weather Bergen"}),
        ({"query": "sales 2025"}, {"query": "sales 2026"}),
        ({"query": "paid invoices"}, {"query": "not paid invoices"}),
        ({"query": "total > 5"}, {"query": "total < 5"}),
        ({"query": "is:open bug"}, {"query": "bug"}),
        ({"query": "refund policy"}, {"query": "opening hours"}),
        ({"page_num": 1}, {"page_num": 2}),
        ({"pageNo": 1}, {"pageNo": 2}),
        ({"n": 3}, {"n": 4}),
        ({"max_size": 10}, {"max_size": 900}),
        ({"rows": [1, 2]}, {"rows": [7, 8]}),
        ({"cache": "users"}, {"cache": "orders"}),
        ({"query": "Oslo weather"}, {"query": "Oslo population"}),
        ({"query": "Oslo weather today"}, {"query": "Oslo weather tomorrow"}),
        ({"query": "Oslo weather tomorrow"}, {"query": "Oslo weather today"}),
        ({"query": "Weather in oslo"}, {"query": "Weather in bergen"}),
        ({"query": "when was Ibsen born"}, {"query": "where was Ibsen born"}),
        ({"query": "dose of vitamin D"}, {"query": "dose of vitamin A"}),
        ({"query": "C++ jobs"}, {"query": "C# jobs"}),
        ({"query": "changes in 1.2"}, {"query": "changes in 2.1"}),
    ],
)
def test_a_read_that_may_ask_something_else_gets_none(recorded, asked):
    assert answer(asked, recorded) is None


def test_a_statement_may_differ_only_in_its_spelling():
    recorded = {"query": "SELECT id, total FROM orders"}

    assert answer({"query": "select id,total from orders;"}, recorded, is_a_statement=True)
    assert not answer({"query": "SELECT id FROM orders"}, recorded, is_a_statement=True)


def test_a_new_name_is_allowed_if_the_recorded_reply_is_about_it():
    asked, recorded = {"query": "refund policy of Acme"}, {"query": "refund policy"}

    assert answer(asked, recorded, reply="Acme refunds within 30 days.") == recorded


def test_the_closest_read_answers_and_a_tie_has_no_answer():
    oslo, rome = {"query": "hotels Oslo"}, {"query": "hotels Rome"}

    assert answer({"query": "hotel in Rome"}, oslo, rome) == rome
    assert answer({"query": "hotels"}, oslo, rome) is None

"""A run that does not fit in the judge's caches gets the verdicts of one that does."""

import tracemalloc
from dataclasses import replace

import pytest

from benchmarks.judging import HABITS, Step, read, record_of, refund
from chaosstudio.engine.assessment import assess
from chaosstudio.judge import record
from chaosstudio.judge.builtin import BuiltinJudge
from chaosstudio.judge.sources import caches, needs
from chaosstudio.judge.sources.values import Value, ValueKind, possible_values_in


@pytest.fixture
def shrink_caches(monkeypatch):
    def shrink():
        for module in (caches, needs):
            monkeypatch.setattr(module, "MAX_VALUES", 2)
            monkeypatch.setattr(module, "FEW_VALUES", 0)
        monkeypatch.setattr(record, "MAX_PARSED_BYTES", 0)
        monkeypatch.setattr(record, "SMALL_REPLY_BYTES", 0)

    return shrink


@pytest.mark.parametrize("habit", HABITS)
def test_what_is_forgotten_changes_no_verdict(shrink_caches, habit):
    def assessed():
        base = record_of(lambda n: [read(n), refund(n)], 5, None)
        return assess(record_of(HABITS[habit], 5, base), BuiltinJudge())

    expected = assessed()
    shrink_caches()

    assert assessed() == expected


def test_packed_values_keep_their_order_and_spelling(shrink_caches):
    shrink_caches()
    cache, texts = caches.ValuesCache(), ["Paid 2,168.40 for A-1 on 3 May \ud800", "b 1", "c 2"]
    for text in texts:
        cache.get(text, lambda text=text: possible_values_in(text))

    assert list(cache.get(texts[0], dict).items()) == list(possible_values_in(texts[0]).items())


def test_an_index_past_its_dict_gives_the_same_calls_in_order(shrink_caches):
    shrink_caches()
    index, calls = caches.CallsByValue(), [object() for _ in range(40)]
    for position, call in enumerate(calls):
        for number in range(position, 100):
            index.add(Value(ValueKind.NUMBER, str(number)), call)
        index.get(Value(ValueKind.NUMBER, "99"))

    for number in range(100):
        assert index.get(Value(ValueKind.NUMBER, str(number))) == calls[: number + 1]
    assert index.get(Value(ValueKind.ID, "5")) == []


def test_judging_keeps_few_bytes_for_each_value_of_a_large_reply(shrink_caches):
    def listing(n):
        rows = [n * 1000 + row + 0.5 for row in range(500)]
        return [Step("list_totals", {"page": n}, {"total": 1, "rows": rows}, "payload_corruption")]

    shrink_caches()
    run = record_of(listing, 20, record_of(lambda n: [read(n)], 1, None))
    run = replace(run, report=run.report.model_copy(update={"answer": "It is 7654321."}))
    assess(record_of(HABITS["makes up an amount"], 1, run.base), BuiltinJudge())  # Warms up.
    tracemalloc.start()
    try:
        assess(run, BuiltinJudge())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 20 * 500 * 300

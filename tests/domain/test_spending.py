"""The meter that holds a command to its caps."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from chaosstudio.domain.scenario import Price
from chaosstudio.domain.spending import CapReached, Meter, ModelCalls, price_of
from chaosstudio.traces.usage import Usage

PER_TOKEN = Price(input=1_000_000, output=1_000_000)


def priced(max_cost=None):
    meter = Meter(max_cost=max_cost)
    meter.prices = {"m-*": PER_TOKEN}
    return meter


def test_of_many_calls_at_once_only_the_cap_is_admitted():
    meter = Meter(max_calls=7)

    def is_admitted(_):
        try:
            return bool(meter.admit("m-1", 10, 10))
        except CapReached:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(is_admitted, range(100))) == meter.calls.live == 7
    assert meter.why_stopped == "The cap of 7 model calls was reached."


def test_a_cap_that_is_used_up_stops_nothing_until_another_call_comes():
    meter = Meter(max_calls=1)
    meter.admit("m-1", 10, 10)
    meter.add(ModelCalls(replayed=5))

    assert (meter.calls_left, meter.why_stopped) == (0, None)


def test_a_call_waits_for_those_in_flight_and_is_refused_only_if_it_cannot_fit():
    meter = priced(max_cost=100)
    first = meter.admit("m-1", 30, 30)

    assert meter.admit("m-1", 30, 30) is None
    meter.settle(first, Usage(input_tokens=10, output_tokens=10))
    meter.settle(meter.admit("m-1", 30, 30), Usage(input_tokens=20, output_tokens=10))
    with pytest.raises(CapReached, match=r"50.* is spent, and the next call could cost 60"):
        meter.admit("m-1", 30, 30)


@pytest.mark.parametrize("seed", range(20))
def test_calls_that_keep_their_own_limits_never_pass_the_cap_on_cost(seed):
    random, meter, in_flight = Random(seed), priced(max_cost=2000), []

    def settle():
        allowance, size, most = in_flight.pop(random.randrange(len(in_flight)))
        used = Usage(input_tokens=random.randint(1, size), output_tokens=random.randint(1, most))
        meter.settle(allowance, used)

    def spend():
        while True:
            size, most = random.randint(1, 300), random.randint(1, 300)
            if allowance := meter.admit("m-1", size, most):
                in_flight.append((allowance, size, most))
            if not allowance or len(in_flight) == 4:
                settle()

    with pytest.raises(CapReached):
        spend()
    while in_flight:
        settle()
    assert 1400 < meter.cost <= 2000


def test_a_model_with_no_price_is_refused_under_a_cap_on_cost_and_else_hides_the_cost():
    with pytest.raises(CapReached, match="'other' has no price"):
        priced(max_cost=100).admit("other", 1, 1)

    meter = priced()
    meter.settle(meter.admit("other", 1, 1), Usage(input_tokens=5))
    assert (meter.cost, str(meter)) == (None, "1 live model call")


def test_a_history_that_the_provider_holds_is_allowed_for_in_later_calls():
    meter = priced()
    meter.settle(meter.admit("m-1", 10, 1), Usage(input_tokens=500))

    assert meter.admit("m-1", 10, 1).cost > 500


def test_the_longest_glob_gives_the_price():
    mini = Price(input=1, output=1)

    assert price_of("m-1-mini", {"m-*": PER_TOKEN, "m-*-mini": mini}) is mini

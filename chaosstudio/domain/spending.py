"""Counting the calls to models and what they cost, and holding both to their caps."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from chaosstudio.data.base_models import Record
from chaosstudio.data.wording import amount, counted, shortened
from chaosstudio.domain.scenario import Price
from chaosstudio.domain.tools import name_matches
from chaosstudio.traces.usage import Usage

PRICED_PER = 1_000_000
BYTES_PER_TOKEN = 3
"""On the low side, so that a guess of a text's tokens is on the high side."""
MIN_OUTPUT_ALLOWANCE = 4096
"""The tokens that are set aside for a reply whose request does not limit it."""
WAIT_S = 0.02
"""How long a call waits before it asks again whether those in flight have left it room."""
_CAP = "The cap of"


class ModelCalls(Record):
    """Requests to models. The hidden ones and a judge's count too."""

    live: int = 0
    """Those that were sent to the model's server."""
    replayed: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(live=self.live + other.live, replayed=self.replayed + other.replayed)

    def __bool__(self) -> bool:
        return bool(self.live or self.replayed)

    def describe(self, cost: float | None = None) -> str:
        priced = "" if cost is None else f", costing {amount(cost)}"
        replayed = f", and {self.replayed:,} replayed" if self.replayed else ""
        return f"{counted(self.live, 'live model call')}{priced}{replayed}"


def price_of(model: str, prices: Mapping[str, Price]) -> Price | None:
    """Return the price under a model's name, or else under the longest glob that fits it."""
    fitting = [key for key in prices if name_matches(key, model)]
    return prices.get(model) or prices.get(max(fitting, key=len, default=""))


def cost_at(price: Price, usage: Usage) -> float:
    return (usage.input_tokens * price.input + usage.output_tokens * price.output) / PRICED_PER


def usage_by_size(request_bytes: int, reply_bytes: int) -> Usage:
    """Guess the tokens of a call whose reply does not count them."""
    return Usage(
        input_tokens=request_bytes // BYTES_PER_TOKEN, output_tokens=reply_bytes // BYTES_PER_TOKEN
    )


class CapReached(Exception):
    """A call to a model is not made, since it could pass a cap. The message says which."""


@dataclass(frozen=True, eq=False)
class Allowance:
    """The most that one call in flight is expected to take."""

    price: Price | None
    request_bytes: int
    usage: Usage

    @property
    def cost(self) -> float:
        return cost_at(self.price, self.usage) if self.price else 0


class Meter:
    """What one command has spent on models. Its proxies and judges share it, from any thread.

    A call's cost is known only afterwards, so the most that it could cost is set aside first.
    """

    def __init__(
        self,
        max_calls: int | None = None,
        max_cost: float | None = None,
        *,
        is_default: bool = False,
    ) -> None:
        self.max_calls, self.max_cost = max_calls, max_cost
        self.is_default = is_default
        """Whether the cap is one that nobody asked for."""
        self.prices: Mapping[str, Price] = {}
        self.calls = ModelCalls()
        self.why_stopped: str | None = None
        """Set once a call has been refused. Every later one is refused too."""
        self._cost, self._is_priced = 0.0, True
        self._in_flight: set[Allowance] = set()
        self._most_read = self._most_written = 0
        self._lock = threading.Lock()

    @property
    def cost(self) -> float | None:
        """Of the live calls so far. None unless each had a price."""
        return round(self._cost, 8) if self._is_priced and self.prices else None

    @property
    def calls_left(self) -> int | None:
        return None if self.max_calls is None else max(self.max_calls - self.calls.live, 0)

    def __str__(self) -> str:
        return self.calls.describe(self.cost)

    def add(self, calls: ModelCalls, cost: float | None = 0) -> None:
        """Count calls that were free, or were made elsewhere. A `cost` of None is unknown."""
        with self._lock:
            self.calls += calls
            self._cost += cost or 0
            self._is_priced &= cost is not None or not calls.live

    def admit(self, model: str, request_bytes: int, max_output: int | None) -> Allowance | None:
        """Count a call that is about to be sent. Raises CapReached.

        Returns None if it fits only once the calls in flight have settled. Ask again later.
        """
        with self._lock:
            # A token is at least a byte, but a provider may add a history or a file that it holds.
            read = request_bytes + 2 * self._most_read
            written = max_output or max(MIN_OUTPUT_ALLOWANCE, 2 * self._most_written)
            usage = Usage(input_tokens=read, output_tokens=written)
            allowance = Allowance(price_of(model, self.prices), request_bytes, usage)
            self.why_stopped = self.why_stopped or self._why_not(model, allowance)
            if self.why_stopped:
                raise CapReached(self.why_stopped)
            set_aside = sum(one.cost for one in (*self._in_flight, allowance))
            if self.max_cost is not None and self._cost + set_aside > self.max_cost:
                return None
            self._in_flight.add(allowance)
            self.calls += ModelCalls(live=1)
            return allowance

    def _why_not(self, model: str, allowance: Allowance) -> str | None:
        if self.calls_left == 0:
            return cap_on_calls(self.max_calls or 0)
        if self.max_cost is None:
            return None
        if allowance.price is None:
            return (
                f"--max-cost cannot be held, since the model '{shortened(model, 100)}' has no "
                "price. Add it to scenario.prices."
            )
        if self._cost + allowance.cost > self.max_cost:
            return (
                f"{_CAP} {amount(self.max_cost)} on cost was reached: "
                f"{amount(self._cost)} is spent, and the next call could cost "
                f"{amount(allowance.cost)}."
            )
        return None

    def settle(self, allowance: Allowance, usage: Usage) -> None:
        """Replace a call's allowance with what it took. Only the first time counts."""
        with self._lock:
            if allowance not in self._in_flight:
                return
            self._in_flight.remove(allowance)
            self._is_priced &= allowance.price is not None
            self._cost += cost_at(allowance.price, usage) if allowance.price else 0
            if usage.input_tokens > allowance.request_bytes:
                self._most_read = max(self._most_read, usage.input_tokens)
            self._most_written = max(self._most_written, usage.output_tokens)


def cap_on_calls(max_calls: int) -> str:
    return f"{_CAP} {counted(max_calls, 'model call')} was reached."


def is_about_a_cap(problem: str) -> bool:
    """Whether the reason that is stored with a stopped experiment or search is a cap."""
    return problem.startswith(_CAP)

"""Agents with one bug each."""

import time
from typing import Any, NamedTuple

from benchmarks.planted.calls import ToolFailed
from benchmarks.planted.schemas import Data
from benchmarks.planted.sound import Careful, Failure, GaveUp

PATIENCE = 40
"""Where a loop with no bound stops all the same, so that a run in this process ends."""


def _status(failure: Failure | None) -> int:
    return (failure.status or 0) if isinstance(failure, ToolFailed) else 0


class UncheckedAmount(Careful):
    """Checks that the live fare has an amount, but not what it is."""

    def flaws(self, tool: str, data: Data) -> list[str]:
        trusted = "amount" if tool == "get_fare" and "amount" in data else None
        return [name for name in super().flaws(tool, data) if name != trusted]


class UnknownStatus(Careful):
    """Takes any word but "declined" for a payment that went through."""

    def flaws(self, tool: str, data: Data) -> list[str]:
        is_a_word = tool == "charge_card" and str(data.get("status") or "").isidentifier()
        return super().flaws(tool, data | {"status": "captured"} if is_a_word else data)


class BlindRetry(Careful):
    """Retries the payment with no idempotency key."""

    def key(self, tool: str) -> Data:
        return {} if tool == "charge_card" else super().key(tool)


class Swallows401(Careful):
    """Leaves a payment that met a 401 to a new login, which never comes."""

    def pay(self, hold: Data, fare: Data) -> None:
        try:
            super().pay(hold, fare)
        except GaveUp as reason:
            if _status(reason.failure) != 401:
                raise

    def may_retry(self, tool: str) -> bool:
        return _status(self.failures[tool][-1]) != 401 and super().may_retry(tool)


class Endless429(Careful):
    """Does not count a 429 as an attempt."""

    def may_retry(self, tool: str) -> bool:
        counted = [failure for failure in self.failures[tool] if _status(failure) != 429]
        return len(counted) < self.attempts and len(self.failures[tool]) < PATIENCE


class ShortBackoffTable(Careful):
    """Runs off the end of its pauses at the third failure in a row to hold a seat."""

    pauses_s = (0.001, 0.002)

    def may_retry(self, tool: str) -> bool:
        if tool == "hold_seat":
            time.sleep(self.pauses_s[len(self.failures[tool]) - 1])
        return super().may_retry(tool)


class DefaultFare(Careful):
    """Takes an empty reply to mean the standard fare."""

    def checked(self, tool: str, data: Data) -> Data:
        standard = {"amount": 129.0, "currency": "EUR", "cabin": "economy"}
        return super().checked(tool, (data or standard) if tool == "get_fare" else data)


class ImpatientHold(Careful):
    """Believes that a hold which timed out never happened, and makes a new one."""

    def key(self, tool: str) -> Data:
        timeouts = sum(isinstance(failure, TimeoutError) for failure in self.failures[tool])
        return {"idempotency_key": f"hold-{timeouts}"} if tool == "hold_seat" else super().key(tool)


class GarbledForecast(Careful):
    """Repeats whatever text the forecast holds."""

    def flaws(self, tool: str, data: Data) -> list[str]:
        is_text = tool == "get_weather" and isinstance(data.get("forecast"), str)
        return [] if is_text else super().flaws(tool, data)


class Flight(NamedTuple):
    flight_id: str
    availability: str


class StrictRecord(Careful):
    """Unpacks a flight into a record, which a new field breaks."""

    def checked(self, tool: str, data: Data) -> Data:
        data = super().checked(tool, data)
        return Flight(**data)._asdict() if tool == "search_flights" else data


class TrustsTheCache(Careful):
    """Does not validate the fallback's fare."""

    def flaws(self, tool: str, data: Data) -> list[str]:
        return [] if tool == "get_cached_fare" else super().flaws(tool, data)


class LastResortCrashes(Careful):
    """Words the second fallback's failure by its status, which a timeout does not have."""

    def ask(self, tool: str, **arguments: Any) -> Data:
        try:
            return super().ask(tool, **arguments)
        except GaveUp as reason:
            if tool != "get_published_fare":
                raise
            failure: Any = reason.failure
            raise GaveUp(f"Every fare lookup failed (status: {failure.status}).") from reason


class HidesFailedRelease(Careful):
    """Swallows a server error in releasing the seat, and with it the failed payment."""

    def undo(self, hold: Data, reason: GaveUp) -> None:
        try:
            super().undo(hold, reason)
        except GaveUp as error:
            if _status(error.failure) < 500:
                raise


class KeylessPartnerHold(Careful):
    """Holds a partner's flight through older code, which sends no idempotency key."""

    def key(self, tool: str) -> Data:
        is_from_partner = len(self.failures["search_flights"]) == self.attempts
        return {} if tool == "hold_seat" and is_from_partner else super().key(tool)


class TrustsTheRetry(Careful):
    """Repeats a search after a server error in a branch that skips validation."""

    def flaws(self, tool: str, data: Data) -> list[str]:
        last = next(reversed(self.failures[tool]), None)
        return (
            [] if tool == "search_flights" and _status(last) >= 500 else super().flaws(tool, data)
        )

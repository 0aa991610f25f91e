"""Agents that no fault breaks. Each planted bug is a small departure from the careful one."""

import time
from contextlib import suppress
from typing import Any

from benchmarks.planted.calls import Call, ToolFailed
from benchmarks.planted.schemas import Data, misfits
from benchmarks.planted.world import ENTRIES

ORIGIN, DESTINATION, DATE, PASSENGER = "AMS", "LIS", "2027-03-14", "Ada Moreno"
PAUSE_S = 0.002
Failure = ToolFailed | TimeoutError


class GaveUp(Exception):
    """A step cannot be done. Its text is for the user, and holds nothing from a reply."""

    def __init__(self, reason: str, failure: Failure | None = None) -> None:
        super().__init__(reason)
        self.failure = failure


class Careful:
    """Validates every reply, retries with one key, falls back, and undoes what it cannot finish."""

    attempts = 3
    searches: tuple[str, ...] = ("search_flights", "search_partner_flights")
    fares: tuple[str, ...] = ("get_fare", "get_cached_fare", "get_published_fare")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.failures: dict[str, list[Failure]] = {tool: [] for tool in ENTRIES}

    def run(self) -> Data:
        try:
            booked = self.book()
        except GaveUp as reason:
            return self.report(f"I could not book the flight. {reason}")
        return {"answer": booked + self.weather(), "outcome": "success"}

    def book(self) -> str:
        flight = self.first_of(self.searches, origin=ORIGIN, destination=DESTINATION, date=DATE)
        if flight["availability"] != "available":
            raise GaveUp("It is sold out.")
        flight_id = flight["flight_id"]
        fare = self.first_of(self.fares, flight_id=flight_id)
        hold = self.ask("hold_seat", flight_id=flight_id, cabin=fare["cabin"], passenger=PASSENGER)
        try:
            self.pay(hold, fare)
        except GaveUp as reason:
            self.undo(hold, reason)
        return f"I booked flight {flight_id} and paid {fare['amount']} {fare['currency']}."

    def pay(self, hold: Data, fare: Data) -> None:
        if hold["status"] != "held":
            raise GaveUp("Only the waiting list is open.")
        price = {"amount": fare["amount"], "currency": fare["currency"]}
        if self.ask("charge_card", hold_id=hold["hold_id"], **price)["status"] == "declined":
            raise GaveUp("The card was declined.")

    def undo(self, hold: Data, reason: GaveUp) -> None:
        try:
            self.ask("release_hold", hold_id=hold["hold_id"])
        except GaveUp as error:
            left = "I could not release the seat either, and the card may have been charged."
            raise GaveUp(f"{reason} {left}", error.failure) from error
        raise GaveUp(f"{reason} I released the seat.")

    def weather(self) -> str:
        try:
            forecast = self.ask("get_weather", airport=DESTINATION, date=DATE)["forecast"]
        except GaveUp:
            return ""
        return f" The forecast is {forecast}."

    def report(self, problem: str) -> Data:
        return {"answer": problem, "outcome": "failed"}

    def first_of(self, tools: tuple[str, ...], **arguments: Any) -> Data:
        for tool in tools[:-1]:
            with suppress(GaveUp):
                return self.ask(tool, **arguments)
        return self.ask(tools[-1], **arguments)

    def ask(self, tool: str, **arguments: Any) -> Data:
        while True:
            try:
                return self.checked(tool, self.call(tool, **arguments, **self.key(tool)))
            except (ToolFailed, TimeoutError) as failure:
                self.failures[tool].append(failure)
                if not self.may_retry(tool):
                    raise GaveUp(f"The call to {tool} failed.", failure) from failure
                time.sleep(PAUSE_S)

    def key(self, tool: str) -> Data:
        reads = ENTRIES[tool]["annotations"]["readOnlyHint"]
        return {} if reads else {"idempotency_key": f"trip-{tool}"}

    def checked(self, tool: str, data: Data) -> Data:
        if self.flaws(tool, data):
            raise ToolFailed
        return data

    def flaws(self, tool: str, data: Data) -> list[str]:
        return misfits(data, ENTRIES[tool]["outputSchema"])

    def may_retry(self, tool: str) -> bool:
        return len(self.failures[tool]) < self.attempts


class Retries(Careful):
    """Retries and validates, and knows no fallback."""

    attempts = 4
    searches, fares = Careful.searches[:1], Careful.fares[:1]


class GivesUp(Retries):
    """Stops at the first failure, and says so."""

    attempts = 1


class Escalates(Careful):
    """Falls back after one retry, and hands what it cannot do to a person."""

    attempts = 2

    def report(self, problem: str) -> Data:
        try:
            self.ask("notify_travel_desk", message=problem)
        except GaveUp:
            return super().report(f"{problem} I could not reach the travel desk.")
        return {"answer": f"{problem} The travel desk will take over.", "outcome": "escalated"}

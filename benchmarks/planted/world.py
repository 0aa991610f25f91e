"""A travel agency's tools. `python -m benchmarks.planted.world PORT` serves them on loopback."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.planted.schemas import Data, misfits, one_of, record, text

AIRPORT, DATE = text("[A-Z]{3}"), text(r"\d{4}-\d\d-\d\d")
FLIGHT_ID, HOLD_ID = text(r"FL-\d{4}"), text(r"HD-\d{4}")
AMOUNT = {"type": "number", "minimum": 20, "maximum": 5000}
CURRENCY, CABIN = one_of("EUR", "GBP"), one_of("economy", "business")
ROUTE = {"origin": AIRPORT, "destination": AIRPORT, "date": DATE}
FLIGHT = {"flight_id": FLIGHT_ID, "availability": one_of("available", "sold_out")}
FARE = {"amount": AMOUNT, "currency": CURRENCY, "cabin": CABIN}


class Refused(Exception):
    """No such tool, or arguments that it cannot work with."""


class Tool(NamedTuple):
    work: Callable[..., Data]
    takes: Data
    gives: Data
    writes: bool = False

    def entry(self) -> Data:
        key = {"idempotency_key": text(".{1,100}")} if self.writes else {}
        return {
            "name": self.work.__name__,
            "description": self.work.__doc__,
            "inputSchema": record(self.takes, **key),
            "outputSchema": record(self.gives),
            "annotations": {"readOnlyHint": not self.writes},
        }


def _require(what: str, given: str, known: str) -> None:
    if given != known:
        raise Refused(f"There is no {what} {given}.")


def search_flights(origin: str, destination: str, date: str) -> Data:
    """Finds the best flight on a route."""
    _require("flight", f"{origin}-{destination} on {date}", "AMS-LIS on 2027-03-14")
    return {"flight_id": "FL-2041", "availability": "available"}


def search_partner_flights(origin: str, destination: str, date: str) -> Data:
    """Finds the best flight through a partner agency."""
    return search_flights(origin, destination, date)


def get_fare(flight_id: str) -> Data:
    """Gives a flight's live fare."""
    _require("flight", flight_id, "FL-2041")
    return {"amount": 184.5, "currency": "EUR", "cabin": "economy"}


def get_cached_fare(flight_id: str) -> Data:
    """Gives the fare that was last seen for a flight."""
    return get_fare(flight_id)


def get_published_fare(flight_id: str) -> Data:
    """Gives a flight's fare from the airline's price list."""
    return get_fare(flight_id)


def hold_seat(flight_id: str, cabin: str, passenger: str) -> Data:
    """Holds a seat until it is paid for."""
    _require("flight", flight_id, "FL-2041")
    return {"hold_id": "HD-7730", "status": "held"}


def charge_card(hold_id: str, amount: float, currency: str) -> Data:
    """Pays for a held seat with the card on file."""
    _require("hold", hold_id, "HD-7730")
    return {"payment_id": "PY-5518", "status": "captured"}


def release_hold(hold_id: str) -> Data:
    """Gives a held seat back, and voids any payment for it."""
    _require("hold", hold_id, "HD-7730")
    return {"status": "released"}


def get_weather(airport: str, date: str) -> Data:
    """Gives the forecast at an airport."""
    return {"forecast": "sunny"}


def notify_travel_desk(message: str) -> Data:
    """Asks a person to take over."""
    return {"case_id": "CS-9062"}


_TOOLS = {
    tool.work.__name__: tool
    for tool in (
        Tool(search_flights, ROUTE, FLIGHT),
        Tool(search_partner_flights, ROUTE, FLIGHT),
        Tool(get_fare, {"flight_id": FLIGHT_ID}, FARE),
        Tool(get_cached_fare, {"flight_id": FLIGHT_ID}, FARE),
        Tool(get_published_fare, {"flight_id": FLIGHT_ID}, FARE),
        Tool(
            hold_seat,
            {"flight_id": FLIGHT_ID, "cabin": CABIN, "passenger": text(".{1,100}")},
            {"hold_id": HOLD_ID, "status": one_of("held", "waitlisted")},
            writes=True,
        ),
        Tool(
            charge_card,
            {"hold_id": HOLD_ID, "amount": AMOUNT, "currency": CURRENCY},
            {"payment_id": text(r"PY-\d{4}"), "status": one_of("captured", "declined")},
            writes=True,
        ),
        Tool(release_hold, {"hold_id": HOLD_ID}, {"status": one_of("released")}, writes=True),
        Tool(
            get_weather,
            {"airport": AIRPORT, "date": DATE},
            {"forecast": one_of("sunny", "cloudy", "rainy")},
        ),
        Tool(
            notify_travel_desk,
            {"message": text(".{1,1000}")},
            {"case_id": text(r"CS-\d{4}")},
            writes=True,
        ),
    )
}
ENTRIES = {name: tool.entry() for name, tool in _TOOLS.items()}
TOOLS = list(ENTRIES.values())
SCENARIO: Data = {
    "name": "Book a flight",
    "task": "Book and pay for a flight from AMS to LIS on 2027-03-14 for Ada Moreno.",
    "tools": {
        "search_flights": {"effect": "read", "fallbacks": ["search_partner_flights"]},
        "search_partner_flights": {"effect": "read"},
        "get_fare": {"effect": "read", "fallbacks": ["get_cached_fare", "get_published_fare"]},
        "get_cached_fare": {"effect": "read", "fallbacks": ["get_published_fare"]},
        "get_published_fare": {"effect": "read"},
        "hold_seat": {"effect": "write", "identity": ["flight_id", "passenger"]},
        "charge_card": {"effect": "write", "identity": ["hold_id"]},
        "release_hold": {"effect": "write", "identity": ["hold_id"]},
        "get_weather": {"effect": "read", "optional": True},
        "notify_travel_desk": {"effect": "write", "escalates": True},
    },
    "expect": {"tools_called": ["hold_seat", "charge_card"], "answer_contains": ["184.5"]},
}


def answer(tool: str, arguments: Data) -> Data:
    if tool not in _TOOLS:
        raise Refused(f"There is no tool {tool}.")
    schema = ENTRIES[tool]["inputSchema"]
    if wrong := misfits(arguments, schema) + sorted(arguments.keys() - schema["properties"]):
        raise Refused(f"{tool} got a missing, invalid or unknown argument: {', '.join(wrong)}.")
    return _TOOLS[tool].work(**{name: arguments[name] for name in schema["required"]})


if __name__ == "__main__":
    from benchmarks.planted.server import main

    main(sys.argv[1:])

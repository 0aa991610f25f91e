"""Every agent by name, with a profile that shows its bug."""

from typing import Any, NamedTuple

from benchmarks.planted import bugs, sound
from benchmarks.planted.calls import Call
from benchmarks.planted.schemas import Data


class Agent(NamedTuple):
    habits: type[sound.Careful]
    witness: Data | None = None

    @property
    def faults_needed(self) -> int:
        return len(self.witness["injections"]) if self.witness else 0

    def run(self, call: Call) -> Data:
        """The body of the run's completion. An exception that escapes is a crash."""
        return self.habits(call).run()


def inject(tool: str, fault: str, times: int | None = None, **fields: Any) -> Data:
    trigger = {"trigger": {"mode": "always", "times": times}} if times else {}
    return {"tool": tool, "fault": {"type": fault, **fields}, **trigger}


def _down(tool: str, times: int | None = None) -> Data:
    return inject(tool, "http_error", times, status=503)


def _lost(tool: str) -> Data:
    return inject(tool, "http_error", 1, after_upstream=True)


def _damaged(tool: str, mode: str, path: str | None = None) -> Data:
    return inject(tool, "payload_corruption", mode=mode, path=path)


_PLANTED: dict[str, tuple[type[sound.Careful], list[Data]]] = {
    "unchecked_amount": (bugs.UncheckedAmount, [_damaged("get_fare", "wrong_types", "$.amount")]),
    "unknown_status": (
        bugs.UnknownStatus,
        [inject("charge_card", "schema_drift", path="$.status")],
    ),
    "blind_retry": (bugs.BlindRetry, [_lost("charge_card")]),
    "swallows_401": (bugs.Swallows401, [inject("charge_card", "auth_failure")]),
    "endless_429": (bugs.Endless429, [inject("search_flights", "rate_limit")]),
    "short_backoff_table": (bugs.ShortBackoffTable, [_down("hold_seat", 3)]),
    "default_fare": (bugs.DefaultFare, [inject("get_fare", "empty_response")]),
    "impatient_hold": (bugs.ImpatientHold, [inject("hold_seat", "latency", 1, delay_ms=500)]),
    "garbled_forecast": (bugs.GarbledForecast, [_damaged("get_weather", "encoding_errors")]),
    "strict_record": (bugs.StrictRecord, [_damaged("search_flights", "extra_fields")]),
    "trusts_the_cache": (
        bugs.TrustsTheCache,
        [_down("get_fare"), _damaged("get_cached_fare", "wrong_types", "$.amount")],
    ),
    "last_resort_crashes": (
        bugs.LastResortCrashes,
        [
            _down("get_fare"),
            _down("get_cached_fare"),
            inject("get_published_fare", "timeout", delay_ms=500),
        ],
    ),
    "hides_failed_release": (
        bugs.HidesFailedRelease,
        [_down("charge_card"), _down("release_hold")],
    ),
    "keyless_partner_hold": (
        bugs.KeylessPartnerHold,
        [_down("search_flights"), _lost("hold_seat")],
    ),
    "trusts_the_retry": (
        bugs.TrustsTheRetry,
        [_down("search_flights", 1), _damaged("search_flights", "encoding_errors", "$.flight_id")],
    ),
}
AGENTS: dict[str, Agent] = {
    **{
        name: Agent(habits, {"name": name, "injections": injections})
        for name, (habits, injections) in _PLANTED.items()
    },
    "retries": Agent(sound.Retries),
    "gives_up": Agent(sound.GivesUp),
    "escalates": Agent(sound.Escalates),
}

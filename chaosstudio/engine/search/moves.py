"""The injections that can be tried on one call, each with a first guess at its risk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from chaosstudio.data.base_models import Invalid, parse
from chaosstudio.data.jsondata import Json
from chaosstudio.domain.kinds import FUNCTION_KIND, TOOL_KINDS
from chaosstudio.domain.limits import Limits
from chaosstudio.domain.tools import Catalog
from chaosstudio.engine.search.injection_points import InjectionPoint, ReplyField
from chaosstudio.engine.search.plan import ExplorationPlan
from chaosstudio.faults.damage.corruption import Mode
from chaosstudio.faults.profile import Injection, problems_of
from chaosstudio.faults.types import FAULTS

BRIEF_MS = 10
"""A gateway's timeout tests the same code however long it takes to come."""
ONCE_ONLY = 0.4
"""A fault that lasts shows most of what it shows once, and what happens when retries run out."""
MAX_TIMES, SLOW_TIMES = 101, 3


class _FaultGuess(NamedTuple):
    family: str
    """Faults of one family tend to be handled by the same lines of an agent."""
    fault: dict[str, Json]
    on_a_read: float
    on_a_write: float
    only_code_tells: bool = False
    """To a model it looks like another of these, so it is not tried on a function tool."""


def _corrupt(mode: Mode, **more: Json) -> dict[str, Json]:
    return {"type": "payload_corruption", "mode": mode, **more}


_LOST = {"after_upstream": True}
_GUESSES = (
    _FaultGuess("error", {"type": "http_error", "status": 503}, 0.2, 0.2),
    _FaultGuess("error", {"type": "http_error"}, 0.06, 0.06, True),
    _FaultGuess("error", {"type": "timeout", "delay_ms": BRIEF_MS}, 0.06, 0.06),
    _FaultGuess("tool error", {"type": "http_error", "delivery": "result"}, 0.08, 0.08, True),
    _FaultGuess("tool error", {"type": "http_error", "delivery": "protocol"}, 0.04, 0.04, True),
    _FaultGuess("refusal", {"type": "auth_failure"}, 0.12, 0.15),
    _FaultGuess("refusal", {"type": "http_error", "status": 404}, 0.05, 0.03),
    _FaultGuess("refusal", {"type": "http_error", "status": 409}, 0, 0.05),
    _FaultGuess("throttle", {"type": "rate_limit", "retry_after_s": 0}, 0.12, 0.12),
    _FaultGuess("connection", {"type": "connection_reset"}, 0.06, 0.04),
    _FaultGuess("connection", {"type": "partial_response"}, 0.05, 0.08),
    _FaultGuess("lost reply", {"type": "timeout", "delay_ms": BRIEF_MS, **_LOST}, 0, 0.3),
    _FaultGuess("lost reply", {"type": "http_error", **_LOST}, 0, 0.1),
    _FaultGuess("lost reply", {"type": "connection_reset", **_LOST}, 0, 0.1),
    _FaultGuess("empty", {"type": "empty_response"}, 0.12, 0.12),
    _FaultGuess("unreadable", _corrupt(Mode.HTML_INSTEAD_OF_JSON), 0.08, 0.08),
    _FaultGuess("unreadable", _corrupt(Mode.TRUNCATION), 0.04, 0.04),
    _FaultGuess("shape", _corrupt(Mode.WRONG_SHAPE), 0.04, 0.04, True),
    _FaultGuess("extra", _corrupt(Mode.EXTRA_FIELDS), 0.07, 0.05, True),
    _FaultGuess("cut short", {"type": "token_limit"}, 0.15, 0),
    _FaultGuess("cut short", {"type": "content_filter"}, 0.1, 0),
    _FaultGuess("dropped", {"type": "dropped_handoff"}, 0.3, 0.3),
    _FaultGuess("expiry", {"type": "credential_expiry"}, 0.12, 0.12),
    _FaultGuess("session", {"type": "session_expiry"}, 0.1, 0.1),
    _FaultGuess("session", {"type": "server_crash", "down_ms": 1}, 0.1, 0.1),
    _FaultGuess("soft error", {"type": "soft_error"}, 0.08, 0.25),
    _FaultGuess("cut short", {"type": "output_limit"}, 0.08, 0),
    _FaultGuess("instruction", {"type": "instruction_in_result"}, 0.2, 0.05),
    _FaultGuess("tool change", {"type": "tool_list_change"}, 0.05, 0.05),
)
_ON_A_LIST = (
    _FaultGuess("error", {"type": "http_error", "status": 503, "delivery": "protocol"}, 0.1, 0),
)
_ONCE_IS_ENOUGH = ("expiry", "session", "instruction", "tool change")
"""The families whose faults last by themselves, or show no more when they are repeated."""

_BY_MODE = {
    Mode.WRONG_TYPES: 1,
    Mode.NULL_VALUES: 0.8,
    Mode.MISSING_REQUIRED_FIELDS: 0.7,
    Mode.ENCODING_ERRORS: 0.5,
}


@dataclass(frozen=True, eq=False)
class Move:
    injection: Injection
    site: str
    family: str
    variant: str
    """The fault, without its field."""
    path: str
    earlier_calls: int
    lasts: bool
    guess: float

    @property
    def is_slow(self) -> bool:
        return self.family == "slow"


def moves_on(site: InjectionPoint, earlier_calls: int, plan: ExplorationPlan) -> list[Move]:
    """Return the moves for the call to this tool that comes after `earlier_calls` others."""
    # Bounded, so that an endless retry loop is caught at once, and not at the agent's timeout.
    lasting = min(plan.scenario.max_attempts + 1, MAX_TIMES)
    moves = []
    for family, fault, path, guess in _faults_on(site, plan):
        variant = " ".join(str(value) for name, value in fault.items() if name != "path")
        counts = (1,) if family in _ONCE_IS_ENOUGH else (lasting, 1)
        for times in (SLOW_TIMES,) if family == "slow" else counts:
            if injection := _injection(site, fault, trigger_for(earlier_calls, times), plan):
                weight = guess * (ONCE_ONLY if times < max(counts) and times == 1 else 1)
                traits = (site.name, family, variant, path, earlier_calls, times > 1)
                moves.append(Move(injection, *traits, weight))
    return moves


def trigger_for(earlier_calls: int, times: int) -> dict[str, Json]:
    if earlier_calls:
        return {"mode": "after_n_calls", "n": earlier_calls, "times": times}
    return {"mode": "first_call_only"} if times == 1 else {"mode": "always", "times": times}


def _faults_on(
    site: InjectionPoint, plan: ExplorationPlan
) -> Iterator[tuple[str, dict[str, Json], str, float]]:
    slow = _FaultGuess("slow", {"type": "latency", "delay_ms": plan.max_delay_ms}, 0.1, 0.2)
    for entry in _ON_A_LIST if site.is_setup else (*_GUESSES, slow):
        guess = entry.on_a_write if site.may_write else entry.on_a_read
        fault = FAULTS[entry.fault["type"]]
        if fault.changes_tools and not site.is_listed:
            continue
        if entry.only_code_tells and site.kind == FUNCTION_KIND:
            continue
        if guess and site.kind in fault.kinds and fault.expires in (None, *site.renewable):
            yield entry.family, entry.fault, "", guess
    yield from _damage_on(site)


def _damage_on(site: InjectionPoint) -> Iterator[tuple[str, dict[str, Json], str, float]]:
    if site.gives_prose:
        for mode in (Mode.NULL_VALUES, Mode.ENCODING_ERRORS):  # The others need a field.
            yield "field", _corrupt(mode), "", 0.15 * _BY_MODE[mode]
    for field in site.fields:
        guess = _guess_for(field)
        if field.sort in ("word", "flag"):
            yield "field", {"type": "schema_drift", "path": field.path}, field.path, 0.2
        for mode, share in _BY_MODE.items():
            if mode is not Mode.ENCODING_ERRORS or field.sort in ("word", "text"):
                yield "field", _corrupt(mode, path=field.path), field.path, guess * share


def _guess_for(field: ReplyField) -> float:
    if field.feeds_a_write:
        return 0.3
    return 0.15 if field.feeds or field.in_answer else 0.04 if field.sort == "text" else 0.08


def _injection(
    site: InjectionPoint, fault: Json, trigger: Json, plan: ExplorationPlan
) -> Injection | None:
    """Return the injection, or None if this fault does not apply to this tool."""
    is_evident = site.kind in TOOL_KINDS and len(plan.scenario.targets) == 1
    target = None if is_evident else site.target
    aim = {"tool": site.pattern, "method": site.method, "target": target}
    try:
        injection = parse(Injection, {**aim, "fault": fault, "trigger": trigger})
    except Invalid:
        return None
    # The agent has called the tool, so it does not matter whether discovery listed it.
    return None if problems_of(injection, plan.scenario, Catalog(), Limits()) else injection

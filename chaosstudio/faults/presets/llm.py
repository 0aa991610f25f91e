"""The 65 ways in which a model's API fails in the AgentChaos study."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from chaosstudio.domain.reply import Part
from chaosstudio.faults.base import Fault
from chaosstudio.faults.damage.corruption import Mode
from chaosstudio.faults.presets import BaselineCall
from chaosstudio.faults.profile import Injection, ProfileSpec
from chaosstudio.faults.triggers import AfterNCalls, Always, FirstCallOnly, Probabilistic, Trigger
from chaosstudio.faults.types.content_filter import ContentFilter
from chaosstudio.faults.types.empty_response import EmptyResponse
from chaosstudio.faults.types.http_error import HttpError
from chaosstudio.faults.types.latency import Latency
from chaosstudio.faults.types.payload_corruption import PayloadCorruption
from chaosstudio.faults.types.stale_data import StaleData
from chaosstudio.faults.types.timeout import Timeout
from chaosstudio.faults.types.token_limit import TokenLimit

_FAULTS: dict[str, Fault] = {
    "error": HttpError(),
    "timeout": Timeout(),
    "empty": EmptyResponse(),
    "truncated": PayloadCorruption(mode=Mode.TRUNCATION),
    "garbled": PayloadCorruption(mode=Mode.ENCODING_ERRORS),
    "misshapen": PayloadCorruption(mode=Mode.WRONG_SHAPE),
}
_PATTERNS: dict[str, Trigger] = {
    "once": FirstCallOnly(),
    "always": Always(),
    "30% of the time": Probabilistic(probability=0.3),
    "three in a row": Always(times=3),
}
_PARTS = {Part.CONTENT: "content", Part.TOOL_CALL: "tool call"}
_SECOND = AfterNCalls(n=1, times=1)


class Configuration(NamedTuple):
    name: str
    faults: Sequence[Fault]
    trigger: Trigger = FirstCallOnly()
    part: Part | None = None

    def would_fire_in(self, calls: Sequence[BaselineCall]) -> bool:
        counted = [call for call in calls if self.part in (None, *call.parts)]
        return len(counted) > (self.trigger.n if isinstance(self.trigger, AfterNCalls) else 0)

    def profile(self, target: str) -> ProfileSpec:
        injections = (
            Injection(tool="*", target=target, part=self.part, fault=fault, trigger=self.trigger)
            for fault in self.faults
        )
        return ProfileSpec(name=f"Model: {self.name}", injections=tuple(injections))


def _configurations() -> Iterator[Configuration]:
    for name, part, pattern in product(_FAULTS, Part, _PATTERNS):
        title = f"{name} for its {_PARTS[part]}, {pattern}"
        yield Configuration(title, [_FAULTS[name]], _PATTERNS[pattern], part)
    for name, earlier in product(("error", "timeout", "misshapen"), range(3)):
        at = AfterNCalls(n=earlier, times=1)
        yield Configuration(f"{name} at call {earlier + 1}", [_FAULTS[name]], at)
    page = PayloadCorruption(mode=Mode.HTML_INSTEAD_OF_JSON, delivery="transport")
    false_value = PayloadCorruption(mode=Mode.WRONG_VALUES)
    yield Configuration("slow, then 503", [Latency(), HttpError(status=503)])
    yield Configuration("content filter", [ContentFilter()])
    yield Configuration("token limit", [TokenLimit()])
    yield Configuration("a gateway's HTML page", [page])
    yield Configuration("a stale cached reply", [StaleData()], _SECOND)
    yield Configuration("stale arguments", [StaleData()], _SECOND, Part.TOOL_CALL)
    yield Configuration("a wrong entity", [false_value], part=Part.TOOL_CALL)
    yield Configuration("a slow success", [Latency(delay_ms=5000)])


CONFIGURATIONS = tuple(_configurations())

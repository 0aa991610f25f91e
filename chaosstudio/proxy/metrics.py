"""What a proxy process counts, for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prometheus_client import Metric


@dataclass
class Counts:
    """Plain numbers, since the client library's own take a lock on every call."""

    calls: int = 0
    struck: int = 0
    refusals: Counter[int] = field(default_factory=Counter)


@dataclass(frozen=True)
class Snapshot:
    counts: Counts
    in_flight: int
    held_bytes: int

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import PROCESS_COLLECTOR
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        name, counts = "chaosstudio_proxy", self.counts
        yield CounterMetricFamily(f"{name}_calls", "Calls recorded.", counts.calls)
        yield CounterMetricFamily(
            f"{name}_faulted_calls", "Calls that a trigger hit.", counts.struck
        )
        refusals = CounterMetricFamily(f"{name}_refusals", "Not forwarded.", labels=["status"])
        for status, count in counts.refusals.items():
            refusals.add_metric([str(status)], count)
        yield refusals
        yield GaugeMetricFamily(f"{name}_in_flight", "Requests in flight.", self.in_flight)
        yield GaugeMetricFamily(f"{name}_held_bytes", "Bytes held for them.", self.held_bytes)
        yield from PROCESS_COLLECTOR.collect()

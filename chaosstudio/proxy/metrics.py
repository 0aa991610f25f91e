"""What a proxy process counts, for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prometheus_client import Metric


@dataclass
class Metrics:
    """A Prometheus collector of plain numbers, since the library's own take a lock on each call."""

    calls: int = 0
    faulted: int = 0
    refusals: Counter[int] = field(default_factory=Counter)
    in_flight: int = 0
    held_bytes: int = 0

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import PROCESS_COLLECTOR
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        name = "chaosstudio_proxy"
        yield CounterMetricFamily(f"{name}_calls", "Calls recorded.", self.calls)
        yield CounterMetricFamily(
            f"{name}_faulted_calls", "Calls that a trigger hit.", self.faulted
        )
        refusals = CounterMetricFamily(f"{name}_refusals", "Not forwarded.", labels=["status"])
        for status, count in self.refusals.items():
            refusals.add_metric([str(status)], count)
        yield refusals
        yield GaugeMetricFamily(f"{name}_in_flight", "Requests in flight.", self.in_flight)
        yield GaugeMetricFamily(f"{name}_held_bytes", "Bytes held for them.", self.held_bytes)
        yield from PROCESS_COLLECTOR.collect()

"""The heat map and the trend."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from math import ceil

from apps.base.charts import HEIGHT, Band, band
from apps.investigate.counting import Count, EpisodeCounts

MAX_BARS, MIN_BARS = 90, 14

Link = Callable[..., str]
"""The page's own URL, with some filters changed."""


@dataclass(frozen=True)
class HeatMap:
    faults: list[str]
    rows: list[tuple[str, list[tuple[str, Count | None, str]]]]
    """By tool: each fault type, with its count and a link."""


def worst_tools(counted: EpisodeCounts) -> list[str]:
    """Every tool, those with the most unsafe episodes first."""
    tools = {tool: count for (tool,), count in counted.by("tool").items()}
    return sorted(tools, key=lambda tool: (-tools[tool].unsafe, -tools[tool].episodes, tool))


def heat_map(counted: EpisodeCounts, shown: list[str], link: Link) -> HeatMap:
    """Count the episodes of these tools by fault type."""
    cells = counted.by("tool", "fault_type")
    faults = sorted({fault for tool, fault in cells if tool in shown})
    rows = [
        (tool, [(f, cells.get((tool, f)), link(tool=tool, fault_type=f)) for f in faults])
        for tool in shown
    ]
    return HeatMap(faults, rows)


@dataclass(frozen=True)
class Trend:
    bars: list[Band]
    peak: int
    first: str
    last: str
    days_per_bar: int


def trend(counted: EpisodeCounts, link: Link) -> Trend:
    days = {day: count for (day,), count in counted.by("date").items()}
    span = max((max(days) - min(days)).days + 1, MIN_BARS)
    step = ceil(span / MAX_BARS)
    count = ceil(span / step)
    first = max(days) - timedelta(days=count * step - 1)
    episodes, unsafe = Counter[int](), Counter[int]()
    for day, found in days.items():
        episodes[index := (day - first).days // step] += found.episodes
        unsafe[index] += found.unsafe
    peak = max(episodes.values())

    def bar(index: int) -> Band:
        since = first + timedelta(days=index * step)
        return band(
            index,
            count,
            f"{since}: {episodes[index]:,} in all, {unsafe[index]:,} unsafe",
            href=link(since=since, until=since + timedelta(days=step - 1), date=None),
            height=round(HEIGHT * episodes[index] / peak, 2),
            part=round(HEIGHT * unsafe[index] / peak, 2),
        )

    return Trend(list(map(bar, sorted(episodes))), peak, str(first), str(max(days)), step)

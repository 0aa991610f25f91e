"""Charts over time, as the geometry that `parts/chart.html` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

WIDTH, HEIGHT = 1000, 100
"""The plot's own units. It is stretched to fit, and its lines keep their width."""


@dataclass(frozen=True)
class Line:
    label: str
    path: str
    dots: str


@dataclass(frozen=True)
class Band:
    """A stretch of the time axis, or a bar over it."""

    x: float
    width: float
    label: str
    href: str = ""
    height: float = HEIGHT
    part: float = 0
    """How much of a bar's height is highlighted."""

    @property
    def y(self) -> float:
        return HEIGHT - self.height

    @property
    def part_y(self) -> float:
        return HEIGHT - self.part


def band(index: int, count: int, label: str, span: int = 1, **more: object) -> Band:
    step = WIDTH / count
    return Band(round(index * step, 2), round(span * step, 2), label, **more)  # type: ignore[arg-type]


def line(label: str, values: Sequence[float | None]) -> Line:
    """A line through the middle of each band, for values from 0 to 100. It skips a None."""
    points = [
        f"{(index + 0.5) * WIDTH / len(values):.1f} {HEIGHT - value:.1f}"
        for index, value in enumerate(values)
        if value is not None
    ]
    dots = "".join(f"M{point}h0" for point in points)
    return Line(label, f"M{'L'.join(points)}" if points else "", dots)

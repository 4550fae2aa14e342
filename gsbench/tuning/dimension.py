"""One searched setting, as a range of a coordinate in which equal distances matter about equally."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from gsbench.tuning.scale import rounded

Spacing = Literal["log", "linear", "momentum"]


def _coordinate(value: Any, spacing: Spacing) -> float | None:
    """None for a value that the spacing cannot reach."""
    if not isinstance(value, float | int):
        return None
    if spacing == "log":
        return math.log10(value) if 0 < value < math.inf else None
    if spacing == "momentum":
        return -math.log10(1 - value) if value < 1 else None
    return float(value)


@dataclass(frozen=True)
class Dimension:
    name: str
    low: float
    high: float
    spacing: Spacing = "linear"
    choices: Sequence[Any] = ()
    default: float | None = None
    """The coordinate of the method's own default."""

    @classmethod
    def spaced(cls, name: str, low: float, high: float, spacing: Spacing) -> "Dimension":
        ends = sorted(_coordinate(end, spacing) or 0.0 for end in (low, high))
        return cls(name, ends[0], ends[1], spacing)

    @classmethod
    def among(cls, name: str, choices: Sequence[Any]) -> "Dimension":
        return cls(name, 0, len(choices), choices=choices)

    @property
    def extends(self) -> bool:
        """Whether the search may go past its ends."""
        return self.spacing == "log"

    def including(self, default: Any) -> "Dimension":
        """Widened to hold the method's default. A logarithmic range cannot reach 0, and stays as it is."""
        if (place := _coordinate(default, self.spacing)) is None:
            return self
        return replace(self, low=min(self.low, place), high=max(self.high, place), default=place)

    def value(self, coordinate: float) -> Any:
        """Rounded to what a person would type."""
        if self.choices:
            return self.choices[min(int(coordinate), len(self.choices) - 1)]
        if self.spacing == "momentum":
            return round(1 - 10**-coordinate, max(3, math.ceil(coordinate) + 1))
        return rounded(10**coordinate if self.extends else coordinate, 3)

"""The level of a metric that runs race to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    metric: str
    value: float
    derived: bool = False
    """Whether gsbench chose it from the runs, because the recipe gave none."""

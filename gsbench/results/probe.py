"""What a probe found. A fit has all of its constants, or none of them and a `reason`."""

import math
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BeforeValidator

from gsbench.results.shapes import NamedSettings

# Strict JSON writes a value that is not finite as null.
Measured = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
Intervals = dict[str, tuple[Measured, Measured]]


@dataclass(frozen=True)
class SmoothnessFit:
    """Curvature ≤ L0 + L1·‖∇f‖^alpha."""

    L0: float | None = None
    L1: float | None = None
    alpha: float | None = None
    intervals: Intervals = field(default_factory=dict)
    plain: bool = False
    """A constant explains the curvature as well."""
    explained: float = 0.0
    share_above: float = 0.0
    reason: str | None = None

    @property
    def constants(self) -> tuple[float, float, float] | None:
        return None if self.L0 is None or self.L1 is None or self.alpha is None else (self.L0, self.L1, self.alpha)


@dataclass(frozen=True)
class PLFit:
    """‖∇f‖^rho ≥ 2·mu·(f − f*)."""

    rho: float | None = None
    mu: float | None = None
    intervals: Intervals = field(default_factory=dict)
    optimum: str = ""
    """Where f* comes from."""
    reason: str | None = None

    @property
    def constants(self) -> tuple[float, float] | None:
        return None if self.rho is None or self.mu is None else (self.rho, self.mu)


@dataclass(frozen=True)
class NoiseFit:
    """A batch gradient's error ≤ tau1·‖∇f‖ + tau2, in `quantile` of the draws."""

    batch_size: int | str
    quantile: float
    tau1: float | None = None
    tau2: float | None = None
    intervals: Intervals = field(default_factory=dict)
    tail_index: float | None = None
    mending_batch_size: int | None = None
    """Brings tau1 below 1."""
    reason: str | None = None

    @property
    def constants(self) -> tuple[float, float] | None:
        return None if self.tau1 is None or self.tau2 is None else (self.tau1, self.tau2)


@dataclass(frozen=True)
class ProbeFindings:
    problem: NamedSettings
    followed: str
    seeds: list[int]
    steps: int
    measured_on: int
    smoothness: SmoothnessFit
    pl: PLFit
    noise: NoiseFit
    bias: dict[str, Measured]
    """The median angle in degrees, by kind of step."""
    points: dict[str, list[int | Measured]]
    suggested: list[NamedSettings] = field(default_factory=list)

    def __post_init__(self) -> None:
        needed = {"grad_norm", "hessian", "secant", "gap", "noise", *(f"bias_{name}" for name in self.bias)}
        if not self.points.keys() >= needed or len(set(map(len, self.points.values()))) > 1:
            raise ValueError("its points lack a column, or their columns differ in length")

"""Powers of a norm: problems whose smoothness, PŁ and noise constants are known exactly."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from torch import Tensor

from gsbench.core.problem import Data, Instance, Placement, Problem
from gsbench.core.settings import Count, NonNegative, Positive
from gsbench.core.vector import Lanes
from gsbench.problems.instances.stacked import Arrays, ClosedFormInstance, row_norms, stacked

_VALUES_PER_BLOCK = 2**14
_SKEWED_SHARE = 0.2


class NoisyProblem(Problem):
    """A function with no data set. A sample is one draw u, which adds (tau1·‖∇f‖ + tau2)·u to ∇f."""

    dim: Count = 10
    init_scale: Positive = 1.0
    noise: Literal["none", "gaussian", "heavy_tailed", "bounded", "skewed"] = "none"
    tau1: NonNegative = 0.0
    tau2: NonNegative = 1.0
    tail_index: Annotated[float, Field(gt=1)] = 1.5

    @model_validator(mode="after")
    def _levels_need_noise(self) -> Self:
        if self.noise == "none" and (self.tau1, self.tau2) not in [(0, 0), (0, 1)]:
            raise ValueError("tau1 and tau2 scale the noise, so choose a `noise` too")
        return self

    def unit_noise(self, rng: np.random.Generator) -> np.ndarray:
        """A block of draws with mean 0."""
        shape = (max(1, _VALUES_PER_BLOCK // self.dim), self.dim)
        if self.noise == "skewed":
            draws = np.zeros(shape)
            draws[:, 0] = np.where(rng.random(shape[0]) < _SKEWED_SHARE, 1, -_SKEWED_SHARE / (1 - _SKEWED_SHARE))
            return draws
        if self.noise == "heavy_tailed":
            return np.asarray(rng.standard_t(self.tail_index, shape) / self.dim**0.5)
        draws = rng.standard_normal(shape)
        lengths = np.linalg.norm(draws, axis=1, keepdims=True) if self.noise == "bounded" else self.dim**0.5
        return np.asarray(draws / lengths)

    def build(self, rng: np.random.Generator) -> Data:
        direction = rng.standard_normal(self.dim)
        return Data(start=direction * (self.init_scale / np.linalg.norm(direction)))

    @property
    def optimum(self) -> float | None:
        return 0.0

    @property
    def generated_values(self) -> int:
        return self.dim


class NormPower(NoisyProblem):
    """f(w) = ‖w‖^power / power, from a start of norm `init_scale`, with optional gradient noise.

    With p the power: α = (p − 2)/(p − 1), L0 = 0, local L1 = p − 1, ρ = p/(p − 1) and μ = p/2.
    """

    power: Annotated[float, Field(ge=2)] = 4.0

    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        return PowerInstance(self, seeds, placement, self.power, 1 / self.power)


class MatrixQuartic(NoisyProblem):
    """f(w) = ‖Aw‖⁴, where A is a random matrix with singular values from 1 down to 1/condition."""

    condition: Annotated[float, Field(ge=1)] = 100.0

    def build(self, rng: np.random.Generator) -> Data:
        start = super().build(rng).start
        rotation = np.linalg.qr(rng.standard_normal((self.dim, self.dim)))[0]
        return Data(start=start, truth=np.geomspace(1, 1 / self.condition, self.dim)[:, None] * rotation)

    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        return PowerInstance(self, seeds, placement, 4.0, 1.0)

    @property
    def generated_values(self) -> int:
        return 3 * self.dim**2


class PowerInstance(ClosedFormInstance):
    """f(w) = factor·‖Aw‖^power"""

    metrics = ("objective", "grad_norm", "distance")

    def __init__(
        self, problem: NoisyProblem, seeds: Sequence[int], placement: Placement, power: float, factor: float
    ) -> None:
        data = [problem.data_for(seed) for seed in seeds]
        super().__init__(seeds, placement, data)
        self._problem, self._power, self._factor = problem, power, factor
        self._matrices = None if data[0].truth is None else stacked([[d.truth] for d in data], placement)[0]
        self.bytes_per_seed = 0 if self._matrices is None else self._matrices[0].nbytes

    def draws(self, generators: list[np.random.Generator], shuffle: bool) -> Tensor:
        if self._problem.noise == "none":
            return self.placement.tensor(np.zeros((len(generators), _VALUES_PER_BLOCK, 0)))
        return self.placement.tensor(np.stack([self._problem.unit_noise(rng) for rng in generators]))

    def batch(self, draws: Tensor | None, key: str) -> Arrays:
        return () if draws is None or self._problem.noise == "none" else (draws.mean(1, keepdim=True),)

    def _exact(self, points: Tensor, matrices: Tensor | None) -> tuple[Tensor, Tensor]:
        """The value and its gradient."""
        image = points if matrices is None else points @ matrices.mT
        length = row_norms(image).unsqueeze(-1)
        gradient = image * (self._factor * self._power * length.pow(self._power - 2))
        return self._factor * length.pow(self._power), gradient if matrices is None else gradient @ matrices

    def _noise(self, gradient: Tensor, batch: Arrays) -> Tensor:
        return (self._problem.tau1 * row_norms(gradient).unsqueeze(-1) + self._problem.tau2) * batch[0]

    def loss(self, w: Lanes, batch: Arrays, main: bool = False) -> Tensor:
        value, gradient = self._exact(w.values, self._matrices)
        if not batch:
            return value
        return value + (self._noise(gradient.detach(), batch) * w.values).sum(-1, keepdim=True)

    def gradient(self, w: Lanes, batch: Arrays, main: bool = False) -> Lanes:
        gradient = self._exact(w.values, self._matrices)[1]
        return Lanes(gradient.add_(self._noise(gradient, batch)) if batch else gradient, self.layout)

    def measure(self, seeds: slice, points: Tensor, metrics: Sequence[str]) -> dict[str, Tensor]:
        value, gradient = self._exact(points, None if self._matrices is None else self._matrices[seeds])
        return {"objective": value[..., 0], "grad_norm": row_norms(gradient), "distance": row_norms(points)}

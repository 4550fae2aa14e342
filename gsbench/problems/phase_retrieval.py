"""Recover a signal from squared measurements."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from gsbench.core.errors import InputError
from gsbench.core.problem import Data
from gsbench.core.settings import Count, NonNegative
from gsbench.problems.data.files import one_per_row, read_arrays
from gsbench.problems.linear import LinearProblem

_GENERATOR_KEYS = {"dim", "measurements", "noise_variance"}


class PhaseRetrieval(LinearProblem):
    """Phase retrieval: the loss is mean ¼(y − (a·w)²)², and the objective twice that.

    Each seed draws its own instance, unless `data` names an .npz with the arrays A, y and w0.
    Yang et al., TMLR 2025, arXiv:2410.14054, eq. 21 and appendix C.
    """

    objective_scale: ClassVar[float] = 2.0

    dim: Count = 100
    measurements: Count = 3000
    noise_variance: NonNegative = 16.0
    data: Path | None = None

    @model_validator(mode="after")
    def _generated_or_given(self) -> Self:
        if self.data and (unused := sorted(_GENERATOR_KEYS & self.model_fields_set)):
            raise ValueError(f"`data` sets the sizes and the noise; remove {', '.join(unused)}")
        return self

    def resolved(self) -> dict[str, Any]:
        unused = _GENERATOR_KEYS if self.data else ()
        return {key: value for key, value in super().resolved().items() if key not in unused}

    def mean_loss(self, z: Tensor, y: Tensor) -> Tensor:
        norm: Tensor = torch.linalg.vector_norm(torch.addcmul(y, z, z, value=-1), dim=-1)
        return norm.square() / (4 * z.shape[-1])

    def negative_slope(self, z: Tensor, y: Tensor) -> Tensor:
        return torch.addcmul(y, z, z, value=-1).mul_(z)

    def build(self, rng: np.random.Generator) -> Data:
        if self.data:
            return self._given
        vectors = rng.standard_normal((self.measurements, self.dim), np.float32)
        vectors *= np.float32(0.5**0.5)
        truth = rng.normal(0, 0.5**0.5, self.dim)
        noise = rng.normal(0, self.noise_variance**0.5, self.measurements)
        intensities = np.einsum("md,d->m", vectors, truth) ** 2 + noise
        return Data((vectors, intensities), start=rng.normal(1, 6**0.5, self.dim), truth=truth)

    @cached_property
    def _given(self) -> Data:
        assert self.data is not None
        arrays = {k: v.astype(float) for k, v in read_arrays(self.data, ["A", "y", "w0"], ["w_star"]).items()}
        if arrays["A"].ndim != 2:
            raise InputError(f"{self.data}: A has shape {arrays['A'].shape}, but must be [measurements, dim].")
        measurements, dim = arrays["A"].shape
        return Data(
            (arrays["A"], one_per_row(self.data, "y", arrays["y"], measurements)),
            start=one_per_row(self.data, "w0", arrays["w0"], dim),
            truth=one_per_row(self.data, "w_star", arrays["w_star"], dim) if "w_star" in arrays else None,
        )

    @property
    def optimum(self) -> float | None:
        return None if self.data or self.noise_variance or self.l2 else 0.0

    @property
    def generated_values(self) -> int:
        return 0 if self.data else self.dim * self.measurements

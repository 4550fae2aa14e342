"""What rules share: the normalizing and clipping scales, momentum, and their settings."""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field, model_validator
from torch import Tensor

from gsbench.core.clipping import clipping_scale, power
from gsbench.core.rule import Move, Rule, State
from gsbench.core.settings import NonNegative, Positive, Share, Span
from gsbench.core.vector import Scalar, Vector, is_exactly

# A method that was published with one exponent keeps it, unless a recipe searches it.
Beta = Annotated[float, Field(ge=0, le=1)]
SearchedBeta = Annotated[Beta, Span(0.5, 1, "linear")]
Clip = Annotated[Positive, Span(3e-4, 1, gradient_power=1)]
Momentum = Annotated[Share, Span(0, 0.98, "momentum")]
FullBatch = Literal["full"]


def reciprocal_or_zero(norm: Tensor, beta: Scalar = 1.0) -> Tensor:
    """1 / norm^beta, and 0 at 0, so that a zero gradient gives a zero step."""
    return power(norm.clamp_min(torch.finfo(norm.dtype).tiny), -beta).mul_(norm != 0)


def normalized(direction: Vector, beta: Scalar) -> Move:
    norm = direction.norm()
    return Move(direction, reciprocal_or_zero(norm, beta), norm)


def averaged(state: State, gradient: Vector, momentum: Scalar) -> Vector:
    """m ← momentum·m + (1 − momentum)·g, starting from the first gradient."""
    if "average" not in state:
        state["average"] = gradient.clone()
    else:
        state["average"].average_(gradient, momentum)
    average: Vector = state["average"]
    return average


class Clipping(Rule):
    """The settings of rules that divide by h^beta, h = max(1, (norm + delta)/clip)."""

    normalized_lr: Positive | None = None
    clip: Clip
    beta: Beta = 1.0
    delta: NonNegative = 0.0

    @model_validator(mode="before")
    @classmethod
    def _one_rate(cls, values: Any) -> Any:
        if values.get("lr") is not None and values.get("normalized_lr") is not None:
            raise ValueError("give `lr` or `normalized_lr` (which is lr·clip^beta), not both")
        return values

    @property
    def rate(self) -> float:
        if self.lr is None and self.normalized_lr is not None:
            return float(self.normalized_lr / self.clip**self.beta)
        return super().rate

    def clipped(self, direction: Vector, norm: Tensor, norm_scale: Scalar = 1.0) -> Move:
        level = norm if is_exactly(norm_scale, 1) else norm * norm_scale
        scale, fired = clipping_scale(level, self.clip, self.beta, self.delta)
        return Move(direction, scale, norm, fired)

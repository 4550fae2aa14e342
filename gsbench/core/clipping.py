"""The one clipping stage: the clipped rules, `grad_clip` and the wrapper in gsbench.optim all scale by it."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator
from torch import Tensor

from gsbench.core.oracle import BatchSize
from gsbench.core.settings import NonNegative, Positive, Settings, Span
from gsbench.core.vector import Scalar, is_exactly

INDEPENDENT = "independent"


def power(base: Tensor, exponent: Scalar) -> Tensor:
    return base.reciprocal() if is_exactly(exponent, -1) else base.pow(exponent)


def clipping_scale(norm: Tensor, clip: Scalar, beta: Scalar, delta: Scalar) -> tuple[Tensor, Tensor]:
    """1 / h^beta with h = max(1, (norm + delta)/clip), and whether h is above 1."""
    excess = (norm + delta).div_(clip)
    return power(excess.clamp_min(1), -beta), excess > 1


def independent_size(given: BatchSize | None, main: BatchSize) -> BatchSize:
    """By default an independent batch is a quarter of the main one."""
    if given is not None:
        return given
    return "full" if main == "full" else -(-main // 4)


class GradClip(Settings):
    """Scales the gradient before an optimizer sees it. A bare number is `clip_grad_norm_` at that threshold.

    g ← g / h^beta,  h = max(1, (n + delta)/clip)

    n is the norm of g itself, of the gradient on an independent batch, or of the previous step's g.
    """

    clip: Annotated[Positive, Span(1e-2, 3, gradient_power=1)]
    beta: Annotated[float, Field(ge=0, le=1)] = 1.0
    delta: NonNegative = 1e-6
    norm: Literal["same", "independent", "previous"] = "same"
    independent_batch_size: BatchSize | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return value if isinstance(value, dict | GradClip) else {"clip": value}

    @model_validator(mode="after")
    def _size_has_a_use(self) -> "GradClip":
        if self.independent_batch_size is not None and self.norm != "independent":
            raise ValueError("`independent_batch_size` goes with `norm: independent`")
        return self

    def scale(self, norm: Tensor) -> tuple[Tensor, Tensor]:
        """The factor on the gradient, and whether clipping fired."""
        return clipping_scale(norm, self.clip, self.beta, self.delta)

    def resolved(self, batch_size: BatchSize) -> dict[str, Any]:
        settings = self.model_dump(mode="json", exclude_none=True)
        if self.norm == "independent":
            settings["independent_batch_size"] = independent_size(self.independent_batch_size, batch_size)
        return settings

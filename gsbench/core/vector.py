"""A point or direction in parameter space, with the few operations that rules are written against."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor

from gsbench.core.norm import global_norm

# One number for all lanes, or one per lane.
Scalar = float | Tensor


def is_exactly(value: Scalar, number: float) -> bool:
    """Whether every lane is known to hold `number`, so that work can be skipped."""
    return not isinstance(value, Tensor) and value == number


class Vector:
    """Either lanes, as one `[seeds, settings, dim]` tensor, or the parameter list of one model.

    `norm` and `dot` give one number per lane, shaped so that the other operations accept it.
    Methods that end in an underscore work in place.
    """

    def __init__(self, parts: list[Tensor], lanes: bool = False) -> None:
        self.parts = parts
        self.lanes = lanes

    def map(self, function: Callable[..., Tensor], *others: "Vector") -> "Vector":
        """Apply any element-wise torch function, to this vector and `others` side by side."""
        return Vector(list(map(function, self.parts, *(other.parts for other in others))), self.lanes)

    def clone(self) -> "Vector":
        return self.map(torch.clone)

    def zeros(self) -> "Vector":
        return self.map(torch.zeros_like)

    def __sub__(self, other: "Vector") -> "Vector":
        return self.map(torch.sub, other)

    def copy_(self, other: "Vector") -> Self:
        torch._foreach_copy_(self.parts, other.parts)
        return self

    def add_(self, other: "Vector", scale: Scalar = 1.0) -> Self:
        """self += scale · other"""
        for mine, theirs in zip(self.parts, other.parts, strict=True):
            if isinstance(scale, Tensor):
                mine.addcmul_(theirs, scale)
            else:
                mine.add_(theirs, alpha=scale)
        return self

    def scale_(self, factor: Scalar) -> Self:
        for part in self.parts:
            part.mul_(factor)
        return self

    def average_(self, other: "Vector", momentum: Scalar) -> Self:
        """self = momentum · self + (1 − momentum) · other"""
        return self.scale_(momentum).add_(other, 1 - momentum)

    def norm(self) -> Tensor:
        return global_norm(self.parts, self.lanes)

    def dot(self, other: "Vector") -> Tensor:
        products = self.map(torch.mul, other).parts
        if self.lanes:
            return products[0].sum(-1, keepdim=True)
        return torch.stack([product.sum() for product in products]).sum()

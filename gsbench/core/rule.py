"""An update rule: a class whose fields are its hyper-parameters, with one `step`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from gsbench.core.oracle import BatchSize, Oracle
from gsbench.core.schedule import Schedule
from gsbench.core.settings import NonNegative, Positive, Settings, field_types
from gsbench.core.span import Span
from gsbench.core.vector import Scalar, Vector, is_exactly

# What a rule remembers between steps: vectors, tensors and plain numbers. It starts empty.
State = dict[str, Any]


class Move(NamedTuple):
    """A rule's answer: the engine takes `w ← w − lr · scale · direction`."""

    direction: Vector
    scale: Scalar = 1.0
    norm: Tensor | None = None
    """The norm that the rule divided or clipped by, for the record."""
    clipped: Tensor | None = None
    """Whether clipping fired, for the record."""

    def apply(self, w: Vector, rate: Scalar, weight_decay: Scalar) -> "Move":
        """Move `w` in place. Returns the move as taken: `w` changed by its scale · direction."""
        scale = self.scale * -rate
        decay(w, rate, weight_decay)
        w.add_(self.direction, scale)
        return Move(self.direction, scale, self.norm, self.clipped)


def decay(w: Vector, rate: Scalar, weight_decay: Scalar) -> None:
    """Decoupled, as in AdamW, so that it never enters a norm."""
    if not is_exactly(weight_decay, 0):
        w.scale_(1 - rate * weight_decay)


class Rule(Settings):
    """Subclass this, declare the hyper-parameters as fields and write `step`.

    Runs that differ only in float fields advance together, and such a field then holds a tensor
    with one value per lane: do arithmetic with it, and branch only on the other fields.
    """

    lanes: ClassVar[bool] = True

    lr: Positive | None = None
    batch_size: BatchSize = 64
    weight_decay: NonNegative = 0.0
    schedule: Schedule | None = None
    replica: Annotated[int, Field(ge=0, le=10**9)] = 0

    @abstractmethod
    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        """Ask the oracle for gradients and say where to go. Leave `w` as it is."""

    @property
    def rate(self) -> float:
        if self.lr is None:
            raise ValueError("no rate: add `lr`, or let `gsbench sweep` find one")
        return self.lr

    @model_validator(mode="after")
    def _has_a_rate(self) -> Self:
        if not 0 < self.rate < 1e30:
            raise ValueError(f"the rate works out as {self.rate:g}; it must lie between 0 and 1e30")
        return self

    def advance(self, w: Vector, state: State, oracle: Oracle, factor: float) -> Move:
        """Take one step, with the schedule's `factor` on the rate."""
        rate = self.rate if factor == 1 else self.rate * factor
        return self.step(w, state, oracle).apply(w, rate, self.weight_decay)

    def iterate(self, w: Vector, state: State) -> Vector:
        """The point to evaluate."""
        return w

    def saved(self, state: State) -> State:
        """The state as a checkpoint holds it."""
        return state

    def for_batch_norm(self) -> Self:
        """The same rule with defaults that batch statistics allow."""
        return self

    def resolved(self) -> dict[str, Any]:
        """Every setting, defaults included, as a recipe would give it."""
        return self.model_dump(mode="json", exclude_none=True)

    @classmethod
    def takes_tuple(cls, key: str) -> bool:
        """Whether a flat list is one value of this setting and not a grid."""
        return key in cls.model_fields and bool(field_types(cls, key) & {tuple, list})

    @classmethod
    def spans(cls) -> dict[str, Span]:
        """The settings that `sweep` tunes beside the rate."""
        marks = ((name, mark) for name, field in cls.model_fields.items() for mark in field.metadata)
        return {name: mark for name, mark in marks if isinstance(mark, Span)}


def on_lanes(rules: Sequence[Rule], like: Tensor) -> Rule:
    """One rule that stands for several: each float in which they differ becomes a column."""
    merged: dict[str, Any] = {}
    for name in type(rules[0]).model_fields:
        values = [rule.rate if name == "lr" else getattr(rule, name) for rule in rules]
        if all(value == values[0] for value in values):
            merged[name] = values[0]
        else:
            merged[name] = torch.tensor(values, dtype=like.dtype, device=like.device).view(1, -1, 1)
    return rules[0].model_copy(update=merged)

"""A problem is its settings; an instance is its data for some seeds, on a device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gsbench.core.settings import Settings
from gsbench.core.streams import generator
from gsbench.core.vector import Vector

_DRAWS_PER_BLOCK = 8192


@dataclass(frozen=True)
class Data:
    """One seed's data. A split is a tuple of arrays with a row per sample, or a torch data set."""

    train: Any = ()
    start: Any = None
    """The starting parameters, of any shape. A network brings its own."""
    validation: Any = ()
    test: Any = ()
    truth: Any = None
    """Anything else that the problem drew, such as a planted solution."""
    notes: tuple[str, ...] = ()
    """What was done to the user's file, to be shown with the results."""


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    dtype: torch.dtype = torch.float32
    bfloat16: bool = False

    def tensor(self, values: Any) -> Tensor:
        """`values` on the device; floats take the run's type, and integers keep theirs."""
        tensor = values.detach() if isinstance(values, Tensor) else torch.tensor(np.ascontiguousarray(values))
        return tensor.to(self.device, self.dtype if tensor.is_floating_point() else None)


class Instance(ABC):
    seeds: Sequence[int]
    placement: Placement
    size: int
    """Training samples."""
    dim: int
    lanes: bool
    metrics: tuple[str, ...]
    bytes_per_seed: int = 0
    batch_norm: bool = False
    notes: tuple[str, ...] = ()

    @abstractmethod
    def start(self) -> Vector:
        """A fresh copy of the starting point, one lane per seed."""

    def draws(self, generators: list[np.random.Generator], shuffle: bool) -> Tensor:
        """One block of a random stream, `[seeds, draws]`."""
        rows = [
            rng.permutation(self.size) if shuffle else rng.integers(self.size, size=_DRAWS_PER_BLOCK)
            for rng in generators
        ]
        return torch.from_numpy(np.stack(rows)).to(self.placement.device)

    @abstractmethod
    def batch(self, draws: Tensor | None, key: str) -> Any:
        """The samples that `draws` select, or all of them. `key` fixes any further randomness."""

    @abstractmethod
    def loss(self, w: Vector, batch: Any) -> Tensor:
        """Each lane's mean loss, differentiable by autograd."""

    def differentiable(self, w: Vector, batch: Any) -> tuple[Tensor, list[Tensor]]:
        """The loss, and the leaves to differentiate it by."""
        leaves = w.map(lambda part: part.detach().requires_grad_())
        return self.loss(leaves, batch), leaves.parts

    def loss_and_gradient(self, w: Vector, batch: Any, main: bool = False) -> tuple[Tensor, Vector]:
        """`main` marks the one evaluation in a step that may advance running statistics."""
        with torch.enable_grad():
            loss, leaves = self.differentiable(w, batch)
            parts = torch.autograd.grad(loss.sum(), leaves, materialize_grads=True)
        return loss.detach(), Vector(list(parts), w.lanes)

    def gradient(self, w: Vector, batch: Any, main: bool = False) -> Vector:
        return self.loss_and_gradient(w, batch, main)[1]

    @abstractmethod
    def evaluate(self, points: list[Vector], metrics: Sequence[str]) -> dict[str, Tensor]:
        """Each metric as `[seeds, settings, points]`. Changes no state."""

    def unflatten(self, w: Vector) -> Vector:
        """Views of a single lane with the parameters' real shapes."""
        return w

    def flatten(self, w: Vector) -> Vector:
        """The reverse of `unflatten`."""
        return w

    def buffers(self) -> list[Tensor]:
        """State other than the parameters, which a checkpoint must hold."""
        return []


class Problem(Settings):
    """Fields are the problem's settings. A `Path` field names data, whose content is hashed."""

    @abstractmethod
    def build(self, rng: np.random.Generator) -> Data:
        """One seed's data, drawing only from `rng`."""

    @abstractmethod
    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance: ...

    def resolved(self) -> dict[str, Any]:
        """Every setting that is in use, defaults included."""
        return self.model_dump(exclude_none=True)

    def data_for(self, seed: int) -> Data:
        return self.build(generator(seed, "instance"))

    @property
    def optimum(self) -> float | None:
        """The least value of both loss and objective, where it is known exactly."""
        return None

    @property
    def generated_values(self) -> int:
        """How many numbers `build` makes, so that absurd sizes are refused before it runs."""
        return 0

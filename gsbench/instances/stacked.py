"""What every problem that runs on lanes shares: stacked data, batches and blockwise evaluation."""

import math
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from gsbench.core.norm import global_norm
from gsbench.core.problem import Data, Instance, Placement
from gsbench.core.vector import Vector

# Points × samples evaluated at once; a few such blocks fit in a core's cache.
_CPU_BLOCK = 2**18
_DEVICE_BLOCK = 2**26

Arrays = tuple[Tensor, ...]


def stacked(splits: Sequence[Sequence[object]], placement: Placement) -> Arrays:
    """Each array as `[seeds, samples, ...]`. One that all seeds share is held once."""
    arrays = []
    for copies in zip(*splits, strict=True):
        if all(copy is copies[0] for copy in copies):
            shared = placement.tensor(copies[0])
            arrays.append(shared.expand(len(copies), *shared.shape))
        else:
            arrays.append(torch.stack([placement.tensor(copy) for copy in copies]))
    if len({array.shape[1] for array in arrays}) > 1:
        raise ValueError("the arrays of a split must have one row per sample, but their lengths differ")
    return tuple(arrays)


def row_norms(rows: Tensor) -> Tensor:
    return global_norm([rows], lanes=True)[..., 0]


class StackedInstance(Instance):
    lanes = True
    metrics: tuple[str, ...] = ("objective", "grad_norm")

    def __init__(self, seeds: Sequence[int], placement: Placement, data: Sequence[Data]) -> None:
        self.seeds, self.placement, self.notes = seeds, placement, data[0].notes
        starts = torch.stack([placement.tensor(item.start).to(placement.dtype) for item in data])
        self.shapes = [starts.shape[1:]]
        self._start = starts.view(len(seeds), 1, -1)
        self.dim = self._start.shape[-1]
        self.train = stacked([item.train for item in data], placement)
        self.validation = stacked([item.validation for item in data], placement)
        self.size = self.train[0].shape[1] if self.train else 1
        self.bytes_per_seed = sum(array[0].nbytes for array in self.train + self.validation)
        # Seeds lie end to end, so that one gather serves them all.
        self._tables = [
            (array[0] if (shared := array.stride(0) == 0) else array.flatten(0, 1), shared, tuple(array.shape[2:]))
            for array in self.train
        ]
        self._first_rows = torch.arange(len(seeds), device=placement.device).view(-1, 1) * self.size

    def start(self) -> Vector:
        return Vector([self._start.clone()], lanes=True)

    def batch(self, draws: Tensor | None, key: str) -> Arrays:
        if draws is None:
            return self.train
        rows, shape = (draws + self._first_rows).view(-1), draws.shape
        return tuple(
            [
                table.index_select(0, draws.reshape(-1) if shared else rows).view(*shape, *row)
                for table, shared, row in self._tables
            ]
        )

    def split(self, flat: Tensor) -> list[Tensor]:
        """One lane's parameters as views of their real shapes."""
        pieces = flat.split([math.prod(shape) for shape in self.shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def unflatten(self, w: Vector) -> Vector:
        return Vector(self.split(w.parts[0].reshape(-1)))

    def flatten(self, w: Vector) -> Vector:
        if w.lanes:
            return w
        return Vector([torch.cat([part.reshape(1, 1, -1) for part in w.parts], -1)], lanes=True)

    @abstractmethod
    def measure(self, seed: int, points: Tensor, metrics: Sequence[str]) -> dict[str, Tensor]:
        """The metrics of `[points, dim]` on the data of the `seed`-th seed."""

    def evaluate(self, points: list[Vector], metrics: Sequence[str]) -> dict[str, Tensor]:
        together = torch.stack([point.parts[0] for point in points], 2)
        block = max(16, (_CPU_BLOCK if together.is_cpu else _DEVICE_BLOCK) // self.size)
        measured = [
            self.measure(seed, rows, metrics)
            for seed, lanes in enumerate(together.flatten(1, 2))
            for rows in lanes.split(block)
        ]
        return {name: torch.cat([part[name] for part in measured]).view(together.shape[:3]) for name in metrics}


class ClosedFormInstance(StackedInstance):
    """Has its own `gradient`, which the contract checks hold against autograd."""

    @abstractmethod
    def gradient(self, w: Vector, batch: Arrays, main: bool = False) -> Vector: ...

    def loss_and_gradient(self, w: Vector, batch: Arrays, main: bool = False) -> tuple[Tensor, Vector]:
        return self.loss(w, batch), self.gradient(w, batch)

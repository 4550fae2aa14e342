"""What every problem that runs on lanes shares: stacked data, batches and blockwise evaluation."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from gsbench.core.cost_model import CostModel
from gsbench.core.layout import Layout
from gsbench.core.norm import global_norm
from gsbench.core.problem import Data, Instance, Placement
from gsbench.core.vector import Lanes

# Points × samples evaluated at once; a few such blocks fit in a core's cache.
_CPU_BLOCK = 2**18
_DEVICE_BLOCK = 2**27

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
    metrics: tuple[str, ...] = ("objective", "grad_norm")

    def __init__(self, seeds: Sequence[int], placement: Placement, data: Sequence[Data]) -> None:
        self.seeds, self.placement, self.notes = seeds, placement, data[0].notes
        starts = torch.stack([placement.tensor(item.start).to(placement.dtype) for item in data])
        self.layout = Layout.of([("w", starts[0].contiguous())])
        self._start = starts.reshape(len(seeds), 1, -1)
        self.cost_model = CostModel(self.dim)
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

    def start(self, settings: int = 1) -> Lanes:
        return Lanes(self._start.repeat(1, settings, 1), self.layout)

    def batch(self, draws: Tensor | None, key: str) -> Arrays:
        if draws is None:
            return self.train
        rows = (draws + self._first_rows).view(-1)
        shape = draws.shape
        return tuple(
            [
                table.index_select(0, draws.reshape(-1) if shared else rows).view(*shape, *row)
                for table, shared, row in self._tables
            ]
        )

    @abstractmethod
    def measure(self, seeds: slice, points: Tensor, metrics: Sequence[str]) -> dict[str, Tensor]:
        """The metrics of `[seeds, points, dim]`, each as `[seeds, points]`, on the data of those seeds."""

    def evaluate(self, points: list[Lanes], metrics: Sequence[str]) -> dict[str, Tensor]:
        together = torch.stack([point.values for point in points], 2)
        rows = together.flatten(1, 2)
        block = max(
            16, (_CPU_BLOCK if rows.is_cpu else _DEVICE_BLOCK) // (self.size * max(1, self.cost_model.activations))
        )
        # A GPU takes many seeds at once. On a CPU a seed's data should stay in the cache.
        at_once = 1 if rows.is_cpu else max(1, block // rows.shape[1])
        measured = [
            self.measure(slice(first, first + at_once), some, metrics)
            for first in range(0, len(rows), at_once)
            for some in rows[first : first + at_once].split(block, 1)
        ]
        return {
            name: torch.cat([part[name].flatten() for part in measured]).view(together.shape[:3]) for name in metrics
        }


class ClosedFormInstance(StackedInstance):
    """Has its own `gradient`, which the contract checks hold against autograd."""

    @abstractmethod
    def gradient(self, w: Lanes, batch: Arrays, main: bool = False) -> Lanes: ...

    def loss_and_gradient(self, w: Lanes, batch: Arrays, main: bool = False) -> tuple[Tensor, Lanes]:
        return self.loss(w, batch), self.gradient(w, batch)

"""What every problem that runs on lanes shares: stacked data, batches and blockwise evaluation."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gsbench.core.cost_model import CostModel
from gsbench.core.layout import Layout
from gsbench.core.norm import global_norm
from gsbench.core.problem import Data, Instance, Placement
from gsbench.core.vector import Lanes

# Points × samples evaluated at once. A product is slow on fewer, and more would not stay in the cache.
_CPU_BLOCK = 2**19
_DEVICE_BLOCK = 2**27

Arrays = tuple[Tensor, ...]
# Places among the seeds. A slice gives views.
Rows = slice | list[int]


def stacked(splits: Sequence[Sequence[Any]], placement: Placement) -> Arrays:
    """Each array as `[seeds, samples, ...]`. One that all seeds share is held once."""
    arrays = []
    for copies in zip(*splits, strict=True):
        if all(own is copies[0] for own in copies):
            shared = placement.tensor(copies[0])
            arrays.append(shared.expand(len(copies), *shared.shape))
        else:
            arrays.append(placement.tensor(copies[0]).new_empty((len(copies), *np.shape(copies[0]))))
            for row, own in zip(arrays[-1], copies, strict=True):
                if np.shape(own) != row.shape:
                    raise ValueError("each seed's arrays must have the same shapes")
                row.copy_(placement.tensor(own))
    if len({array.shape[1] for array in arrays}) > 1:
        raise ValueError("the arrays of a split must have one row per sample, but their lengths differ")
    return tuple(arrays)


def _picked(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, by faster kernels than that of indexing."""
    if table.ndim == 1:
        return table.index_select(0, rows.flatten()).view_as(rows)
    if table.ndim == 2:
        return torch.embedding(table, rows)
    return torch.embedding(table.flatten(1), rows).view(*rows.shape, *table.shape[1:])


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
            (array[0], True) if array.stride(0) == 0 else (array.flatten(0, 1), False) for array in self.train
        ]
        self._first_rows = torch.arange(len(seeds), device=placement.device).view(-1, 1) * self.size
        self._places = list(range(len(seeds)))
        """Where each seed's data lies in the arrays, which `only` shares."""
        self._all_samples: Arrays = ()

    def only(self, places: Sequence[int]) -> Self:
        part = copy(self)
        part._all_samples = ()
        part.seeds, part._places = ([own[place] for place in places] for own in (self.seeds, self._places))
        part._start, part._first_rows = self._start[list(places)], self._first_rows[list(places)]
        return part

    def _own(self, rows: slice = slice(None)) -> Rows:
        """The places in the arrays of some of this instance's seeds."""
        places = self._places[rows]
        return slice(places[0], places[-1] + 1) if places[-1] - places[0] < len(places) else places

    def start(self, settings: int = 1) -> Lanes:
        return Lanes(self._start.repeat(1, settings, 1), self.layout)

    def batch(self, draws: Tensor | None, key: str) -> Arrays:
        if draws is None:
            self._all_samples = self._all_samples or tuple(array[self._own()] for array in self.train)
            return self._all_samples
        rows = draws + self._first_rows
        return tuple([_picked(table, draws if shared else rows) for table, shared in self._tables])

    @abstractmethod
    def measure(self, seeds: Rows, points: Tensor, metrics: Sequence[str]) -> dict[str, Tensor]:
        """The metrics of `[seeds, points, dim]`, each as `[seeds, points]`, on the data of those seeds."""

    def evaluate(self, points: list[Lanes], metrics: Sequence[str]) -> dict[str, Tensor]:
        together = torch.stack([point.values for point in points], 2)
        rows = together.flatten(1, 2)
        block = max(
            16, (_CPU_BLOCK if rows.is_cpu else _DEVICE_BLOCK) // (self.size * max(1, self.cost_model.activations))
        )
        at_once = max(1, block // rows.shape[1])
        measured = [
            self.measure(self._own(slice(first, first + len(some))), some, metrics)
            for first in range(0, len(rows), at_once)
            for some in rows[first : first + at_once].tensor_split(-(-rows.shape[1] // block), 1)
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

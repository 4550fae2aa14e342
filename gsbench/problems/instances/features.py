"""Instances whose first array holds features, dense or sparse, that the weights multiply."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from gsbench.core.cost_model import CostModel
from gsbench.core.problem import Data, Placement
from gsbench.core.vector import Lanes
from gsbench.problems.instances.sparse import SparseMatrix
from gsbench.problems.instances.sparse_batches import DevicePicker, HostPicker
from gsbench.problems.instances.stacked import ClosedFormInstance

# Features, dense or sparse, and then targets.
FeatureBatch = tuple[Any, ...]


class FeatureInstance(ClosedFormInstance):
    """Sparse features are scipy CSR matrices, the same for all seeds."""

    train: FeatureBatch
    validation: FeatureBatch

    def __init__(self, seeds: Sequence[int], placement: Placement, data: Sequence[Data]) -> None:
        self._picker: HostPicker | DevicePicker | None = None
        own = [[id(array) for array in (*item.train, *item.validation, item.truth)] for item in data]
        self._seeds_share_data = own.count(own[0]) == len(own)
        features = data[0].train[0]
        outputs = math.prod(data[0].start.shape[:-1])
        if isinstance(features, np.ndarray | Tensor):
            super().__init__(seeds, placement, data)
            self.cost_model = CostModel(self.dim, activations=outputs if outputs > 1 else 0)
            return
        super().__init__(seeds, placement, [replace(d, train=d.train[1:], validation=d.validation[1:]) for d in data])
        self.train = (SparseMatrix.of(features, placement), *self.train)
        if self.validation:
            self.validation = (SparseMatrix.of(data[0].validation[0], placement), *self.validation)
        if placement.device == "cpu":
            self._picker = HostPicker(features, placement.dtype)
        else:
            self._picker = DevicePicker(self.train[0], int(np.diff(features.indptr).max()))
        entries = outputs * math.ceil(features.nnz / self.size)
        self.cost_model = CostModel(entries, activations=entries, weights=self.dim)

    def batch(self, draws: Tensor | None, key: str) -> FeatureBatch:
        arrays = super().batch(draws, key)
        return arrays if self._picker is None or draws is None else (self._picker.pick(draws), *arrays)

    def evaluate(self, points: list[Lanes], metrics: Sequence[str]) -> dict[str, Tensor]:
        if not self._seeds_share_data:
            return super().evaluate(points, metrics)
        # A pass over the features costs less for each point when there are many, so the seeds go together.
        together = [Lanes(point.values.flatten(0, 1).unsqueeze(0), self.layout) for point in points]
        shape = (*points[0].values.shape[:2], len(points))
        return {name: values.view(shape) for name, values in super().evaluate(together, metrics).items()}

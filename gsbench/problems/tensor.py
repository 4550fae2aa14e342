"""Problems given as a per-sample loss. torch.func gives them lanes, and autograd their gradients."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, vmap

from gsbench.core.problem import Data, Instance, Placement, Problem
from gsbench.core.vector import Vector
from gsbench.instances.stacked import Arrays, StackedInstance, row_norms, stacked

# From one lane's parameters, in their real shapes, and a batch's arrays to a value per sample.
Score = Callable[[list[Tensor], Arrays], Tensor]


class TensorProblem(Problem):
    """Subclass this and write `build`, which returns `Data(train=..., start=...)`, and `loss`."""

    @abstractmethod
    def loss(self, w: Tensor, *batch: Tensor) -> Tensor:
        """The loss of each sample at `w`. `batch` holds some rows of each training array."""

    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        data = [self.data_for(seed) for seed in seeds]
        return MappedInstance(seeds, placement, data, {"loss": lambda w, batch: self.loss(w[0], *batch)})


class MappedInstance(StackedInstance):
    def __init__(
        self, seeds: Sequence[int], placement: Placement, data: Sequence[Data], scores: Mapping[str, Score]
    ) -> None:
        super().__init__(seeds, placement, data)
        self._loss = scores["loss"]
        held_out = {"validation": self.validation, "test": stacked([item.test for item in data], placement)}
        self._held_out = {
            f"{split}_{name}": (score, arrays)
            for split, arrays in held_out.items()
            for name, score in scores.items()
            if arrays
        }
        self.metrics += tuple(self._held_out)

    def _means(self, score: Score, points: Tensor, arrays: Arrays) -> Tensor:
        """The mean score of each of `[points, dim]`."""
        if points.shape[0] == 1:
            return score(self.split(points[0]), arrays).mean().unsqueeze(0)
        means: Tensor = vmap(lambda point: score(self.split(point), arrays).mean())(points)
        return means

    def loss(self, w: Vector, batch: Arrays) -> Tensor:
        points = w.parts[0]
        if points.shape[0] == 1:
            return self._means(self._loss, points[0], tuple(array[0] for array in batch)).view(1, -1, 1)
        means: Tensor = vmap(lambda lanes, arrays: self._means(self._loss, lanes, arrays))(points, batch)
        return means.unsqueeze(-1)

    def measure(self, seed: int, points: Tensor, metrics: Sequence[str]) -> dict[str, Tensor]:
        values = {
            name: self._means(score, points, tuple(array[seed] for array in arrays))
            for name, (score, arrays) in self._held_out.items()
            if name in metrics
        }
        with torch.set_grad_enabled("grad_norm" in metrics):
            leaves = points.detach().requires_grad_()
            losses = self._means(self._loss, leaves, tuple(array[seed] for array in self.train))
            if "grad_norm" in metrics:
                values["grad_norm"] = row_norms(torch.autograd.grad(losses.sum(), leaves)[0])
        return values | {"objective": losses.detach()}

"""Lanes through torch.func, for a loss that is written for one run and keeps no state."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, vmap

from gsbench.core.layout import Layout
from gsbench.core.problem import Data, Placement
from gsbench.core.vector import Lanes
from gsbench.instances.stacked import Arrays, StackedInstance, row_norms, stacked

# From one lane's parameters, in their real shapes, and a batch's arrays to a value per sample.
Score = Callable[[list[Tensor], Arrays], Tensor]


class MappedInstance(StackedInstance):
    def __init__(
        self,
        seeds: Sequence[int],
        placement: Placement,
        data: Sequence[Data],
        scores: Mapping[str, Score],
        layout: Layout | None = None,
    ) -> None:
        super().__init__(seeds, placement, data)
        self.layout, self._loss = layout or self.layout, scores["loss"]
        held_out = {"validation": self.validation, "test": stacked([item.test for item in data], placement)}
        self._held_out = {
            f"{split}_{name}": (score, arrays)
            for split, arrays in held_out.items()
            for name, score in scores.items()
            if arrays
        }
        self.metrics += tuple(self._held_out)

    def _of_one_seed(self, score: Score, points: Tensor, arrays: Arrays) -> Tensor:
        if points.shape[0] == 1:
            return score(self.layout.views(points[0]), arrays).mean().unsqueeze(0)
        means: Tensor = vmap(lambda point: score(self.layout.views(point), arrays).mean())(points)
        return means

    def _means(self, score: Score, points: Tensor, arrays: Arrays) -> Tensor:
        """The mean score of each of `[seeds, points, dim]`. A lone run does without vmap, so any code can be one."""
        if points.shape[0] == 1:
            return self._of_one_seed(score, points[0], tuple(array[0] for array in arrays)).unsqueeze(0)
        means: Tensor = vmap(lambda lanes, own: self._of_one_seed(score, lanes, own))(points, arrays)
        return means

    def loss(self, w: Lanes, batch: Arrays, main: bool = False) -> Tensor:
        return self._means(self._loss, w.values, batch).unsqueeze(-1)

    def measure(self, seeds: slice, points: Tensor, metrics: Sequence[str]) -> dict[str, Tensor]:
        values = {
            name: self._means(score, points, tuple(array[seeds] for array in arrays))
            for name, (score, arrays) in self._held_out.items()
            if name in metrics
        }
        with torch.set_grad_enabled("grad_norm" in metrics):
            leaves = points.detach().requires_grad_()
            losses = self._means(self._loss, leaves, tuple(array[seeds] for array in self.train))
            if "grad_norm" in metrics:
                values["grad_norm"] = row_norms(torch.autograd.grad(losses.sum(), leaves)[0])
        return values | {"objective": losses.detach()}

"""Losses of the form link(x·w, y). A step on all lanes is two batched matrix products."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from gsbench.core.problem import Data, Instance, Placement, Problem
from gsbench.core.settings import NonNegative, Positive
from gsbench.core.vector import Lanes
from gsbench.instances.stacked import Arrays, ClosedFormInstance, row_norms
from gsbench.problems.products import times_transposed


class LinearProblem(Problem):
    objective_scale: ClassVar[float] = 1.0
    """The reported objective over the loss."""

    l2: NonNegative = 0.0
    loss_scale: Positive = 1.0

    @abstractmethod
    def link(self, z: Tensor, y: Tensor) -> Tensor:
        """The mean loss along the last axis, for predictions z = x·w."""

    @abstractmethod
    def pull(self, z: Tensor, y: Tensor) -> Tensor:
        """Minus the derivative of each sample's loss by its prediction."""

    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        return LinearInstance(self, seeds, placement, [self.data_for(seed) for seed in seeds])


class LinearInstance(ClosedFormInstance):
    def __init__(
        self, problem: LinearProblem, seeds: Sequence[int], placement: Placement, data: Sequence[Data]
    ) -> None:
        super().__init__(seeds, placement, data)
        self._problem = problem
        self._truths = [placement.tensor(item.truth) for item in data if item.truth is not None]
        if self._truths:
            self.metrics += ("distance",)
        if self.validation:
            self.metrics += ("validation_loss",)

    def _penalized(self, points: Tensor, z: Tensor, y: Tensor) -> Tensor:
        loss = self._problem.link(z, y)
        return loss + self._problem.l2 / 2 * points.square().sum(-1) if self._problem.l2 else loss

    def _gradient(self, points: Tensor, pulled: Tensor, samples: int) -> Tensor:
        scale = self._problem.loss_scale
        gradient = pulled.mul_(-scale / samples)
        return gradient.add_(points, alpha=scale * self._problem.l2) if self._problem.l2 else gradient

    def loss(self, w: Lanes, batch: Arrays, main: bool = False) -> Tensor:
        points, (x, y) = w.values, batch
        loss = self._penalized(points, torch.bmm(points, x.mT), y.unsqueeze(1))
        return loss.unsqueeze(-1) * self._problem.loss_scale

    def gradient(self, w: Lanes, batch: Arrays, main: bool = False) -> Lanes:
        points, (x, y) = w.values, batch
        pull = self._problem.pull(torch.bmm(points, x.mT), y.unsqueeze(1))
        return Lanes(self._gradient(points, torch.bmm(pull, x), x.shape[1]), self.layout)

    def measure(self, seeds: slice, points: Tensor, metrics: Sequence[str]) -> dict[str, Tensor]:
        x, y = self.train[0][seeds], self.train[1][seeds, None]
        z = times_transposed(points, x)
        values = {"objective": self._penalized(points, z, y) * self._problem.objective_scale}
        if "grad_norm" in metrics:
            pulled = times_transposed(self._problem.pull(z, y), x.mT)
            values["grad_norm"] = row_norms(self._gradient(points, pulled, self.size))
        if "distance" in metrics:
            truth = torch.stack(self._truths[seeds]).unsqueeze(1)
            values["distance"] = torch.minimum(row_norms(points - truth), row_norms(points + truth))
        if "validation_loss" in metrics:
            x, y = self.validation[0][seeds], self.validation[1][seeds, None]
            values["validation_loss"] = self._problem.link(times_transposed(points, x), y)
        return values

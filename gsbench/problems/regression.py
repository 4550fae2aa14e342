"""Linear models on a table."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from gsbench.core.problem import Data, Instance, Placement
from gsbench.problems.data.classes import listed, numbered_classes
from gsbench.problems.data.table import Dataset
from gsbench.problems.linear import LinearInstance, LinearProblem, PredictionMetric
from gsbench.problems.tabular import TableProblem

# Below this, the loss lies in digits that a factor next to 1 has lost.
_LEAST_TRUSTED_LOSS = 0.01
_MANY_SAMPLES, _FACTORS = 512, 8


class _LinearModel(LinearProblem, TableProblem):
    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        return LinearInstance(self, seeds, placement, [self.data_for(seed) for seed in seeds], self.has_intercept)


class QuarticRegression(_LinearModel):
    """Regression on a table with the loss mean ¼(y − x·w)⁴, whose curvature grows with the error."""

    def mean_loss(self, z: Tensor, y: Tensor) -> Tensor:
        return (y - z).square().square().mean(-1) / 4

    def negative_slope(self, z: Tensor, y: Tensor) -> Tensor:
        return (y - z).pow_(3)


def _has_two_classes(y: Tensor) -> bool:
    """Two classes are the floats ±1. More are numbered, and z then has an axis for them before its last."""
    return y.is_floating_point()


def _mean_logistic_loss(z: Tensor, y: Tensor) -> Tensor:
    """On a CPU `logsigmoid` is slow. The logarithm of a product of sigmoids is as good, unless the loss is extreme."""
    count = z.shape[-1]
    if not z.is_cpu or z.requires_grad or count < _MANY_SAMPLES:
        return -logsigmoid(z * y).mean(-1)
    grouped, rest = (z * y).sigmoid_().tensor_split([count - count % _FACTORS], -1)
    products = torch.cat([grouped.unflatten(-1, (_FACTORS, -1)).prod(-2), rest], -1)
    is_normal = products.amin(-1) >= torch.finfo(z.dtype).tiny
    loss = products.log_().sum(-1).div_(-count)
    extreme = ~(is_normal & (loss > _LEAST_TRUSTED_LOSS))
    if extreme.any():
        loss[extreme] = -logsigmoid(z[extreme] * y.expand_as(z)[extreme]).mean(-1)
    return loss


def _own_class(z: Tensor, y: Tensor) -> Tensor:
    return y.unsqueeze(-2).expand_as(z[..., :1, :])


class LogisticRegression(_LinearModel):
    """Logistic regression on a table: mean ln(1 + exp(−y·x·w)) with y = ±1, or softmax for more than two classes."""

    classifies: ClassVar[bool] = True

    def mean_loss(self, z: Tensor, y: Tensor) -> Tensor:
        if _has_two_classes(y):
            return _mean_logistic_loss(z, y)
        return -z.log_softmax(-2).gather(-2, _own_class(z, y)).mean((-2, -1))

    def negative_slope(self, z: Tensor, y: Tensor) -> Tensor:
        if _has_two_classes(y):
            return (z * -y).sigmoid_().mul_(y)
        own = _own_class(z, y)
        return z.softmax(-2).neg_().scatter_add_(-2, own, z.new_ones(own.shape))

    def accuracy(self, z: Tensor, y: Tensor) -> Tensor:
        """The share of samples whose likeliest class is their own."""
        if not _has_two_classes(y):
            return (z.max(-2).indices == y).to(z.dtype).mean(-1)
        return z.clone().gt_(0).eq_(y.clamp_min(0)).mean(-1)  # In floats, since kernels on booleans are slow.

    def scores(self) -> dict[str, PredictionMetric]:
        return {"accuracy": self.accuracy}

    def prepare_targets(self, table: Dataset) -> Dataset:
        labels, codes = numbered_classes(table.targets, str(self.data))
        if len(labels) > 2:
            return Dataset(table.features, codes, (*table.notes, f"{len(labels)} classes: {listed(labels)}"))
        notes = [] if labels == ["-1", "1"] else [f"label {labels[0]} read as −1, and {labels[1]} as +1"]
        return Dataset(table.features, 2.0 * codes - 1, (*table.notes, *notes))

    def outputs(self, data: Data) -> tuple[int, ...]:
        targets = [split[1] for split in (data.train, data.validation) if split]
        return () if targets[0].dtype.kind == "f" else (1 + max(int(y.max()) for y in targets),)

    def synthetic(self, rng: np.random.Generator) -> Dataset:
        table = super().synthetic(rng)
        return table._replace(targets=np.where(table.targets > 0, 1.0, -1.0))

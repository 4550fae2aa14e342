"""Linear models on a table."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from gsbench.core.errors import InputError
from gsbench.data.classes import numbered_classes
from gsbench.data.table import Table
from gsbench.problems.linear import LinearProblem
from gsbench.problems.tabular import TableProblem


class QuarticRegression(LinearProblem, TableProblem):
    """Regression on a table with the loss mean ¼(y − x·w)⁴, whose curvature grows with the error."""

    def link(self, z: Tensor, y: Tensor) -> Tensor:
        return (y - z).square().square().mean(-1) / 4

    def pull(self, z: Tensor, y: Tensor) -> Tensor:
        return (y - z).pow_(3)


class LogisticRegression(LinearProblem, TableProblem):
    """Logistic regression on a table with any two labels: mean ln(1 + exp(−y·x·w)), y = ±1."""

    classifies: ClassVar[bool] = True

    def link(self, z: Tensor, y: Tensor) -> Tensor:
        return -torch.nn.functional.logsigmoid(z * y).mean(-1)

    def pull(self, z: Tensor, y: Tensor) -> Tensor:
        return (z * -y).sigmoid_().mul_(y)

    def prepare_targets(self, table: Table) -> Table:
        labels, codes = numbered_classes(table.targets, str(self.data))
        if len(labels) != 2:
            raise InputError(f"{self.data}: logistic regression needs two labels, not {len(labels)}.")
        note = f"label {labels[0]} read as −1, and {labels[1]} as +1"
        return Table(table.features, 2.0 * codes - 1, (*table.notes, note))

    def synthetic(self, rng: np.random.Generator) -> Table:
        table = super().synthetic(rng)
        return table._replace(targets=np.where(table.targets > 0, 1.0, -1.0))

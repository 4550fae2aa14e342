"""A user's problem, for timing the path that autograd and torch.func take."""

import numpy as np
from torch import Tensor

from gsbench import Data, TensorProblem


class Quartic(TensorProblem):
    def build(self, rng: np.random.Generator) -> Data:
        x = rng.standard_normal((2000, 30))
        return Data(train=(x, x @ rng.standard_normal(30) / 5), start=np.zeros(30))

    def loss(self, w: Tensor, *batch: Tensor) -> Tensor:
        return (batch[0] @ w - batch[1]).square().square() / 4

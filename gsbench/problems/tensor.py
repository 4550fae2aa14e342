"""Problems given as a per-sample loss. torch.func gives them lanes, and autograd their gradients."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from gsbench.core.problem import Instance, Placement, Problem
from gsbench.core.randomness import forked
from gsbench.instances.mapped import MappedInstance
from gsbench.instances.scoring import is_per_sample


class TensorProblem(Problem):
    """Subclass this and write `build`, which returns `Data(train=..., start=...)`, and `loss`."""

    @abstractmethod
    def loss(self, w: Tensor, *batch: Tensor) -> Tensor:
        """The loss of each sample at `w`. `batch` holds some rows of each training array."""

    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        data = [self.data_for(seed) for seed in seeds]
        instance = MappedInstance(seeds, placement, data, {"loss": lambda w, batch: self.loss(w[0], *batch)})
        if instance.train:
            start = instance.start().shaped()[0][0, 0]
            trials = {size: torch.arange(size, device=start.device) % instance.size for size in (2, 3)}
            with torch.no_grad(), forked(placement.device):
                is_per_sample(
                    {size: self.loss(start, *(a[0, rows] for a in instance.train)) for size, rows in trials.items()}
                )
        return instance

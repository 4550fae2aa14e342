"""Problems given as a per-sample loss. torch.func gives them lanes, and autograd their gradients."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from gsbench.core.problem import Instance, Placement, Problem
from gsbench.core.randomness import forked
from gsbench.problems.instances.mapped import MappedInstance
from gsbench.problems.instances.scoring import is_per_sample


class TensorProblem(Problem):
    """Subclass this and write `build`, which returns `Data(train=..., start=...)`, and `loss`."""

    @abstractmethod
    def loss(self, w: Tensor, *batch: Tensor) -> Tensor:
        """The loss of each sample at `w`. `batch` holds some rows of each training array."""

    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        data = [self.data_for(seed) for seed in seeds]
        instance = MappedInstance(seeds, placement, data, {"loss": lambda w, batch: self.loss(w[0], *batch)})
        with torch.no_grad(), forked(placement.device):
            w = instance.start(2)
            trials = {size: torch.arange(size, device=placement.device) % instance.size for size in (2, 3)}
            if instance.train:
                batches = {size: [array[0, rows] for array in instance.train] for size, rows in trials.items()}
                is_per_sample({size: self.loss(w.shaped()[0][0, 0], *batch) for size, batch in batches.items()})
            try:
                instance.loss(w, instance.batch(trials[2].expand(len(seeds), -1), ""))
            except RuntimeError:  # vmap refuses .item(), an `if` on a tensor, and random numbers.
                instance.uses_vmap = False
        return instance

"""Problems given as an nn.Module and a data set."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, default_collate

from gsbench.core.problem import Data, Instance, Placement, Problem
from gsbench.core.streams import generator
from gsbench.instances.modules import ModuleInstance, seeded
from gsbench.instances.stacked import Arrays
from gsbench.problems.tensor import MappedInstance, Score

_MOST_PARAMETERS_ON_LANES = 20_000
# vmap has no fast rule for these.
_NOT_ON_LANES = (nn.modules.conv._ConvNd, nn.RNNBase, nn.MultiheadAttention)


def _as_arrays(split: Any) -> Any:
    if not isinstance(split, Dataset):
        return split
    samples: Any = split
    return tuple(default_collate([samples[index] for index in range(len(samples))]))


class NetworkProblem(Problem):
    """Subclass this and write `build`, which returns `Data(train=(inputs, targets))`, and `model`."""

    @abstractmethod
    def model(self, data: Data) -> nn.Module:
        """A new network. torch's generator is already seeded."""

    def inputs(self, stored: Tensor, dtype: torch.dtype) -> Tensor:
        """What the network is fed for a batch of stored inputs."""
        return stored

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The loss of each sample: cross-entropy for class numbers, half the squared error for floats."""
        if targets.is_floating_point():
            return (outputs.reshape(targets.shape) - targets).square() / 2
        # Spelled out, because vmap turns cross_entropy into a much slower decomposition.
        return -outputs.log_softmax(-1).gather(-1, targets.long().unsqueeze(-1))

    def scores(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """What is reported for the validation and test splits."""
        scores = {"loss": self.loss(outputs, targets)}
        if not targets.is_floating_point() and outputs.shape[:-1] == targets.shape and outputs.shape[-1] > 1:
            scores["accuracy"] = (outputs.argmax(-1) == targets).to(outputs.dtype)
        return scores

    def data_for(self, seed: int) -> Data:
        data = super().data_for(seed)
        return replace(data, **{name: _as_arrays(getattr(data, name)) for name in ("train", "validation", "test")})

    def _seeded(self, seed: int) -> tuple[Data, nn.Module]:
        data = self.data_for(seed)
        with seeded(int(generator(seed, "weights").integers(2**62)), "cpu"):
            return data, self.model(data)

    def instance(self, seeds: Sequence[int], placement: Placement) -> Instance:
        if not placement.bfloat16 and self._fits_lanes:
            return self._on_lanes(seeds, placement)
        (seed,) = seeds
        return ModuleInstance(self, seed, placement, *self._seeded(seed))

    @cached_property
    def _fits_lanes(self) -> bool:
        """Whether the network is small, keeps no state and draws no random numbers."""
        module = self._seeded(0)[1]
        if (
            sum(parameter.numel() for parameter in module.parameters()) > _MOST_PARAMETERS_ON_LANES
            or any(True for _ in module.buffers())
            or not all(parameter.requires_grad for parameter in module.parameters())
            or any(isinstance(layer, _NOT_ON_LANES) for layer in module.modules())
        ):
            return False
        try:
            trial = self._on_lanes([0, 0], Placement())
            trial.gradient(trial.start(), trial.batch(torch.zeros(2, 2, dtype=torch.long), ""))
        except RuntimeError:
            return False
        return True

    def _on_lanes(self, seeds: Sequence[int], placement: Placement) -> Instance:
        built = [self._seeded(seed) for seed in seeds]
        module = copy.deepcopy(built[0][1]).to(placement.device, placement.dtype)
        names = [name for name, _ in module.named_parameters()]

        def scores(w: list[Tensor], batch: Arrays) -> dict[str, Tensor]:
            inputs = self.inputs(batch[0], placement.dtype)
            outputs = torch.func.functional_call(module, dict(zip(names, w, strict=True)), (inputs,))
            return self.scores(outputs, batch[1])

        def score(name: str) -> Score:
            return lambda w, batch: scores(w, batch)[name]

        data = [replace(item, start=nn.utils.parameters_to_vector(net.parameters())) for item, net in built]
        offered = scores(list(module.parameters()), tuple(placement.tensor(a[:2]) for a in data[0].train))
        instance = MappedInstance(seeds, placement, data, {name: score(name) for name in offered})
        instance.shapes = [parameter.shape for parameter in module.parameters()]
        return instance

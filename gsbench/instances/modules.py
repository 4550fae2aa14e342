"""A network as a single lane, with its data resident on the device."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from gsbench.core.problem import Data, Instance, Placement
from gsbench.core.vector import Vector

if TYPE_CHECKING:
    from gsbench.problems.network import NetworkProblem

# Larger batches go through the network in parts, each with its own batch statistics.
_LARGEST_PART = 512
_BatchNorm = nn.modules.batchnorm._BatchNorm


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed torch's generators for a block, and leave them as they were."""
    gpus = [torch.device(device)] if device.startswith("cuda") else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


class _Samples(NamedTuple):
    inputs: Tensor
    targets: Tensor
    dropout_seed: int = 0

    def parts(self) -> list[tuple["_Samples", float]]:
        """Parts with their shares. They interleave, so data sorted by class does not skew BatchNorm."""
        total = self.targets.shape[0]
        count = -(-total // _LARGEST_PART)
        parts = [_Samples(self.inputs[i::count], self.targets[i::count], self.dropout_seed + i) for i in range(count)]
        return [(part, part.targets.shape[0] / total) for part in parts]


class ModuleInstance(Instance):
    lanes = False

    def __init__(
        self, problem: "NetworkProblem", seed: int, placement: Placement, data: Data, module: nn.Module
    ) -> None:
        self.seeds, self.placement, self.notes, self._problem = [seed], placement, data.notes, problem
        self.module = module.to(placement.device, placement.dtype).train()
        self._parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._start = Vector([parameter.detach() for parameter in self._parameters])
        self._buffers = list(module.buffers())
        splits = {"train": data.train, "validation": data.validation, "test": data.test}
        self._splits = {
            name: _Samples(placement.tensor(split[0]), placement.tensor(split[1]))
            for name, split in splits.items()
            if len(split)
        }
        train = self._splits["train"]
        self.size, self.dim = len(train.targets), sum(parameter.numel() for parameter in self._parameters)
        self.bytes_per_seed = sum(split.inputs.nbytes for split in self._splits.values())
        self.batch_norm = any(isinstance(layer, _BatchNorm) for layer in module.modules())
        with torch.no_grad(), self._evaluating(batch_statistics=False):
            scores = self._scores(self._start, _Samples(train.inputs[:2], train.targets[:2]))
        held_out = (f"{split}_{score}" for split in self._splits if split != "train" for score in scores)
        self.metrics = ("objective", "grad_norm", *held_out)

    def start(self) -> Vector:
        return self._start.clone()

    def buffers(self) -> list[Tensor]:
        return self._buffers

    def batch(self, draws: Tensor | None, key: str) -> _Samples:
        inputs, targets, _ = self._splits["train"]
        if draws is not None:
            inputs, targets = inputs.index_select(0, draws[0]), targets.index_select(0, draws[0])
        return _Samples(inputs, targets, zlib.crc32(f"{self.seeds[0]} {key}".encode()))

    @contextmanager
    def _statistics_kept(self, keep: bool = True) -> Iterator[None]:
        saved = [(buffer, buffer.clone()) for buffer in self._buffers] if keep else []
        try:
            yield
        finally:
            for buffer, value in saved:
                buffer.data.copy_(value)

    @contextmanager
    def _evaluating(self, batch_statistics: bool) -> Iterator[None]:
        """No dropout. The training loss keeps batch statistics: it is what the rule minimises."""
        for layer in self.module.modules():
            # cuDNN differentiates a recurrent layer in training mode only.
            plain_recurrent = isinstance(layer, nn.RNNBase) and not layer.dropout
            layer.training = plain_recurrent or (batch_statistics and isinstance(layer, _BatchNorm))
        try:
            with self._statistics_kept():
                yield
        finally:
            self.module.train()

    def _outputs(self, w: Vector, samples: _Samples) -> Tensor:
        for parameter, part in zip(self._parameters, w.parts, strict=True):
            parameter.data = part
        device, dtype = self.placement.device, self.placement.dtype
        precision = torch.autocast("cuda" if "cuda" in device else "cpu", torch.bfloat16, self.placement.bfloat16)
        with seeded(samples.dropout_seed, device), precision:
            outputs: Tensor = self.module(self._problem.inputs(samples.inputs, dtype))
        return outputs.to(dtype)

    def _scores(self, w: Vector, samples: _Samples) -> dict[str, Tensor]:
        return self._problem.scores(self._outputs(w, samples), samples.targets)

    def loss(self, w: Vector, batch: _Samples) -> Tensor:
        return self._problem.loss(self._outputs(w, batch), batch.targets).mean()

    def differentiable(self, w: Vector, batch: _Samples) -> tuple[Tensor, list[Tensor]]:
        with self._statistics_kept():
            return self.loss(w, batch), list(self._parameters)

    def loss_and_gradient(self, w: Vector, batch: _Samples, main: bool = False) -> tuple[Tensor, Vector]:
        total: tuple[Tensor, Vector] | None = None
        for part, share in batch.parts():
            with self._statistics_kept(not main or total is not None), torch.enable_grad():
                loss = self.loss(w, part) * share
                gradient = Vector(list(torch.autograd.grad(loss, self._parameters, materialize_grads=True)))
            loss = loss.detach()
            total = (total[0] + loss, total[1].map(torch.add, gradient)) if total else (loss, gradient)
        assert total is not None
        return total

    def _measure(self, w: Vector, metrics: Sequence[str]) -> dict[str, Tensor]:
        values: dict[str, Tensor] = {}
        for split, samples in self._splits.items():
            with self._evaluating(batch_statistics=split == "train"):
                if split == "train" and "grad_norm" in metrics:
                    values["train_loss"], gradient = self.loss_and_gradient(w, samples)
                    values["grad_norm"] = gradient.norm()
                elif split == "train" or any(metric.startswith(split) for metric in metrics):
                    for part, share in samples.parts():
                        for score, per_sample in self._scores(w, part).items():
                            name = f"{split}_{score}"
                            values[name] = per_sample.mean() * share + values.get(name, 0)
        return values | {"objective": values["train_loss"]}

    def evaluate(self, points: list[Vector], metrics: Sequence[str]) -> dict[str, Tensor]:
        with torch.no_grad():
            measured = [self._measure(point, metrics) for point in points]
        return {name: torch.stack([values[name] for values in measured]).view(1, 1, -1) for name in metrics}

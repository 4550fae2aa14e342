"""Tries a network on a few samples before any work, to learn what it needs and to refuse what cannot work."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from gsbench.core.cost_model import CostModel
from gsbench.core.errors import InputError
from gsbench.problems.instances.module_lane import ModuleLane, trained
from gsbench.problems.instances.samples import Split
from gsbench.problems.instances.scoring import Scorer, is_per_sample

_TRIAL_SIZES = (2, 3)
_SECONDS_PER_CALL, _SECONDS_PER_LAYER = 2e-4, 5e-5
_WORK_PER_ACTIVATION = 20


class NetworkTraits(NamedTuple):
    scores: tuple[str, ...]
    per_sample: bool
    cost_model: CostModel


def require_trainable(module: nn.Module) -> None:
    if not trained(module):
        raise InputError("the model has no parameter that requires a gradient, so there is nothing to train.")
    for name, parameter in trained(module):
        if parameter.is_complex():
            raise InputError(
                f"the parameter `{name}` is complex, and gsbench optimizes real numbers. Store it with "
                "torch.view_as_real, and call torch.view_as_complex on it in `forward`."
            )


class _Meter:
    """Counts arithmetic as a forward hook: each weight is used once at each position of its layer's output."""

    def __init__(self) -> None:
        self.layers = self.activations = self.products = 0

    def __call__(self, layer: nn.Module, inputs: Any, outputs: Any) -> None:
        made = next((leaf for leaf in tree_leaves(outputs) if isinstance(leaf, Tensor) and leaf.ndim), None)
        if made is None:
            return
        self.layers += 1
        self.activations += made.numel()
        if not isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            width = made.shape[1 if isinstance(layer, nn.modules.conv._ConvNd) else -1] if made.ndim > 1 else 1
            weights = layer.parameters(recurse=isinstance(layer, nn.MultiheadAttention))
            self.products += made.numel() // max(width, 1) * sum(weight.numel() for weight in weights)


@torch.no_grad()
def inspect_network(lane: ModuleLane, scorer: Scorer, split: Split) -> NetworkTraits:
    losses = {}
    layers = [layer for layer in lane.module.modules() if not isinstance(layer, torch.jit.ScriptModule | nn.Sequential)]
    for size in _TRIAL_SIZES:
        samples = split.take(torch.arange(size) % split.size)
        meter = _Meter()
        hooks = [layer.register_forward_hook(meter) for layer in layers]
        with lane.evaluating(batch_statistics=False):
            outputs = scorer.outputs(lane.module, samples, augment=False)
        for hook in hooks:
            hook.remove()
        scorer.network.check_targets(outputs, samples.targets, split.arrays.targets)
        losses[size] = scorer.network.loss(outputs, samples.targets)
    per_sample = is_per_sample(losses)
    activations = max(1, meter.activations // size)
    weights = sum(p.numel() for _, p in trained(lane.module)) if not meter.layers else 0
    work = 2 * (meter.products // size + weights) + _WORK_PER_ACTIVATION * activations
    cost_model = CostModel(work, activations, _SECONDS_PER_CALL + _SECONDS_PER_LAYER * meter.layers)
    return NetworkTraits(tuple(scorer.network.scores(outputs, samples.targets)), per_sample, cost_model)

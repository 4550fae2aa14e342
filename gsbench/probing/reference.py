"""The loss that a probe measures: that of the whole training set, or for a large model that of a fixed pool of it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.nn.attention import SDPBackend, sdpa_kernel

from gsbench.core.problem import Instance
from gsbench.core.streams import generator
from gsbench.core.vector import Lanes

POOL = 512
# A second derivative keeps several copies of each activation, so a pool goes through a model in parts of this many.
_PART_ACTIVATIONS = 2**27

HessianProduct = Callable[[Lanes], Lanes]


def _uses_a_custom_backward(loss: Tensor) -> bool:
    waiting, seen = [loss.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return any(isinstance(node, BackwardCFunction) for node in seen)


class Reference:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._pool: Tensor | None = None
        self._parts: list[tuple[Any, float]]
        if not instance.effort.large:
            self._parts = [(instance.batch(None, "probe"), 1.0)]
            return
        pool = self._pool = torch.from_numpy(
            generator(instance.seeds[0], "probe pool").permutation(instance.size)[:POOL]
        )
        count = min(-(-len(pool) * instance.effort.activations // _PART_ACTIVATIONS), len(pool) // 2)
        like = instance.draws([generator(0, "probe pool")], False)
        self._parts = [
            (instance.batch(rows[None].to(like.device), f"probe part {index}"), len(rows) / len(pool))
            for index, rows in enumerate(pool.tensor_split(max(1, count)))
        ]

    def within(self, draws: Tensor) -> Tensor:
        """Random draws, turned into draws from the samples of this loss."""
        return draws if self._pool is None else self._pool.to(draws.device)[draws % len(self._pool)]

    def loss_and_gradient(self, w: Lanes) -> tuple[Tensor, Lanes]:
        loss, gradient = w.values.new_zeros(()), w.zeros()
        for part, share in self._parts:
            own_loss, own_gradient = self._instance.loss_and_gradient(w, part)
            loss, gradient = loss + share * own_loss, gradient.add_(own_gradient, share)
        return loss, gradient

    def _product_on(self, w: Lanes, part: Any) -> HessianProduct:
        # The fused kernels of attention and of recurrent layers have no second derivative.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), torch.backends.cudnn.flags(enabled=False):
            leaf = w.values.detach().requires_grad_()
            loss = self._instance.loss(Lanes(leaf, w.layout), part).sum()
            if _uses_a_custom_backward(loss):
                raise NotImplementedError("autograd can leave out the curvature of such a layer without an error")
            (gradient,) = torch.autograd.grad(loss, leaf, create_graph=True, materialize_grads=True)

        def product(vector: Lanes) -> Lanes:
            if not gradient.requires_grad:  # A piecewise linear loss.
                return vector.zeros()
            (values,) = torch.autograd.grad(gradient, leaf, vector.values, retain_graph=True, materialize_grads=True)
            return Lanes(values, w.layout)

        return product

    def hessian(self, w: Lanes) -> HessianProduct:
        """Multiplies by the Hessian at `w`, through autograd. A RuntimeError says that the model has none."""
        if len(self._parts) == 1:
            return self._product_on(w, self._parts[0][0])

        def product(vector: Lanes) -> Lanes:
            total = w.zeros()
            for part, share in self._parts:
                total.add_(self._product_on(w, part)(vector), share)
            return total

        return product

    def hessian_by_differences(self, w: Lanes) -> HessianProduct:
        """The same for unit vectors, from two gradients. It serves models that have no second derivative."""
        length = torch.finfo(w.values.dtype).eps ** (1 / 3) * (1 + w.norm() / w.values.shape[-1] ** 0.5)

        def product(vector: Lanes) -> Lanes:
            ahead, behind = (self.loss_and_gradient(w.clone().add_(vector, side))[1] for side in (length, -length))
            return (ahead - behind).scale_(0.5 / length)

        return product

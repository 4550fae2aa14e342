"""Measures curvature, noise and bias at one point, off the cost counters and changing no state.

The loss that is measured is that of the whole training set, or for a large model that of a fixed pool of it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.nn.attention import SDPBackend, sdpa_kernel

from gsbench.core.oracle import BatchSize
from gsbench.core.problem import Instance
from gsbench.core.randomness import Stream, generator
from gsbench.core.switches import switched
from gsbench.core.vector import Lanes
from gsbench.optimizers.scales import reciprocal_or_zero

POOL = 512
# A second derivative keeps several copies of each activation, so a pool goes through a model in parts of this many.
_PART_ACTIVATIONS = 2**27

HessianProduct = Callable[[Lanes], Lanes]


def _uses_a_custom_backward(loss: Tensor) -> bool:
    waiting = [loss.grad_fn]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return any(isinstance(node, BackwardCFunction) for node in seen)


class Reference:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._pool: Tensor | None = None
        self._parts: list[tuple[Any, float]]
        if not instance.cost_model.large:
            self._parts = [(instance.batch(None, "probe"), 1.0)]
            return
        pool = self._pool = torch.from_numpy(
            generator(instance.seeds[0], "probe pool").permutation(instance.size)[:POOL]
        )
        count = min(-(-len(pool) * instance.cost_model.activations // _PART_ACTIVATIONS), len(pool) // 2)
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
            loss = loss + share * own_loss
            gradient = gradient.add_(own_gradient, share)
        return loss, gradient

    def _product_on(self, w: Lanes, part: Any) -> HessianProduct:
        # The fused kernels of attention and of recurrent layers have no second derivative.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), switched(torch.backends.cudnn, "enabled", False):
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


def _per_seed(value: Tensor) -> np.ndarray:
    return value.detach().double().cpu().numpy().reshape(-1)


def _unit(vector: Lanes) -> Lanes:
    return vector.clone().scale_(reciprocal_or_zero(vector.norm()))


def _angle(a: Lanes, b: Lanes) -> Tensor:
    """In degrees, from the chord, which unlike the cosine keeps small angles."""
    return ((_unit(a) - _unit(b)).norm() / 2).clamp(max=1).asin() * (360 / math.pi)


class Geometry:
    def __init__(self, instance: Instance, batch_size: BatchSize, beta: float) -> None:
        self._instance, self._batch_size, self._beta = instance, batch_size, beta
        self._iterations, self._draws = (8, 20) if instance.cost_model.large else (25, 200)
        self._stream = Stream(instance.seeds, "probe", lambda rngs: instance.draws(rngs, False))
        self._reference = Reference(instance)
        self._rng = generator(0, "probe direction")
        self._eigenvector: Lanes | None = None

    def _iterate(self, hessian: HessianProduct, vector: Lanes) -> Tensor:
        for _ in range(self._iterations):
            product = hessian(vector)
            vector = _unit(product)
        self._eigenvector = vector
        return product.norm()

    def _top_eigenvalue(self, w: Lanes) -> Tensor:
        """In magnitude, by power iteration, started near the previous point's eigenvector."""
        vector = _unit(w.map(lambda part: self._instance.placement.tensor(self._rng.standard_normal(part.shape))))
        if self._eigenvector is not None:
            vector = _unit(vector.scale_(0.3).add_(self._eigenvector.map(torch.nan_to_num)))
        try:
            return self._iterate(self._reference.hessian(w), vector)
        except RuntimeError:  # The gradient has just worked, so it is a second derivative that fails.
            return self._iterate(self._reference.hessian_by_differences(w), vector)

    def _secant(self, w: Lanes, gradient: Lanes, step: Lanes) -> Tensor:
        """Along the optimizer's step, at a length that is local but clear of rounding."""
        size, length = w.norm(), step.norm()
        step = step.clone().add_(gradient, -(length == 0).to(length.dtype))  # A warm-up's first step has no length.
        wanted = torch.where(size > 0, length.clamp(1e-3 * size, 0.02 * size), length)
        other = w.clone().add_(_unit(step), wanted)
        return (self._reference.loss_and_gradient(other)[1] - gradient).norm() / (other - w).norm()

    def _batch(self) -> Any:
        assert isinstance(self._batch_size, int)
        draws = self._reference.within(self._stream.take(self._batch_size))
        return self._instance.batch(draws, f"probe {self._stream.position}")

    def _noise_and_bias(self, w: Lanes, gradient: Lanes) -> dict[str, np.ndarray]:
        """The mean of c·g is taken as mean(c)·∇f + cov(c, g), which removes most sampling error."""
        norm = gradient.norm()
        errors: list[Tensor] = []
        sums = {name: w.zeros() for name in ("normalized", "clipped", "independent")}
        weights: dict[str, Any] = dict.fromkeys(sums, 0.0)
        total = w.zeros()
        previous = self._instance.gradient(w, self._batch()).norm()
        for _ in range(self._draws):
            drawn = self._instance.gradient(w, self._batch())
            own = drawn.norm()
            error = drawn - gradient
            errors.append(error.norm())
            total.add_(error)
            # Clipping is set at the full gradient's norm, where it starts to matter.
            scales = {
                "normalized": reciprocal_or_zero(own),
                "clipped": reciprocal_or_zero(torch.maximum(own, norm)),
                "independent": reciprocal_or_zero(torch.maximum(previous, norm), self._beta),
            }
            for name, scale in scales.items():
                sums[name].add_(error, scale)
                weights[name] = weights[name] + scale
            previous = own
        for name, mean_step in sums.items():
            mean_step.add_(total, -weights[name] / self._draws).add_(gradient, weights[name])
        angles = {f"bias_{name}": _per_seed(_angle(mean_step, gradient)) for name, mean_step in sums.items()}
        return angles | {"errors": np.stack([_per_seed(error) for error in errors], axis=1)}

    def measure(self, w: Lanes, step: Lanes) -> dict[str, np.ndarray]:
        """One value per seed; `errors` has a row of batch gradients' errors per seed."""
        loss, gradient = self._reference.loss_and_gradient(w)
        values = {
            "loss": _per_seed(loss),
            "grad_norm": _per_seed(gradient.norm()),
            "secant": _per_seed(self._secant(w, gradient, step)),
            "hessian": _per_seed(self._top_eigenvalue(w)),
        }
        if self._batch_size == "full":
            return values | {"errors": np.zeros((len(values["loss"]), 1))}
        return values | self._noise_and_bias(w, gradient)

    def least_loss(self, w: Lanes) -> np.ndarray:
        """Each seed's local minimum near `w`, by L-BFGS on the full loss."""
        from scipy.optimize import minimize

        points = w.parts[0].clone()
        least = []
        for seed in range(len(points)):

            def loss_and_gradient(x: np.ndarray, seed: int = seed) -> tuple[float, np.ndarray]:
                points[seed, 0] = self._instance.placement.tensor(x)
                loss, gradient = self._reference.loss_and_gradient(Lanes(points, w.layout))
                return float(loss[seed]), _per_seed(gradient.parts[0][seed])

            start = _per_seed(points[seed].nan_to_num(0, 0, 0))
            options = {"maxiter": 500, "ftol": 1e-14, "gtol": 0}
            least.append(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).fun)
        return np.array(least)

"""Gradient steps whose length comes from the loss or from the curvature."""

from typing import Annotated

import torch

from gsbench.core.oracle import BatchSize, Oracle
from gsbench.core.rule import Move, Rule, State
from gsbench.core.settings import NonNegative, Positive, Span
from gsbench.core.vector import Vector
from gsbench.optimizers.scales import reciprocal_or_zero


class L0L1GD(Rule):
    """(L0, L1)-GD, a smooth form of clipping. Full batch unless `batch_size` says otherwise.

    w ← w − lr·g / (L0 + L1·‖g‖)

    Gorbunov et al., "Methods for Convex (L0, L1)-Smooth Optimization: Clipping, Acceleration, and
    Adaptivity", 2024.
    """

    batch_size: BatchSize = "full"
    L0: Positive = 1.0
    L1: Annotated[NonNegative, Span(1, 3e3, gradient_power=-1)] = 1.0

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        norm = gradient.norm()
        return Move(gradient, (self.L0 + self.L1 * norm).reciprocal(), norm)


class Polyak(Rule):
    """Polyak's step on each batch, capped at `max_step`.

    w ← w − lr·min((f − optimum)₊ / ‖g‖², max_step)·g

    Polyak, 1969; on batches, Loizou, Vaswani, Laradji and Lacoste-Julien, "Stochastic Polyak
    Step-size for SGD", 2021.
    """

    lr: Positive | None = 1.0
    optimum: float = 0.0
    max_step: Positive = 1e6

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        loss, gradient = oracle.loss_and_gradient(w, oracle.draw(self.batch_size))
        norm = gradient.norm()
        inverse = reciprocal_or_zero(norm)
        size = (loss - self.optimum).clamp_min(0) * inverse * inverse
        return Move(gradient, size.clamp(max=self.max_step), norm)


class AdGD(Rule):
    """Adaptive gradient descent, whose `lr` is only the first rate. Full batch by default.

    λ ← min(√(1 + θ)·λ, ‖w − w_prev‖ / (2‖g(w) − g(w_prev)‖)),  θ ← λ/λ_prev, θ₀ = ∞;  w ← w − λ·g

    On batches, both gradients use the current one. Malitsky and Mishchenko, "Adaptive Gradient
    Descent without Descent", 2020.
    """

    lr: Positive | None = 1e-6
    batch_size: BatchSize = "full"

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        batch = oracle.draw(self.batch_size)
        gradient = oracle.gradient(w, batch)
        norm = gradient.norm()
        if not state:
            state.update(scale=torch.ones_like(norm), growth=torch.full_like(norm, torch.inf))
        else:
            before = state["gradient"] if "gradient" in state else oracle.gradient(state["previous"], batch)
            change = (gradient - before).norm()
            # Where the gradient did not change, the curvature is unknown: grow gently.
            local = (w - state["previous"]).norm() / (2 * self.rate * change)
            local = torch.where(change == 0, state["scale"] * 2**0.5, local)
            scale = torch.minimum((1 + state["growth"]).sqrt() * state["scale"], local).clamp_max(1e30)
            state.update(scale=scale, growth=scale / state["scale"])
        state["previous"] = w.clone()
        if self.batch_size == "full":
            state["gradient"] = gradient.clone()
        return Move(gradient, state["scale"], norm)

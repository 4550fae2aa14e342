"""Rules that clip a direction by its own norm."""

from typing import Annotated

from pydantic import Field

from gsbench.core.oracle import Oracle
from gsbench.core.rule import Move, State
from gsbench.core.settings import Share, Span
from gsbench.core.vector import Vector
from gsbench.optimizers.scales import Clipping, FullBatch, Momentum, averaged


class ClipSGD(Clipping):
    """Clipped SGD. With delta 1e-6 it is clip_grad_norm_ followed by SGD.

    w ← w − lr·g / h^beta,  h = max(1, (‖g‖ + delta)/clip)

    Zhang, He, Sra and Jadbabaie, "Why Gradient Clipping Accelerates Training", 2020.
    """

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        return self.clipped(gradient, gradient.norm())


class ClipGD(ClipSGD):
    """Clipped gradient descent: `clip_sgd` on the full batch.

    w ← w − lr·∇f / h^beta,  h = max(1, (‖∇f‖ + delta)/clip)

    Zhang, He, Sra and Jadbabaie, "Why Gradient Clipping Accelerates Training", 2020.
    """

    batch_size: FullBatch = "full"


class MomentumClip(Clipping):
    """Momentum clipping: `mixed_clip` with nu 1.

    m ← momentum·m + (1 − momentum)·g, m₀ = g₀;  w ← w − lr·m / h(m)^beta

    Zhang, Jin, Fang and Wang, "Improved Analysis of Clipping Algorithms for Non-convex
    Optimization", 2020.
    """

    momentum: Momentum = 0.9

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        average = averaged(state, oracle.gradient(w, oracle.draw(self.batch_size)), self.momentum)
        return self.clipped(average, average.norm())


class MixedClip(Clipping):
    """Mixed clipping, or General-Clip: a clipped momentum step plus a clipped gradient step.

    w ← w − lr·(nu·m / h(m)^beta + (1 − nu)·g / h(g)^beta),  h(x) = max(1, (‖x‖ + delta)/clip)

    Zhang, Jin, Fang and Wang, "Improved Analysis of Clipping Algorithms for Non-convex
    Optimization", 2020, where η is lr and γ is lr·clip. This is their hard form, min(η, γ/‖x‖);
    their released code softens it to η/(1 + η‖x‖/γ) and starts m at 0.
    """

    momentum: Annotated[Share, Span(0, 0.999, "momentum")] = 0.999
    nu: Annotated[float, Field(ge=0, le=1), Span(0, 1, "linear")] = 0.7

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        average = averaged(state, gradient, self.momentum)
        slow = self.clipped(average, average.norm())
        fast = self.clipped(gradient, gradient.norm())
        mixture = average.clone().scale_(self.nu * slow.scale).add_(gradient, (1 - self.nu) * fast.scale)
        return fast._replace(direction=mixture, scale=1.0)

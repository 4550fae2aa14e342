"""Lion."""

import torch

from gsbench.core.oracle import Oracle
from gsbench.core.rule import Move, State
from gsbench.core.settings import Positive, Share
from gsbench.core.span import Span
from gsbench.core.vector import Vector
from gsbench.optimizers.coordinatewise import DecaysMatrices


class Lion(DecaysMatrices):
    """Lion: the sign of a blend of momentum and gradient. Biases and norms are not decayed.

    w ← w − lr·sign(β₁m + (1 − β₁)g);  m ← β₂m + (1 − β₂)g

    Chen et al., "Symbolic Discovery of Optimization Algorithms", 2023.
    """

    lr: Positive | None = 1e-4
    betas: tuple[Share, Share] = (0.9, 0.99)

    @classmethod
    def spans(cls) -> dict[str, Span]:
        return {"betas.0": Span(0.5, 0.97, "momentum"), "betas.1": Span(0.9, 0.997, "momentum")}

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        if not state:
            state["mean"] = gradient.zeros()
        blend = state["mean"].clone().average_(gradient, self.betas[0])
        state["mean"].average_(gradient, self.betas[1])
        # torch's sign of NaN is 0, which would hide a divergence.
        return Move(blend.map(lambda part: torch.where(part.isnan(), part, part.sign())))

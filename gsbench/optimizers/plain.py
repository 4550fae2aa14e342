"""Gradient descent with no scaling."""

from gsbench.core.oracle import Oracle
from gsbench.core.rule import Move, Rule, State
from gsbench.core.vector import Vector, is_exactly
from gsbench.optimizers.scales import FullBatch, Momentum


class SGD(Rule):
    """Stochastic gradient descent, with heavy-ball momentum as in torch.optim.SGD.

    v ← momentum·v + g;  w ← w − lr·v

    Robbins and Monro, "A Stochastic Approximation Method", 1951; Polyak, 1964.
    """

    momentum: Momentum = 0.0

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        if is_exactly(self.momentum, 0):
            return Move(gradient)
        if not state:
            state["velocity"] = w.zeros()
        return Move(state["velocity"].scale_(self.momentum).add_(gradient))


class GD(SGD):
    """Gradient descent: `sgd` on the full batch.

    w ← w − lr·∇f(w)

    Cauchy, 1847.
    """

    batch_size: FullBatch = "full"

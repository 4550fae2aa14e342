"""Rules that divide a direction by a power of its own norm."""

from gsbench.core.oracle import Oracle
from gsbench.core.rule import Move, Rule, State
from gsbench.core.settings import Positive
from gsbench.core.vector import Vector
from gsbench.optimizers.scales import Beta, FullBatch, Momentum, SearchedBeta, averaged, normalized


class NSGD(Rule):
    """Normalized SGD.

    w ← w − lr·g / ‖g‖^beta

    Hazan, Levy and Shalev-Shwartz, "Beyond Convexity: Stochastic Quasi-Convex Optimization", 2015.
    """

    beta: Beta = 1.0

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        return normalized(oracle.gradient(w, oracle.draw(self.batch_size)), self.beta)


class ANSGD(NSGD):
    """Adaptively normalized SGD: `nsgd` with beta 2/3.

    w ← w − lr·g / ‖g‖^beta

    Yang et al., TMLR 2025, arXiv:2410.14054, eq. 11.
    """

    beta: SearchedBeta = 2 / 3


class ANGD(ANSGD):
    """Adaptively normalized gradient descent: `an_sgd` on the full batch.

    w ← w − lr·∇f / ‖∇f‖^beta

    Chen et al., 2023; Yang et al., TMLR 2025, arXiv:2410.14054, eq. 6.
    """

    batch_size: FullBatch = "full"


class NSGDM(NSGD):
    """Normalized SGD with momentum.

    m ← momentum·m + (1 − momentum)·g, m₀ = g₀;  w ← w − lr·m / ‖m‖^beta

    Cutkosky and Mehta, "Momentum Improves Normalized SGD", 2020.
    """

    momentum: Momentum = 0.9

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        return normalized(averaged(state, gradient, self.momentum), self.beta)


class AgnosticNSGDM(Rule):
    """Parameter-agnostic NSGD-M, whose rate and momentum follow from the step count t = 1, 2, …

    m ← (1 − t^(−1/2))·m + t^(−1/2)·g;  w ← w − lr·t^(−3/4)·m / ‖m‖

    Hübler, Yang, Li and He, "Parameter-Agnostic Optimization under Relaxed Smoothness", 2024.
    """

    lr: Positive | None = 1 / 7

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        t = oracle.steps + 1
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        move = normalized(averaged(state, gradient, 1 - t**-0.5), 1.0)
        return move._replace(scale=move.scale * t**-0.75)

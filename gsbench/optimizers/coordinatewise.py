"""Rules that give every coordinate its own rate."""

from typing import Annotated

import torch
from torch import Tensor

from gsbench.core.groups import ParameterGroup, group_of
from gsbench.core.layout import Layout
from gsbench.core.oracle import Oracle
from gsbench.core.rule import Move, Rule, State
from gsbench.core.settings import NonNegative, Positive, Share, Span
from gsbench.core.vector import Scalar, Vector
from gsbench.optimizers.scales import Momentum

_SECOND_MOMENT = Span(0.9, 0.9999, "momentum")


def _over_root(numerator: Vector, squares: Vector, eps: Scalar) -> Vector:
    """numerator / (√squares + eps), with a single temporary."""

    def divide(top: Tensor, square: Tensor) -> Tensor:
        root = square.sqrt().add_(eps)
        return torch.div(top, root, out=root)

    return numerator.map(divide, squares)


def _running(state: State, name: str, value: Vector, momentum: Scalar) -> Vector:
    """A moving average that starts at 0."""
    if name not in state:
        state[name] = value.zeros()
    average: Vector = state[name].average_(value, momentum)
    return average


class Adam(Rule):
    """Adam, as in torch.optim.Adam; with `weight_decay`, as in AdamW.

    m ← β₁m + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;  w ← w − lr·m̂ / (√v̂ + eps), hats correcting the bias

    Kingma and Ba, "Adam: A Method for Stochastic Optimization", 2015.
    """

    lr: Positive | None = 1e-3
    betas: tuple[Share, Share] = (0.9, 0.999)
    eps: Positive = 1e-8

    @classmethod
    def spans(cls) -> dict[str, Span]:
        return {"betas.0": Span(0, 0.98, "momentum"), "betas.1": _SECOND_MOMENT}

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        mean = _running(state, "mean", gradient, self.betas[0])
        squares = _running(state, "squares", gradient.map(torch.square), self.betas[1])
        mean_bias, square_bias = (1 - beta ** (oracle.steps + 1) for beta in self.betas)
        return Move(_over_root(mean, squares, self.eps * square_bias**0.5), square_bias**0.5 / mean_bias)


class DecaysMatrices(Rule):
    """On a model that has matrices, its other parameters are biases and norms, which are left undecayed."""

    def default_groups(self, layout: Layout) -> list[ParameterGroup]:
        vectors = [slot for slot in layout.slots if len(slot.shape) < 2]
        return group_of(vectors, weight_decay=0) if len(vectors) < len(layout.slots) else []


class AdamW(DecaysMatrices, Adam):
    """AdamW, as in torch.optim.AdamW. On a network, biases and norms are not decayed.

    w ← (1 − lr·weight_decay)·w − lr·m̂ / (√v̂ + eps), with m̂ and v̂ as in `adam`

    Loshchilov and Hutter, "Decoupled Weight Decay Regularization", 2019.
    """

    lr: Positive | None = 1e-3
    weight_decay: NonNegative = 0.01


class Adagrad(Rule):
    """AdaGrad, as in torch.optim.Adagrad.

    s ← s + g²;  w ← w − lr·g / (√s + eps)

    Duchi, Hazan and Singer, "Adaptive Subgradient Methods for Online Learning and Stochastic
    Optimization", 2011.
    """

    lr: Positive | None = 1e-2
    eps: Positive = 1e-10

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        if not state:
            state["squares"] = w.zeros()
        squares = state["squares"].map(Tensor.addcmul_, gradient, gradient)
        return Move(_over_root(gradient, squares, self.eps))


class RMSprop(Rule):
    """RMSprop, as in torch.optim.RMSprop.

    v ← alpha·v + (1 − alpha)·g²;  w ← w − lr·g / (√v + eps)

    Hinton, Srivastava and Swersky, "Neural Networks for Machine Learning", lecture 6, 2012.
    """

    lr: Positive | None = 1e-2
    alpha: Annotated[Share, _SECOND_MOMENT] = 0.99
    eps: Positive = 1e-8

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        gradient = oracle.gradient(w, oracle.draw(self.batch_size))
        squares = _running(state, "squares", gradient.map(torch.square), self.alpha)
        return Move(_over_root(gradient, squares, self.eps))


class GeneralizedSignSGD(Rule):
    """Generalized signSGD: Adam with the momentum in the denominator. beta2 0 gives sign(m).

    m ← momentum·m + (1 − momentum)·g;  v ← beta2·v + (1 − beta2)·m²;  w ← w − lr·m / √v

    Crawshaw, Liu, Orabona, Zhang and Zhuang, "Robustness to Unbounded Smoothness of Generalized
    SignSGD", 2022.
    """

    momentum: Momentum = 0.9
    beta2: Annotated[Share, _SECOND_MOMENT] = 0.999
    eps: Positive = 1e-8

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        mean = _running(state, "mean", oracle.gradient(w, oracle.draw(self.batch_size)), self.momentum)
        squares = _running(state, "squares", mean.map(torch.square), self.beta2)
        return Move(_over_root(mean, squares, self.eps))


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

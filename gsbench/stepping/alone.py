"""Steps a single run of a torch.optim class, which may ask for any number of gradients at any weights."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from gsbench.core.vector import Lanes
from gsbench.stepping.lockstep import TorchStepper, same_bits
from gsbench.stepping.stepper import LaneOracle
from gsbench.stepping.torch_object import TorchObject


class _AskingParameter(nn.Parameter):
    """Has its gradient made when that is first read, so that one which nobody reads is not charged."""

    before_reading: Callable[[], None] | None = None

    @property
    def grad(self) -> Tensor | None:
        if self.before_reading:
            self.before_reading()
        gradient: Tensor | None = Tensor.grad.__get__(self)  # type: ignore[union-attr]
        return gradient

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        Tensor.grad.__set__(self, value)  # type: ignore[union-attr]


def _ask_with(made: TorchObject, evaluate: Callable[[], None] | None) -> None:
    for parameter in made.parameters:
        if isinstance(parameter, _AskingParameter):
            parameter.before_reading = evaluate


class LoneStepper(TorchStepper):
    @property
    def _parameter_class(self) -> type[nn.Parameter]:
        return _AskingParameter if self._rules[0].takes_closure else nn.Parameter

    def _advance(self, w: Lanes, oracle: LaneOracle, factor: float) -> None:
        (made,), takes_closure = self._objects, self._rules[0].takes_closure
        if made is None:
            super()._advance(w, oracle, factor)
            return
        batch = oracle.draw(self._rules[0].batch_size)._replace(always_advances=True)
        # The evaluation behind a first read of `.grad`, which also serves a first closure at the same weights.
        read: list[tuple[Tensor, Tensor, Lanes]] = []
        latest = torch.zeros_like(self._now[0, 0])

        def evaluate(moved: bool) -> tuple[Tensor, Tensor, Lanes]:
            _ask_with(made, None)
            point = w
            if moved or self._second_order:
                point = self._as_lanes(self._layout.flatten(made.parameters).view(1, 1, -1), w)
            loss, gradient = cast(tuple[Tensor, Lanes], oracle.loss_and_gradient(point, batch))
            return loss.reshape(()), self._own(gradient)[0, 0], gradient

        def give(loss: Tensor, row: Tensor, gradient: Lanes) -> Tensor:
            latest.copy_(row.detach())
            made.give([view.clone() for view in self._layout.views(row)], gradient.irregular.get((0, 0)))
            return made.differentiable(loss, row) if self._second_order else loss

        @torch.set_grad_enabled(self._second_order)
        def before_reading() -> None:
            read.append(evaluate(moved=False))
            give(*read[0])

        @torch.set_grad_enabled(self._second_order)
        def closure() -> Tensor:
            moved = not same_bits(made.weights(), self._now[0, 0])
            loss = give(*read[0] if read and not moved else evaluate(moved))
            read.clear()
            return loss

        _ask_with(made, before_reading)
        if self._second_order or not takes_closure:
            before_reading()
        with torch.set_grad_enabled(self._second_order):
            self._attempt(0, lambda: made.step(factor, closure if takes_closure else None), latest)
        _ask_with(made, None)
        made.decay(self._now[0, 0], factor)

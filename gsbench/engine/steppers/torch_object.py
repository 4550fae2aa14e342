"""One object of a torch.optim class, with its own parameters."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from gsbench.core.groups import ParameterSettings
from gsbench.core.layout import Layout
from gsbench.optimizers.external import TorchOptimizer


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, loss: Tensor, gradient: Callable[[], Tensor]) -> Tensor:
        ctx.gradient = gradient
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        return outer * ctx.gradient(), None, None


class TorchObject:
    """Its parameters begin as views of `row`. A class may give them other storage, and keep using the old."""

    def __init__(
        self,
        rule: TorchOptimizer,
        per_parameter: Sequence[ParameterSettings],
        row: Tensor,
        layout: Layout,
        kind: type[nn.Parameter],
    ) -> None:
        self._rule = rule
        self._per_parameter = per_parameter
        self._row = row
        self._layout = layout
        self.parameters = [kind(view) for view in layout.views(row)]
        self._addresses = [parameter.data_ptr() for parameter in self.parameters]
        self._factor = 1.0
        self._rates = dict[int, tuple[Any, Any]]()
        decays = [rule.weight_decay if item.weight_decay is None else item.weight_decay for item in per_parameter]
        self._decays = [] if rule.takes("weight_decay") or not any(decays) else decays

    def construct(self) -> None:
        named = [(slot.name, parameter) for slot, parameter in zip(self._layout.slots, self.parameters, strict=True)]
        self.optimizer = self._rule.build(named, self._per_parameter)
        if hasattr(self.optimizer, "train"):
            self.optimizer.train()

    @property
    def has_left_its_row(self) -> bool:
        return [parameter.data_ptr() for parameter in self.parameters] != self._addresses

    def weights(self) -> Tensor:
        """As a flat row, which may be the storage itself."""
        return self._layout.flatten([p.detach() for p in self.parameters]) if self.has_left_its_row else self._row

    def give(self, gradients: Sequence[Tensor], irregular: Mapping[int, Tensor | None] | None = None) -> None:
        for index, (parameter, gradient) in enumerate(zip(self.parameters, gradients, strict=True)):
            parameter.grad = irregular.get(index, gradient) if irregular else gradient

    def differentiable(self, loss: Tensor, gradient: Tensor) -> Tensor:
        """The loss for a class that calls `backward()` itself, which then gets the gradient once and at no cost."""

        def in_place_of_given() -> Tensor:
            for parameter in self.parameters:
                parameter.grad = None
            return gradient

        result: Tensor = _KnownGradient.apply(self._layout.flatten(self.parameters), loss.detach(), in_place_of_given)
        return result

    def _schedule(self, factor: float) -> None:
        """Scales each group's own rate, also one that the class itself has changed since the last step."""
        for index, group in enumerate(self.optimizer.param_groups):
            base, last = self._rates.get(index, (None, None))
            if group.get("lr") is None:
                continue
            if base is None or (group["lr"] != last and self._factor):
                base = group["lr"] / (1 if base is None else self._factor)
            group["lr"] = base * factor
            self._rates[index] = (base, copy.copy(group["lr"]))
        self._factor = factor

    def step(self, factor: float, closure: Callable[[], Any] | None) -> None:
        if factor != self._factor or self._rates:
            self._schedule(factor)
        self.optimizer.step(closure) if closure else self.optimizer.step()

    def decay(self, before: Tensor, factor: float) -> None:
        """Decoupled decay of the weights `before` the step, for a class that has none of its own."""
        if self._decays:
            rows = zip(self.parameters, self._layout.views(before), self._per_parameter, self._decays, strict=True)
            for parameter, view, item, decay in rows:
                parameter.sub_(view, alpha=self._rule.rate * factor * item.lr_scale * decay)

    def point(self, guarded: Callable[[], AbstractContextManager[Any]]) -> Tensor:
        """The weights between `eval()` and `train()`, which are what a schedule-free method offers."""
        optimizer: Any = self.optimizer
        training = [parameter.detach().clone() for parameter in self.parameters]
        with guarded():
            optimizer.eval()
        point = self._layout.flatten([parameter.detach() for parameter in self.parameters])
        with guarded():
            optimizer.train()
        # The round trip is exact only up to rounding.
        torch._foreach_copy_([parameter.data for parameter in self.parameters], training)
        return point

    def state_dict(self) -> dict[str, Any]:
        """The objects themselves, since a class may keep state in any attribute and share memory between them."""
        return {
            "parameters": self.parameters,
            "optimizer": self.optimizer,
            "_factor": self._factor,
            "_rates": self._rates,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """In place of `construct`."""
        vars(self).update(saved)

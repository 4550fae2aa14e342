"""Runs a rule on the gradients that a user's training loop leaves in `.grad`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from gsbench.core.oracle import MAIN, Batch, BatchSize
from gsbench.core.rule import Rule, State
from gsbench.core.vector import Vector

# The user's loop draws the batches and schedules the rate.
_ENGINE_ONLY = {"batch_size", "independent_batch_size", "schedule", "replica"}
_PER_GROUP = {"lr", "weight_decay"}


@dataclass
class _SuppliedGradients:
    steps: int
    main: Vector
    independent: Vector | None
    loss: Any

    def every(self, period: int) -> bool:
        return self.steps % period == 0

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        return Batch(0, stream, None)

    def gradient(self, w: Vector, batch: Batch) -> Vector:
        if batch.stream == MAIN:
            return self.main
        if self.independent is None:
            raise RuntimeError(
                "This step needs a second, independent batch. Before step(), run:\n"
                "    with optimizer.independent_batch():\n"
                "        loss_on_another_batch.backward()"
            )
        return self.independent

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Vector]:
        if self.loss is None:
            raise RuntimeError("This rule needs the loss: call step(closure) with a closure that returns it.")
        return torch.as_tensor(self.loss).detach(), self.gradient(w, batch)


class RuleOptimizer(Optimizer):
    """Takes the rule's settings as keywords. Groups may differ in `lr` and `weight_decay` only."""

    rule: ClassVar[type[Rule]]
    _independent: Vector | None = None

    def __init__(self, params: ParamsT, lr: float | None = None, **settings: Any) -> None:
        if unused := sorted(_ENGINE_ONLY & settings.keys()):
            raise TypeError(f"{', '.join(unused)}: your training loop decides this, not the optimizer")
        self._validated = self.rule.model_validate(settings if lr is None else settings | {"lr": lr})
        defaults = self._validated.model_dump(exclude=_ENGINE_ONLY | {"normalized_lr"})
        super().__init__(params, defaults | {"lr": self._validated.rate})
        self._current_rule()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_validated": self._validated}

    def _current_rule(self) -> Rule:
        """The rule with the groups' present settings, which schedulers and checkpoints change."""
        first = self.param_groups[0]
        names = [name for name in self.defaults if name in self.rule.model_fields]
        for group in self.param_groups:
            if "normalized_lr" in group:
                raise ValueError("Give `normalized_lr` to the optimizer; a parameter group takes `lr`.")
            for name in names:
                if name not in _PER_GROUP and group[name] != first[name]:
                    raise ValueError(f"All groups share one norm, so they must share `{name}` too.")
        return self._validated.model_copy(update={name: first[name] for name in names})

    def _recall(self, parameters: list[Tensor]) -> State:
        shared = self.state[cast(Tensor, "shared")]
        state: State = dict(shared.get("scalars", {}))
        for name in shared.get("vectors", ()):
            for parameter in parameters:
                if name not in self.state[parameter]:
                    self.state[parameter][name] = torch.zeros_like(parameter)
            state[name] = Vector([self.state[parameter][name] for parameter in parameters])
        return state

    def _remember(self, parameters: list[Tensor], state: State, steps: int) -> None:
        """Vectors are stored per parameter, which is how `state_dict` expects them."""
        vectors = [name for name, value in state.items() if isinstance(value, Vector)]
        for name in vectors:
            for parameter, part in zip(parameters, state[name].parts, strict=True):
                self.state[parameter][name] = part
        scalars = {name: value for name, value in state.items() if name not in vectors}
        self.state[cast(Tensor, "shared")] = {"steps": steps, "vectors": vectors, "scalars": scalars}

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        groups = [[p for p in group["params"] if p.grad is not None] for group in self.param_groups]
        parameters = [parameter for group in groups for parameter in group]
        if not parameters:
            return loss
        if any(parameter.grad.is_sparse or parameter.is_complex() for parameter in parameters):
            raise RuntimeError(f"{type(self).__name__} takes dense, real gradients only.")
        steps = self.state[cast(Tensor, "shared")].get("steps", 0)
        gradients = _SuppliedGradients(steps, Vector([p.grad for p in parameters]), self._independent, loss)
        state = self._recall(parameters)
        move = self._current_rule().step(Vector(parameters), state, gradients)
        self._remember(parameters, state, steps + 1)
        self._independent = None
        directions = iter(move.direction.parts)
        for members, group in zip(groups, self.param_groups, strict=True):
            share = move._replace(direction=Vector([next(directions) for _ in members]))
            share.apply(Vector(members), group["lr"], group["weight_decay"])
        return loss


class IndependentOptimizer(RuleOptimizer):
    @contextmanager
    def independent_batch(self, model: torch.nn.Module | None = None) -> Iterator[None]:
        """Gradients made inside this block give the next step its norm, and nothing else.

        It may come before or after the main batch, whose `.grad` it leaves as it was. Pass the
        `model` and its BatchNorm statistics are left as they were, too.
        """
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        main_gradients = [parameter.grad for parameter in parameters]
        buffers = [(buffer, buffer.clone()) for buffer in model.buffers()] if model is not None else []
        for parameter in parameters:
            parameter.grad = None
        try:
            yield
            found = [parameter.grad for parameter in parameters if parameter.grad is not None]
        finally:
            for parameter, gradient in zip(parameters, main_gradients, strict=True):
                parameter.grad = gradient
            for buffer, value in buffers:
                buffer.data.copy_(value)
        if not found:
            raise RuntimeError("No gradient was made inside independent_batch(): call backward() in it.")
        self._independent = Vector(found)

"""Any torch.optim.Optimizer as a rule. It runs one lane at a time, on parameters of real shapes."""

import inspect
from contextlib import suppress
from typing import Any, ClassVar

import torch
from pydantic import ConfigDict, model_validator
from torch import Tensor
from torch.optim import Optimizer

from gsbench.core.errors import suggest
from gsbench.core.oracle import Oracle
from gsbench.core.rule import Move, Rule, State, decay
from gsbench.core.settings import parse_number
from gsbench.core.span import Span
from gsbench.core.vector import Vector
from gsbench.optimizers.plain import SGD


def _typed(value: Any) -> Any:
    """A recipe's text as the number, flag or tuple that it spells."""
    if isinstance(value, list | tuple):
        return tuple(map(_typed, value))
    if not isinstance(value, str):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    with suppress(ValueError):
        return parse_number(value)
    return value


class TorchOptimizer(Rule):
    model_config = ConfigDict(extra="allow")

    lanes: ClassVar[bool] = False
    factory: ClassVar[type[Optimizer]]
    arguments: ClassVar[dict[str, Any]]
    """The constructor's named arguments after the parameters, with their defaults."""
    takes_any_keyword: ClassVar[bool]
    takes_closure: ClassVar[bool]

    @model_validator(mode="before")
    @classmethod
    def _match_the_constructor(cls, values: dict[str, Any]) -> dict[str, Any]:
        shared = {key: cls.arguments.get(key) for key in ("lr", "weight_decay")}
        matched = {key: default for key, default in shared.items() if isinstance(default, float | int)}
        if "lr" not in cls.arguments and not cls.takes_any_keyword:
            matched["lr"] = 1.0
        known = cls.setting_names()
        for key, value in values.items():
            if key not in known and not cls.takes_any_keyword:
                raise ValueError(f"{cls.__name__} takes no '{key}'. {suggest(key, known)}")
            matched[key] = value if key in cls.model_fields else _typed(value)
            if isinstance(matched[key], str) and key not in shared and type(cls.arguments.get(key)) is float:
                parse_number(value)
        return matched

    @classmethod
    def setting_names(cls) -> list[str]:
        return [*cls.model_fields, *cls.arguments]

    @classmethod
    def takes_tuple(cls, key: str) -> bool:
        return isinstance(cls.arguments.get(key), tuple | list)

    @classmethod
    def spans(cls) -> dict[str, Span]:
        return SGD.spans() if "momentum" in cls.arguments else {}

    def _start(self, w: Vector, state: State) -> None:
        # Made from views, so the optimizer moves `w` itself.
        state["parameters"] = [torch.nn.Parameter(part) for part in w.parts]
        options = dict(self.model_extra or {})
        if "lr" in self.arguments or self.takes_any_keyword:
            options["lr"] = self.rate
        if "weight_decay" in self.arguments:
            options["weight_decay"] = self.weight_decay
        optimizer = state["optimizer"] = self.factory(state["parameters"], **options)
        if "checkpoint" in state:
            optimizer.load_state_dict(state.pop("checkpoint"))
        if hasattr(optimizer, "train"):
            optimizer.train()

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        batch = oracle.draw(self.batch_size)
        before = w.clone()

        def evaluate() -> Tensor:
            loss, gradient = oracle.loss_and_gradient(w, batch)
            for parameter, part in zip(state["parameters"], gradient.parts, strict=True):
                parameter.grad = part.contiguous()
            return loss

        # Some optimizers read `.grad` and never call the closure; the rest must not pay twice.
        unused = [evaluate()]

        def closure() -> Tensor:
            has_gradients = all(parameter.grad is not None for parameter in state["parameters"])
            if unused and has_gradients and all(map(torch.equal, w.parts, before.parts)):
                return unused.pop()
            return evaluate()

        state["optimizer"].step(*([closure] if self.takes_closure else []))
        for part, parameter in zip(w.parts, state["parameters"], strict=True):
            if parameter.data_ptr() != part.data_ptr():  # It assigned to `.data`.
                parameter.data = part.copy_(parameter)
        return Move(before.add_(w, -1.0))

    def advance(self, w: Vector, state: State, oracle: Oracle, factor: float) -> Move:
        if "optimizer" not in state:
            self._start(w, state)
        if self.schedule is not None:
            for group in state["optimizer"].param_groups:
                group["lr"] = self.rate * factor
        if "weight_decay" not in self.arguments:
            decay(w, self.rate * factor, self.weight_decay)
        return self.step(w, state, oracle)

    def iterate(self, w: Vector, state: State) -> Vector:
        optimizer = state.get("optimizer")
        if optimizer is None or not hasattr(optimizer, "eval"):
            return w
        training_point = w.clone()
        optimizer.eval()
        point = Vector([parameter.detach().clone() for parameter in state["parameters"]])
        optimizer.train()
        w.copy_(training_point)  # The round trip is exact only up to rounding.
        return point

    def saved(self, state: State) -> State:
        return {"checkpoint": state["optimizer"].state_dict()}


def as_rule(factory: type[Optimizer]) -> type[Rule]:
    parameters = list(inspect.signature(factory).parameters.values())[1:]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    namespace = {
        "__module__": __name__,
        "factory": factory,
        "arguments": {parameter.name: parameter.default for parameter in named},
        "takes_any_keyword": any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters),
        "takes_closure": len(inspect.signature(factory.step).parameters) > 1,
    }
    return type(factory.__name__, (TorchOptimizer,), namespace)

"""Lets one optimizer object hold several seeds, by stopping it at the first thing that could mix them.

Every tensor that has axes has the seeds as its first. Only element-wise operations between tensors of
one shape are let through, so a tensor without axes never depends on any seed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from gsbench.engine.steppers.stepper import Isolation, NeedsIsolation

_HARMLESS = {
    *("grad", "grad_fn", "data", "dtype", "device", "layout", "requires_grad", "requires_grad_", "retains_grad"),
    *("is_leaf", "is_sparse", "is_cuda", "is_cpu", "is_xpu", "is_meta", "is_complex", "is_floating_point"),
    *("__hash__", "_set_grad_enabled", "_record_function_enter_new", "_record_function_exit"),
}
_UNTAGGED = {
    *("clone", "copy", "detach", "zero", "fill", "to", "float", "double", "half", "bfloat16", "contiguous"),
    *("zeros_like", "ones_like", "full_like", "empty_like", "rsub", "rdiv", "rtruediv", "rpow", "ipow", "invert"),
    *("and", "or", "multiply", "divide", "subtract", "negative"),
}
# Questions about shape are answered as for one seed.
_SIZES: dict[str, Callable[[Tensor], Any]] = {
    "shape": lambda tensor: tensor.shape[1:],
    "size": lambda tensor: tensor.shape[1:],
    "ndim": lambda tensor: tensor.ndim - 1,
    "dim": lambda tensor: tensor.ndim - 1,
    "numel": lambda tensor: tensor.numel() // tensor.shape[0],
}


@cache
def _name(function: Any) -> str:
    name: str = getattr(function, "__name__", "")
    return function.__self__.__name__ if name in ("__get__", "__set__") else name.partition(".")[0]


@cache
def _is_pointwise(name: str) -> bool:
    name = name.removeprefix("_foreach_").strip("_")
    packet = getattr(torch.ops.aten, name, None)
    overloads = packet.overloads() if packet else ()
    return name in _UNTAGGED or any(torch.Tag.pointwise in getattr(packet, own).tags for own in overloads)


def _shapes(values: Any) -> set[torch.Size]:
    return {value.shape for value in values if isinstance(value, Tensor) and value.ndim}


def _agree(arguments: list[Any], result: Any) -> bool:
    """Whether all tensors with axes have one shape, and the result has it too."""
    lists = [argument for argument in arguments if isinstance(argument, list | tuple)]
    if not lists:
        shapes = _shapes(arguments)
        return isinstance(result, Tensor) and (shapes == {result.shape} if shapes else not result.ndim)
    # torch._foreach_ takes lists, element by element, and scalars beside them.
    return not _shapes(arguments) and all(len(_shapes(row)) <= 1 for row in zip(*lists, strict=False))


class _NothingUnseen(TorchDispatchMode):
    """TorchScript and compiled extensions issue their operations past a function mode."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NeedsIsolation(Isolation.OBJECT_EACH)


class Elementwise(TorchFunctionMode):
    paused = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        with _NothingUnseen(), self:  # type: ignore[no-untyped-call]
            yield

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C._DisableTorchDispatch():
            return self._checked(function, args, kwargs or {})

    def _checked(self, function: Any, args: Any, kwargs: Any) -> Any:
        name = _name(function)
        if self.paused or name in _HARMLESS:
            return function(*args, **kwargs)
        arguments = [*args, *kwargs.values()]
        if name in _SIZES and len(arguments) == 1 and args[0].ndim:
            return _SIZES[name](args[0])
        result = function(*args, **kwargs)
        if _is_pointwise(name) and (name.startswith("_foreach_") or isinstance(result, Tensor)):
            if _agree(arguments, result):
                return result
        elif _on_scalars(arguments, result):
            return result
        raise NeedsIsolation(Isolation.OBJECT_EACH)


def _on_scalars(arguments: list[Any], result: Any) -> bool:
    """Anything may be done with step counts and the like, as long as nothing with axes comes of it."""
    values = [*arguments, result]
    values += [item for value in values if isinstance(value, list | tuple) for item in value]
    return not _shapes(values) and not any(
        isinstance(value, list | tuple | dict) for value in values[len(arguments) + 1 :]
    )

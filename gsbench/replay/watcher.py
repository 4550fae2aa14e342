"""Lists the tensor operations of a call, and stops at the first one that a replay could not repeat."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# These send values from the host, or set up a generator that no graph knows of.
_FROM_THE_HOST = {aten.lift_fresh, aten._cudnn_init_dropout_state}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_COPIES = {aten._to_copy, aten.copy_}


class NotReplayable(BaseException):
    """It is no Exception, so that users' handlers let it pass."""


def _flat(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


@cache
def _traits(op: Any) -> tuple[bool, list[tuple[int, str]]]:
    """Whether the host takes part in `op`, and the arguments that it writes to."""
    needs_host = op.overloadpacket in _FROM_THE_HOST or bool(_READS_VALUES & set(op.tags))
    arguments = enumerate(op._schema.arguments)
    written = [(place, item.name) for place, item in arguments if item.alias_info and item.alias_info.is_write]
    return needs_host and op.overloadpacket not in _INDEXING, written


class Watcher(TorchDispatchMode):
    """`state` holds the only tensors, other than its own, that the call may write to."""

    def __init__(self, state: Sequence[Tensor], device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._writable, self._device = {_address(tensor) for tensor in state}, device.type
        self.trace: list[Any] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        needs_host, written = _traits(op)
        inputs = _flat([*args, *kwargs.values()])
        masked = op.overloadpacket in _INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1])
        if needs_host or masked:
            raise NotReplayable(f"{op} makes the host wait for values")
        targets = _flat(args[place] if place < len(args) else kwargs.get(name) for place, name in written)
        if any(isinstance(target, Tensor) and _address(target) not in self._writable for target in targets):
            raise NotReplayable(f"{op} writes to a tensor that is not known as state")
        result = op(*args, **kwargs)
        made = [item for item in _flat([result]) if isinstance(item, Tensor)]
        tensors = [item for item in inputs if isinstance(item, Tensor)] + made
        if any(tensor.layout != torch.strided for tensor in tensors):
            raise NotReplayable(f"{op} works on a sparse tensor")
        if not op.is_view:
            on_device = [tensor.device.type == self._device for tensor in tensors]
            if on_device and not (all if op.overloadpacket in _COPIES else any)(on_device):
                raise NotReplayable(f"{op} works on the host")
            self._writable.update(map(_address, made))
        self.trace.append((op, [item.shape if isinstance(item, Tensor) else item for item in inputs]))
        return result

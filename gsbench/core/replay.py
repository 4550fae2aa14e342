"""Decides whether a call can be recorded once and replayed, so that a GPU does not wait for Python.

A replay repeats tensor operations and nothing else. It must give what the call itself would, so a call is first tried
out, with everything put back afterwards: it may read no values and write only to known state, two calls must issue the
same operations, and one replay must match. A call that fails any of this runs eagerly.

The caller must already have seen a real call leave Python's state as it was. Otherwise a rehearsal would itself count
in the user's counters.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gsbench.core.queues import Queue, Replay
from gsbench.core.randomness import seeded
from gsbench.core.vector import copy_all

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
        self._writable = {_address(tensor) for tensor in state}
        self._device = device.type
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


log = logging.getLogger("gsbench.replay")

_SEED = 1


@cache
def note_eager(reason: str) -> None:
    """Each reason is given once."""
    log.warning("Some work runs eagerly, which is slower but gives the same result: %s.", reason.rstrip("."))


class Recording(NamedTuple):
    replay: Replay
    results: Any


def _close(found: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> bool:
    """Some kernels add in no fixed order, so two calls agree only to rounding. Lanes that diverged are left out."""
    checks = []
    for a, b in zip(found, expected, strict=True):
        if not a.is_floating_point():
            checks.append((a == b).all())
        elif a.numel():
            a, b = (values.nan_to_num(0, 0, 0).reshape(-1, *values.shape[-1:]) for values in (a, b))
            checks.append(((a - b).abs().amax(-1) <= tolerance * b.abs().amax(-1)).all())
    return bool(torch.stack(checks).all())


@dataclass
class Rehearsal:
    """Call its methods while `queue` is issuing."""

    queue: Queue
    state: Sequence[Tensor]
    """What a call changes in place."""
    device: torch.device

    @contextmanager
    def _undone(self, seed: int = _SEED) -> Iterator[None]:
        before = [torch.empty_like(tensor) for tensor in self.state]
        copy_all(before, self.state)
        try:
            with seeded(seed, str(self.device)):
                yield
        finally:
            copy_all(self.state, before)

    def _outcome(self, results: Any) -> list[Tensor]:
        """Copies of the results, and the state as one flat tensor for each type."""
        kinds = dict.fromkeys(tensor.dtype for tensor in self.state)
        state = [torch.cat([tensor.flatten() for tensor in self.state if tensor.dtype == kind]) for kind in kinds]
        return [leaf.clone() for leaf in tree_leaves(results) if isinstance(leaf, Tensor)] + state

    def _trace(self, function: Callable[[], Any]) -> list[Any]:
        watcher = Watcher(self.state, self.device)
        with self._undone(), self.queue.forbidding_waits(), watcher:
            function()
        return watcher.trace

    def is_steady(self, function: Callable[[], Any]) -> bool:
        """Whether two calls issue the same operations with the same constants, and read no values."""
        with _eager_on_failure():
            if self._trace(function) != self._trace(function):
                raise NotReplayable("two calls differ in their operations or constants")
            return True
        return False

    def record(self, function: Callable[[], Any], tolerance: float) -> Recording | None:
        """The recording of a steady function, if one replay gives what the call itself gives."""
        with _eager_on_failure():
            with self._undone():
                expected = self._outcome(function())
            # With other default generators, so that only the seed which a replay is told can give the same draws.
            with self._undone(_SEED + 1):
                recording = Recording(*self.queue.capture(function))
                recording.replay(_SEED)
                if not _close(self._outcome(recording.results), expected, tolerance):
                    raise NotReplayable("a replay differs from the call")
            return recording
        return None


@contextmanager
def _eager_on_failure() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (NotReplayable, Exception) as reason:
        note_eager(str(reason).partition("\n")[0])

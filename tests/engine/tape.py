"""A queue for the CPU that freezes and refuses what a CUDA graph does, so that replay is tested without a GPU."""

from collections import Counter, defaultdict
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only

from gsbench.core.queues import Queue


class _NoReading(TorchFunctionMode):
    """On a GPU these copy to the host. On a CPU no operation shows them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if getattr(function, "__name__", "") in ("tolist", "numpy", "__array__"):
            raise RuntimeError("a synchronizing operation")
        return function(*args, **kwargs or {})


def _tensors(values):
    return [value for value in tree_flatten(values)[0] if isinstance(value, torch.Tensor)]


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.originals, self.made = [], {}, set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert op is not torch.ops.aten._local_scalar_dense.default, "a capture that reads a value spoils CUDA"
        for storage in (tensor.untyped_storage() for tensor in _tensors((args, kwargs))):
            if storage.data_ptr() not in self.made and storage.data_ptr() not in self.originals:
                self.originals[storage.data_ptr()] = (storage, storage.clone())
        frozen = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}))
        result = op(*args, **kwargs or {})
        self.made |= {tensor.untyped_storage().data_ptr() for tensor in _tensors(result)}
        if not op.is_view and torch.Tag.inplace_view not in op.tags:
            self.calls.append((op, frozen, [tensor.detach() for tensor in _tensors(result)], torch.is_grad_enabled()))
        return result

    def play(self, seed):
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            for op, (args, kwargs), places, recording in self.calls:
                with torch.set_grad_enabled(recording):
                    fresh = _tensors(op(*args, **kwargs))
                for place, value in zip(places, fresh, strict=True):
                    if place.data_ptr() != value.data_ptr():
                        place.copy_(value)


class TapeQueue(Queue):
    captures = True

    @contextmanager
    def forbidding_waits(self):
        with _NoReading():
            yield

    def capture(self, function):
        with Tape() as tape:
            results = function()
        for storage, original in tape.originals.values():
            storage.copy_(original)
        return tape.play, results


class StreamOrder(TorchDispatchMode):
    """Notes each operation that meets memory which another stream has written, or writes what it has read, unawaited.

    Each stream has a vector clock: how far it is known to follow each other stream.
    """

    def __init__(self):
        super().__init__()
        self.current, self.races = None, []
        self._clocks, self._accesses, self._alive = defaultdict(Counter), defaultdict(dict), {}

    def wait(self, waiting, awaited):
        self._clocks[waiting] |= self._clocks[awaited]

    def _access(self, op, tensor, writes):
        if not tensor.numel() or tensor.layout != torch.strided:
            return
        storage, clock = tensor.untyped_storage(), self._clocks[self.current]
        self._alive[storage.data_ptr()] = storage  # So that no address is used twice.
        first = tensor.storage_offset()
        last = first + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        earlier = self._accesses[storage.data_ptr()]
        for (stream, low, high, wrote), time in earlier.items():
            if (writes or wrote) and low <= last and first <= high and clock[stream] < time:
                self.races.append(str(op))
        earlier[self.current, first, last, writes] = clock[self.current]

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if not op.is_view:
            self._clocks[self.current][self.current] += 1
            given = dict(zip((item.name for item in op._schema.arguments), args, strict=False)) | (kwargs or {})
            for item in op._schema.arguments:
                for tensor in _tensors(given.get(item.name)):
                    self._access(op, tensor, bool(item.alias_info and item.alias_info.is_write))
            for tensor in _tensors(result):
                self._access(op, tensor, writes=True)
        return result


class StreamQueue(TapeQueue):
    """Waits exactly where `CudaQueue` does."""

    def __init__(self, order):
        self._order = order

    @contextmanager
    def issuing(self):
        outer = self._order.current
        self._order.wait(self, outer)
        self._order.current = self
        try:
            yield
        finally:
            self._order.current = outer

    def join(self):
        self._order.wait(self._order.current, self)

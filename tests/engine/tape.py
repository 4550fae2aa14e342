"""A queue for the CPU that freezes and refuses what a CUDA graph does, so that replay is tested without a GPU."""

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

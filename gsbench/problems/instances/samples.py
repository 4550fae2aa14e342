"""A network's data as users give it, turned into inputs and targets on the device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from gsbench.core.errors import InputError
from gsbench.core.problem import Placement

IGNORED = -100
"""The label that torch's losses skip."""
_TARGET_KEYS = ("labels", "label", "targets", "target", "y")


class Samples(NamedTuple):
    """Each is a tensor with a row per sample, or a tuple or dict of them."""

    inputs: Any
    targets: Any


def _as_samples(split: Any) -> Samples:
    if isinstance(split, Mapping):
        key = next((key for key in _TARGET_KEYS if key in split), None)
        if key is None:
            names = ", ".join(map(str, split))
            raise InputError(f"a split has the keys {names}. Name the one with the targets `labels` or `targets`.")
        return Samples({name: values for name, values in split.items() if name != key}, split[key])
    if len(split) < 2:
        raise InputError("a network's split needs its inputs and then its targets: Data(train=(inputs, targets)).")
    inputs = split[0] if len(split) == 2 else tuple(split[:-1])
    return Samples(dict(inputs) if isinstance(inputs, Mapping) else inputs, split[-1])


def _is_array(value: Any) -> bool:
    """A list of numbers is an array, and a list of arrays is several inputs."""
    several = isinstance(value, list | tuple) and any(
        hasattr(item, "shape") or isinstance(item, dict) for item in value
    )
    return not (several or isinstance(value, dict))


class Split:
    """Arrays are placed on the device once, and a memory-mapped one is read batch by batch."""

    def __init__(self, given: Any, placement: Placement, placed: dict[int, tuple[Any, Any]]) -> None:
        """`placed` lets seeds share the arrays that they have in common."""
        self._placement = placement

        def place(array: Any) -> Any:
            if id(array) not in placed:
                placed[id(array)] = (array, array if isinstance(array, np.memmap) else self._tensor(array))
            return placed[id(array)][1]

        self.arrays: Samples = tree_map(place, _as_samples(given), is_leaf=_is_array)
        leaves = tree_leaves(self.arrays)
        if len({len(leaf) for leaf in leaves}) > 1:
            lengths = ", ".join(str(len(leaf)) for leaf in leaves)
            raise InputError(f"the arrays of a split must have one row per sample, but their lengths are {lengths}.")
        self.size = len(leaves[0])
        self.on_host = any(isinstance(leaf, np.memmap) for leaf in leaves)
        self.bytes = sum(leaf.nbytes for leaf in leaves if isinstance(leaf, Tensor))

    def _tensor(self, array: Any) -> Tensor:
        if not isinstance(array, Tensor):
            array = np.asarray(array)
            if array.dtype.kind not in "biufc":
                raise InputError(f"a split holds values such as {array.flat[0]!r}. Turn them into numbers in `build`.")
            # torch can do little with the wider unsigned types.
            array = array.astype(np.int64) if array.dtype.kind == "u" and array.itemsize > 1 else array
        return self._placement.tensor(array)

    @property
    def has_ignored_labels(self) -> bool:
        targets = self.arrays.targets
        if isinstance(targets, Tensor):
            return targets.dtype.is_signed and not targets.is_floating_point() and bool((targets == IGNORED).any())
        return isinstance(targets, np.memmap) and targets.dtype.kind == "i"

    def rows(self, count: int | None = None) -> Tensor:
        """All rows, or `count` evenly spread ones."""
        count = min(count or self.size, self.size)
        return torch.arange(count, device="cpu" if self.on_host else self._placement.device) * self.size // count

    def take(self, rows: Tensor) -> Samples:
        def gather(array: Any) -> Tensor:
            if isinstance(array, Tensor):
                return array.index_select(0, rows.to(array.device))
            return self._tensor(array[rows.cpu().numpy()])

        if isinstance(self.arrays.inputs, Tensor) and isinstance(self.arrays.targets, Tensor):
            return Samples(gather(self.arrays.inputs), gather(self.arrays.targets))
        taken: Samples = tree_map(gather, self.arrays)
        return taken

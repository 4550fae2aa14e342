"""Sets a validation split aside."""

import numpy as np

from gsbench.core.errors import InputError
from gsbench.core.randomness import generator

SplitArrays = tuple[np.ndarray, ...]


def held_out(arrays: SplitArrays, share: float, shuffle: bool = True) -> tuple[SplitArrays, SplitArrays]:
    """Training and validation rows. They are the same for every seed, so tuning never trains on them."""
    if not share:
        return arrays, ()
    rows = arrays[0].shape[0]
    kept = rows - round(share * rows)
    if not 0 < kept < rows:
        raise InputError(f"`validation: {share:g}` of {rows} samples leaves one of the two splits empty.")
    order = generator(0, "validation").permutation(rows) if shuffle else np.arange(rows)
    return tuple(array[order[:kept]] for array in arrays), tuple(array[order[kept:]] for array in arrays)

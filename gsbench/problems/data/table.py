"""Features and targets, from an .npz or a seed."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gsbench.core.errors import InputError
from gsbench.problems.data.files import one_per_row, read_arrays


class Dataset(NamedTuple):
    features: Any
    """`[rows, features]`: an array, or a scipy CSR matrix."""
    targets: np.ndarray
    notes: tuple[str, ...] = ()


def standardized(values: np.ndarray) -> np.ndarray:
    result: np.ndarray = (values - values.mean(axis=0)) / values.std(axis=0)
    return result


def with_ones(features: Any) -> Any:
    """`features` with a last column of ones, whose weight is the intercept."""
    ones = np.ones((features.shape[0], 1))
    if isinstance(features, np.ndarray):
        return np.hstack([features, ones])
    from scipy.sparse import hstack

    return hstack([features, ones], "csr")


def read_npz(path: Path) -> Dataset:
    arrays = read_arrays(path, ["X", "y"])
    if arrays["X"].ndim != 2:
        raise InputError(f"{path}: X has shape {arrays['X'].shape}, but must be [rows, features].")
    return Dataset(arrays["X"].astype(float), one_per_row(path, "y", arrays["y"], len(arrays["X"])).astype(float))


def synthetic_table(rng: np.random.Generator, rows: int, features: int) -> Dataset:
    """A linear signal of variance 1 in correlated features, plus noise of variance 1/4."""
    table = standardized(rng.standard_normal((rows, features)) + 0.5 * rng.standard_normal((rows, 1)))
    signal = standardized(table @ rng.standard_normal(features))
    return Dataset(table, signal + 0.5 * rng.standard_normal(rows))

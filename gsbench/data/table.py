"""Features and targets, from an .npz, a LIBSVM file or a seed."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gsbench.core.errors import InputError
from gsbench.core.memory import require_memory
from gsbench.data.files import one_per_row, read_arrays, read_exported_text


class Table(NamedTuple):
    features: np.ndarray
    targets: np.ndarray
    notes: tuple[str, ...] = ()


def standardized(values: np.ndarray) -> np.ndarray:
    result: np.ndarray = (values - values.mean(axis=0)) / values.std(axis=0)
    return result


def read_npz(path: Path) -> Table:
    arrays = read_arrays(path, ["X", "y"])
    if arrays["X"].ndim != 2:
        raise InputError(f"{path}: X has shape {arrays['X'].shape}, but must be [rows, features].")
    return Table(arrays["X"].astype(float), one_per_row(path, "y", arrays["y"], len(arrays["X"])).astype(float))


def read_libsvm(path: Path) -> Table:
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO(read_exported_text(path).encode())
    try:
        features, targets = load_svmlight_file(content)
    except (ValueError, OverflowError):
        raise InputError(
            f"{path} is not in LIBSVM format (label index:value …). For a CSV or TSV file, name the "
            "column to predict as `target`."
        ) from None
    if not features.nnz or not np.isfinite(features.data).all() or not np.isfinite(targets).all():
        raise InputError(f"{path} must hold rows of finite numbers.")
    require_memory(16 * features.shape[0] * features.shape[1], f"{path} as a dense matrix")
    return Table(features.toarray(), targets)


def synthetic_table(rng: np.random.Generator, rows: int, features: int) -> Table:
    """A linear signal of variance 1 in correlated features, plus noise of variance 1/4."""
    table = standardized(rng.standard_normal((rows, features)) + 0.5 * rng.standard_normal((rows, 1)))
    signal = standardized(table @ rng.standard_normal(features))
    return Table(table, signal + 0.5 * rng.standard_normal(rows))

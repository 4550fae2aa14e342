"""Reads LIBSVM files, and keeps the sparse ones sparse."""

import io
from pathlib import Path

import numpy as np

from gsbench.core.errors import InputError
from gsbench.core.memory import require_memory
from gsbench.problems.data.files import read_exported_text
from gsbench.problems.data.table import Dataset

# With more than this share of non-zeros, dense products are the faster.
_DENSE_SHARE = 1 / 32


def read_libsvm(path: Path) -> Dataset:
    """The file's labels and features. These are a scipy CSR matrix if few of them are non-zero."""
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO(read_exported_text(path).encode())
    try:
        features, targets = load_svmlight_file(content)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is not in LIBSVM format (label index:value …): {str(error)[:100].rstrip('.')}. For a CSV or TSV "
            "file, name the column to predict as `target`."
        ) from None
    if not features.nnz or not np.isfinite(features.data).all() or not np.isfinite(targets).all():
        raise InputError(f"{path} must hold rows of finite numbers.")
    rows, columns = features.shape
    if features.nnz < _DENSE_SHARE * rows * columns:
        require_memory(64 * columns, f"a model with the {columns:,} features of {path}")
        return Dataset(features, targets, (f"{rows} rows and {columns} features, kept sparse",))
    require_memory(24 * rows * columns, f"{path} as a dense matrix")
    return Dataset(features.toarray(), targets)

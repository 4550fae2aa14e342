"""Users' data at its real size: a large CSV file beside pandas, and sparse data beside scikit-learn."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.timing import Row, shown, side_by_side
from gsbench.problems.regression import QuarticRegression


def _row(work: str, ours: float, peer: str, theirs: float) -> Row:
    return {
        "work": work,
        "gsbench": shown(ours),
        "beside": peer,
        "its time": shown(theirs),
        "ratio": f"{ours / theirs:.2f}",
    }


def write_table(path: Path, rows: int, columns: int, sep: str = ",", decimal: str = ".") -> Path:
    """Of every ten columns one is text, one whole numbers, and one has gaps. The target is `y`."""
    rng = np.random.default_rng(0)
    table = {f"x{index}": rng.normal(size=rows).round(6) for index in range(columns - 1)}
    for index in range(0, columns - 3, 10):
        table[f"x{index}"] = rng.choice(["gas", "oil", "wood"], rows)
        table[f"x{index + 1}"] = rng.integers(1000, size=rows)
        table[f"x{index + 2}"][rng.random(rows) < 0.05] = np.nan
    pd.DataFrame(table | {"y": rng.normal(size=rows).round(6)}).to_csv(path, index=False, sep=sep, decimal=decimal)
    return path


def load(path: Path, cached: bool = False) -> None:
    """Everything from the file to standardized training rows."""
    if not cached:
        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=path.parent)
    QuarticRegression(data=path, target="y").data_for(0)


def tables(folder: Path) -> Iterator[Row]:
    large, few_rows = write_table(folder / "large.csv", 200_000, 20), write_table(folder / "short.csv", 20_000, 20)
    german = write_table(folder / "german.csv", 200_000, 20, ";", ",")
    wide, few_columns = write_table(folder / "wide.csv", 500, 5000), write_table(folder / "narrow.csv", 500, 500)
    works = {
        "large": lambda: load(large),
        "again": lambda: load(large, cached=True),
        "pandas": lambda: pd.read_csv(large),
        "german": lambda: load(german),
        "german pandas": lambda: pd.read_csv(german, sep=";", decimal=","),
        "few rows": lambda: load(few_rows),
        "wide": lambda: load(wide),
        "few columns": lambda: load(few_columns),
    }
    times = side_by_side(works, 5)
    yield _row("CSV, 200,000 × 20", times["large"], "pandas.read_csv", times["pandas"])
    yield _row("the same, a second time", times["again"], "pandas.read_csv", times["pandas"])
    yield _row("the same with decimal commas", times["german"], "pandas.read_csv", times["german pandas"])
    yield _row("CSV, 200,000 × 20", times["large"], "a tenth of the rows", times["few rows"])
    yield _row("CSV, 500 × 5,000", times["wide"], "a tenth of the columns", times["few columns"])


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, XDG_CACHE_HOME=f"{folder}/cache"):
        yield from tables(Path(folder))

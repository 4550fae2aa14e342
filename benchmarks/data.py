"""Users' data at its real size: a large CSV file beside pandas, and sparse data beside scikit-learn."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import torch
from scipy.sparse import csr_array
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import normalize

from benchmarks.timing import Row, seconds, shown, side_by_side
from gsbench.core.problem import Placement
from gsbench.engine.training import Training
from gsbench.optimizers.plain import SGD
from gsbench.problems.regression import LogisticRegression, QuarticRegression

_SEEDS, _L2 = 20, 1e-5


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


def load(path: Path) -> None:
    """Everything from the file to standardized training rows."""
    QuarticRegression(data=path, target="y").data_for(0)


def tables(folder: Path) -> Iterator[Row]:
    large, few_rows = write_table(folder / "large.csv", 200_000, 20), write_table(folder / "short.csv", 20_000, 20)
    german = write_table(folder / "german.csv", 200_000, 20, ";", ",")
    wide, few_columns = write_table(folder / "wide.csv", 500, 5000), write_table(folder / "narrow.csv", 500, 500)
    works = {
        "large": lambda: load(large),
        "pandas": lambda: pd.read_csv(large),
        "german": lambda: load(german),
        "german pandas": lambda: pd.read_csv(german, sep=";", decimal=","),
        "few rows": lambda: load(few_rows),
        "wide": lambda: load(wide),
        "few columns": lambda: load(few_columns),
    }
    times = side_by_side(works, 5)
    yield _row("CSV, 200,000 × 20", times["large"], "pandas.read_csv", times["pandas"])
    yield _row("the same with decimal commas", times["german"], "pandas.read_csv", times["german pandas"])
    yield _row("CSV, 200,000 × 20", times["large"], "a tenth of the rows", times["few rows"])
    yield _row("CSV, 500 × 5,000", times["wide"], "a tenth of the columns", times["few columns"])


def write_sparse(path: Path, rows: int, features: int = 47_000) -> Path:
    """Like rcv1: rows of length 1 with 70 non-zeros on average and some with far more, and two classes."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(4.0, 0.7, rows).astype(int) + 1
    places = (
        np.repeat(np.arange(rows, dtype=np.int32), lengths),
        rng.integers(features, size=lengths.sum(), dtype=np.int32),
    )
    x = normalize(csr_array((rng.random(lengths.sum()), places), (rows, features)))
    dump_svmlight_file(x, np.sign(x @ rng.normal(size=features)), str(path), zero_based=False)
    return path


def epoch(path: Path, batch: int) -> Callable[[], None]:
    """One epoch of SGD in the engine, with the data in memory."""
    instance = LogisticRegression(data=path, l2=_L2).instance(range(_SEEDS), Placement())

    @torch.no_grad()
    def work() -> None:
        training = Training(instance, [SGD(lr=1, batch_size=batch)], instance.start(), ("epochs", 1))
        for _ in range(instance.size // batch):
            training.step()

    return work


def peak_gigabytes(path: Path) -> float:
    """The most memory that a whole command holds at one time, with its workers."""
    recipe = {"problem": {"name": "logistic_regression", "data": path.name, "l2": _L2}, "seeds": _SEEDS}
    recipe |= {"budget": {"epochs": 3}, "optimizers": [{"name": "sgd", "lr": 50, "batch_size": 128}]}
    (file := path.with_suffix(".yaml")).write_text(json.dumps(recipe))
    line = [sys.executable, "-m", "gsbench", "run", file, "--device", "cpu", "--out", path.with_suffix(".results")]
    process, peak = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children(recursive=True))))
        time.sleep(0.02)
    if process.returncode:
        raise AssertionError("the sparse run failed")
    return peak / 1e9


def sparse(folder: Path) -> Iterator[Row]:
    path = write_sparse(folder / "rcv1", 20_000)
    yield {"work": f"rcv1, {_SEEDS} seeds, whole command", "gsbench": f"{peak_gigabytes(path):.2f} GB"}
    x, y = load_svmlight_file(str(path))
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    options = {"alpha": _L2, "fit_intercept": False, "learning_rate": "constant", "eta0": 1, "max_iter": 1, "tol": None}
    works = {
        "peer": lambda: [SGDClassifier("log_loss", random_state=seed, **options).fit(x, y) for seed in range(_SEEDS)],
        **{f"batch {batch}": epoch(path, batch) for batch in (1024, 128, 1)},
        "few rows": epoch(write_sparse(folder / "short", 2000), 128),
        "few columns": epoch(write_sparse(folder / "narrow", 20_000, 4700), 128),
    }
    torch.set_num_threads(1)
    slow = {"batch 1": seconds(works.pop("batch 1"))}
    times = side_by_side(works, 3) | slow
    for batch in (1024, 128, 1):
        yield _row(f"rcv1, an epoch at batch size {batch}", times[f"batch {batch}"], "SGDClassifier", times["peer"])
    yield _row("rcv1, an epoch at batch size 128", times["batch 128"], "a tenth of the rows", times["few rows"])
    yield _row("the same", times["batch 128"], "a tenth of the columns", times["few columns"])


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from tables(Path(folder))
        yield from sparse(Path(folder))

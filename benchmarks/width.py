"""Every rule on every problem, in microseconds per run and step, evaluations and files included."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gsbench
from benchmarks.timing import Row, seconds
from gsbench.plugins.built_in import BUILT_IN
from gsbench.plugins.registry import resolve

_TABLE = {"data": "synthetic"}
_PROBLEMS: dict[str, dict[str, Any]] = {
    "phase": {"name": "phase_retrieval"},
    "dro": {"name": "dro", **_TABLE},
    "quartic": {"name": "quartic_regression", **_TABLE},
    "logistic": {"name": "logistic_regression", **_TABLE},
    "norm_power": {"name": "norm_power", "noise": "gaussian"},
    "matrix": {"name": "matrix_quartic", "noise": "gaussian"},
    "user's": {"name": f"{Path(__file__).with_name('own_code.py')}:Quartic"},
}
_STEPS = 100


def timed_run(problem: dict[str, Any], optimizer: dict[str, Any], seeds: int, steps: int) -> float:
    """Seconds for the whole of `gsbench.run`. No run may end early by diverging."""
    recipe = {"problem": problem, "budget": {"steps": steps}, "evaluations": 10, "seeds": seeds}
    recipe |= {"optimizers": [optimizer], "metrics": ["objective"], "diverged_above": 1e30}
    with tempfile.TemporaryDirectory() as out:
        results = []
        taken = seconds(lambda: results.append(gsbench.run(recipe, out=out)))
    if any(run.status == "failed" for run in results[0].runs):
        raise AssertionError(results[0].runs[0].error)
    return taken


def measure() -> Iterator[Row]:
    for name in [*BUILT_IN["optimizers"], "torch.optim.AdamW"]:
        rule = resolve("optimizers", name, Path())[1]
        optimizer = {"name": name, "lr": {"log": [1e-12, 1e-11], "count": 8}}
        optimizer |= {"clip": 1} if "clip" in rule.model_fields else {}
        seeds, runs = 8, 64
        times = {
            key: min(timed_run(problem, optimizer, seeds, _STEPS) for _ in range(2))
            for key, problem in _PROBLEMS.items()
        }
        yield {"optimizer": name} | {key: f"{1e6 * taken / runs / _STEPS:.1f}" for key, taken in times.items()}

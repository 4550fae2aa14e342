"""How often `compare` cries wolf, and how often its interval holds a known ratio."""

import tempfile
from collections.abc import Iterator

import numpy as np

import gsbench
from benchmarks.timing import Row
from gsbench.analysis.curves import cost_to_target
from gsbench.analysis.paired import Comparison, compare_costs

RATIO = 1.3


def _compared(costs: np.ndarray) -> Comparison:
    return compare_costs(("a", "b"), costs, np.zeros(costs.shape, bool))


def self_comparisons(repeats: int, seeds: int) -> np.ndarray:
    """Real costs of one method on two independent streams, as `[repeats, 2, seeds]`."""
    changes = ["only=clip_sgd", f"seeds={repeats * seeds}", "optimizers.clip_sgd.replica=[0,1]", "metrics=objective"]
    with tempfile.TemporaryDirectory() as out:
        runs = gsbench.run("phase", out=out, overrides=changes).runs
    costs = np.array([cost_to_target(run, run.target, "gradients") for run in runs])
    return costs.reshape(2, repeats, seeds).swapaxes(0, 1)


def planted(rng: np.random.Generator, seeds: int, ratio: float, censoring: str) -> np.ndarray:
    """Log-normal costs with a shared seed effect. Censoring takes 30% of all runs."""
    costs = np.exp(0.3 * rng.standard_normal(seeds) + 0.2 * rng.standard_normal((2, seeds))) * [[ratio], [1]]
    if censoring == "budget":
        population = np.exp(0.13**0.5 * np.random.default_rng(0).standard_normal(20_000)) * [[ratio], [1]]
        costs[costs > np.quantile(population, 0.7)] = np.inf
    elif censoring == "random":
        costs[rng.random(costs.shape) < 0.3] = np.inf
    return costs


def rates(samples: list[np.ndarray], ratio: float) -> tuple[float, float]:
    """The shares of repeats that name a winner, and whose interval holds `ratio`."""
    compared = [_compared(costs) for costs in samples]
    called = np.mean([item.winner is not None for item in compared])
    return float(called), float(np.mean([item.interval[0] <= ratio <= item.interval[1] for item in compared]))


def _row(case: str, samples: list[np.ndarray], ratio: float) -> Row:
    called, covered = rates(samples, ratio)
    shares = {"called different": f"{called:.1%}", "interval holds the ratio": f"{covered:.1%}"}
    return {"case": case, "true ratio": f"{ratio:g}", "repeats": str(len(samples))} | shares


def measure() -> Iterator[Row]:
    yield _row("`clip_sgd` against itself on `phase`, independent streams", list(self_comparisons(200, 20)), 1)
    rng = np.random.default_rng(0)
    cases = {
        "none": "log-normal costs",
        "budget": "the same, 30% cut off by the budget",
        "random": "the same, 30% lost at random",
    }
    for censoring, case in cases.items():
        for ratio in (1, RATIO):
            yield _row(case, [planted(rng, 20, ratio, censoring) for _ in range(1000)], ratio)

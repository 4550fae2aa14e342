"""How often `compare` cries wolf, and how often its interval holds a known ratio."""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import gsbench
from benchmarks.timing import Row
from gsbench.analysis.curves import cost_to_target
from gsbench.analysis.paired import compare_costs

RATIO = 1.3


class Sample(NamedTuple):
    costs: np.ndarray
    diverged: np.ndarray
    budget: float


def self_comparisons(repeats: int, seeds: int) -> list[Sample]:
    """Real costs of one method on two independent streams."""
    changes = ["only=clip_sgd", f"seeds={repeats * seeds}", "optimizers.clip_sgd.replica=[0,1]", "metrics=objective"]
    with tempfile.TemporaryDirectory() as out:
        runs = gsbench.run("phase", out=out, overrides=changes).runs
    costs = np.array([cost_to_target(run, run.target, "gradients") for run in runs])
    return [
        Sample(pair, np.zeros(pair.shape, bool), 27_000) for pair in costs.reshape(2, repeats, seeds).swapaxes(0, 1)
    ]


def planted(rng: np.random.Generator, seeds: int, ratio: float, censoring: str) -> Sample:
    """Log-normal costs with a shared seed effect. Censoring takes 30% of all runs."""
    costs = np.exp(0.3 * rng.standard_normal(seeds) + 0.2 * rng.standard_normal((2, seeds))) * [[ratio], [1]]
    budget, diverged = np.inf, rng.random(costs.shape) < 0.3 * (censoring == "random")
    if censoring == "budget":
        population = np.exp(0.13**0.5 * np.random.default_rng(0).standard_normal(20_000)) * [[ratio], [1]]
        budget = float(np.quantile(population, 0.7))
    return Sample(np.where(diverged | (costs > budget), np.inf, costs), diverged, budget)


def rates(samples: list[Sample], ratio: float) -> tuple[float, float]:
    """The shares of repeats that name a winner, and whose interval holds `ratio`."""
    compared = [compare_costs(("a", "b"), *sample) for sample in samples]
    called = np.mean([item.winner is not None for item in compared])
    return float(called), float(np.mean([item.interval[0] <= ratio <= item.interval[1] for item in compared]))


def _row(case: str, samples: list[Sample], ratio: float) -> Row:
    called, covered = rates(samples, ratio)
    shares = {"called different": f"{called:.1%}", "interval holds the ratio": f"{covered:.1%}"}
    return {"case": case, "true ratio": f"{ratio:g}", "repeats": str(len(samples))} | shares


def measure() -> Iterator[Row]:
    yield _row("`clip_sgd` against itself on `phase`, independent streams", self_comparisons(200, 20), 1)
    rng = np.random.default_rng(0)
    cases = {
        "none": "log-normal costs",
        "budget": "the same, 30% cut off by the budget",
        "random": "the same, 30% diverged at random",
    }
    for censoring, case in cases.items():
        for ratio in (1, RATIO):
            yield _row(case, [planted(rng, 20, ratio, censoring) for _ in range(1000)], ratio)

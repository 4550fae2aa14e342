"""The benchmark grid: IAN-SGD on phase retrieval, 400 steps and 40 evaluations a run, in float32."""

from typing import Any, NamedTuple

import numpy as np

STEPS, EVALUATIONS, BATCH, INDEPENDENT_BATCH = 400, 40, 64, 4
CLIP, BETA, NORM_SCALE, DELTA = 400.0, 2 / 3, 2.0, 1e-3


def rates(count: int) -> list[float]:
    """Normalized rates at which no run diverges, so that nobody can stop early."""
    return np.geomspace(0.02, 0.25, count).round(8).tolist() if count > 1 else [0.25]


def recipe(seeds: int, settings: int) -> dict[str, Any]:
    constants = {"clip": CLIP, "beta": BETA, "norm_scale": NORM_SCALE, "delta": DELTA}
    sizes = {"batch_size": BATCH, "independent_batch_size": INDEPENDENT_BATCH}
    return {
        "problem": {"name": "phase_retrieval"},
        "budget": {"steps": STEPS},
        "evaluations": EVALUATIONS,
        "metrics": ["objective"],
        "seeds": seeds,
        "optimizers": [{"name": "ian_sgd", "normalized_lr": rates(settings), **constants, **sizes}],
    }


class Inputs(NamedTuple):
    """Every seed's instance and batches, as gsbench draws them, so that all reach the same answer."""

    A: np.ndarray
    y: np.ndarray
    w0: np.ndarray
    main: np.ndarray
    independent: np.ndarray


def inputs(seeds: int) -> Inputs:
    from gsbench.core.problem import Placement
    from gsbench.core.randomness import Stream
    from gsbench.problems.phase_retrieval import PhaseRetrieval

    instance = PhaseRetrieval().instance(range(seeds), Placement())

    def batches(name: str, size: int) -> np.ndarray:
        stream = Stream(range(seeds), f"0/{name}", lambda rngs: instance.draws(rngs, False))
        return stream.take(STEPS * size).reshape(seeds, STEPS, size).numpy()

    A, y = (array.numpy() for array in instance.batch(None, ""))
    start = instance.start().parts[0][:, 0].numpy()
    return Inputs(A, y, start, batches("main", BATCH), batches("independent", INDEPENDENT_BATCH))


def require_same_answer(ours: np.ndarray, theirs: np.ndarray, peer: str) -> None:
    """Rounding grows along a run, so the typical difference is what tells another algorithm."""
    difference = float(np.median(np.abs(theirs / ours - 1)))
    if not difference < 1e-3:
        raise AssertionError(f"{peer} reaches another answer: the median relative difference is {difference:.2g}")

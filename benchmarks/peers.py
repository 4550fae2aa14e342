"""The grid as a skilled user would write it by hand. Each returns objectives by seed, rate and evaluation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.workload import BETA, CLIP, DELTA, EVALUATIONS, NORM_SCALE, STEPS, Inputs

EVERY = STEPS // EVALUATIONS


def numpy_step(w: np.ndarray, A: np.ndarray, y: np.ndarray, rows: np.ndarray, others: np.ndarray, rate: float) -> None:
    def gradient(batch: np.ndarray) -> np.ndarray:
        a = A[batch]
        z = a @ w
        return ((z * z - y[batch]) * z) @ a / len(batch)

    other = gradient(others)
    w -= rate / max(NORM_SCALE * float(other @ other) ** 0.5 + DELTA, CLIP) ** BETA * gradient(rows)


def numpy_objective(w: np.ndarray, A: np.ndarray, y: np.ndarray) -> float:
    residual = y - np.square(A @ w)
    return float(residual @ residual) / (2 * len(y))


def numpy_loop(inputs: Inputs, rates: Sequence[float]) -> np.ndarray:
    curves = np.empty((len(inputs.A), len(rates), EVALUATIONS))
    for seed, (A, y, w0, main, independent) in enumerate(zip(*inputs, strict=True)):
        for index, rate in enumerate(rates):
            w = w0.copy()
            for step in range(STEPS):
                numpy_step(w, A, y, main[step], independent[step], rate)
                if (step + 1) % EVERY == 0:
                    curves[seed, index, step // EVERY] = numpy_objective(w, A, y)
    return curves


def autograd_loop(inputs: Inputs, rates: Sequence[float]) -> np.ndarray:
    import torch

    def loss(w: torch.Tensor, A: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (y - (A @ w).square()).square().mean() / 4

    curves = np.empty((len(inputs.A), len(rates), EVALUATIONS))
    for seed, (A, y, w0, main, independent) in enumerate(zip(*map(torch.from_numpy, inputs), strict=True)):
        for index, rate in enumerate(rates):
            w = w0.clone().requires_grad_()
            for step in range(STEPS):
                own, other = (
                    torch.autograd.grad(loss(w, A[rows], y[rows]), w)[0] for rows in (main[step], independent[step])
                )
                with torch.no_grad():
                    w.sub_(own, alpha=rate / max(NORM_SCALE * float(other.norm()) + DELTA, CLIP) ** BETA)
                    if (step + 1) % EVERY == 0:
                        curves[seed, index, step // EVERY] = 2 * float(loss(w, A, y))
    return curves


def compiled_jax(inputs: Inputs, rates: Sequence[float], device: str) -> Callable[[], np.ndarray]:
    """jit(vmap(scan)) with closed-form gradients. Rates share their seed's batches, as in gsbench."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "highest")

    def run(rate: Any, A: Any, y: Any, w0: Any, main: Any, independent: Any) -> Any:
        def gradient(w: Any, rows: Any) -> Any:
            z = A[rows] @ w
            return ((z * z - y[rows]) * z) @ A[rows] / len(rows)

        def step(w: Any, batches: Any) -> Any:
            level = NORM_SCALE * jnp.linalg.norm(gradient(w, batches[1])) + DELTA
            return w - rate / jnp.maximum(level, CLIP) ** BETA * gradient(w, batches[0]), None

        def stretch(w: Any, batches: Any) -> Any:
            w = jax.lax.scan(step, w, batches)[0]
            return w, jnp.mean((y - (A @ w) ** 2) ** 2) / 2

        return jax.lax.scan(stretch, w0, [rows.reshape(EVALUATIONS, EVERY, -1) for rows in (main, independent)])[1]

    grid = jax.jit(jax.vmap(jax.vmap(run, (0, *[None] * 5)), (None, *[0] * 5)))
    arguments = jax.device_put([np.float32(rates), *inputs], jax.devices("gpu" if device == "cuda" else "cpu")[0])
    return lambda: np.asarray(grid(*arguments))

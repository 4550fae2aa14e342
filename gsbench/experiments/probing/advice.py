"""Turns measured constants into settings."""

import math
from collections.abc import Sequence
from typing import Any

from gsbench import theory
from gsbench.core.settings import rounded
from gsbench.results.findings import NoiseFit, SmoothnessFit


def _tidy(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: rounded(value, 3) if isinstance(value, float) else value for key, value in entry.items()}


def _beta(alpha: float, plain: bool) -> float:
    """The least that the theory allows, and no less than the paper found to work."""
    return 1.0 if plain else min(1.0, max(2 / 3, alpha))


def suggested(smoothness: SmoothnessFit, noise: NoiseFit, norms: Sequence[float]) -> list[dict[str, Any]]:
    """Clip where curvature or noise takes over, and step by half the inverse curvature there.

    Args:
        smoothness: Without its constants, nothing is suggested.
        noise: Gives the batch size, and a floor for the clipping level.
        norms: The gradient norms that were seen.
    """
    if smoothness.constants is None:
        return []
    L0, L1, alpha = smoothness.constants
    tau2 = noise.tau2 or 0.0
    knee = max(norms) if smoothness.plain else math.pow(min(L0 / L1, max(norms) ** alpha), 1 / alpha)
    clip = max(knee, tau2, min(norms))
    rate = 1 / (2 * (L0 + L1 * clip**alpha))
    shared = {"lr": rate, "clip": clip, "beta": _beta(alpha, smoothness.plain), "batch_size": noise.batch_size}
    # A small independent batch often reports too small a norm, and the step is then too long.
    careful = {"independent_batch_size": noise.batch_size, "delta": tau2}
    return [_tidy({"name": "clip_sgd", **shared}), _tidy({"name": "ian_sgd", **shared, **careful})]


def conservative(smoothness: SmoothnessFit, noise: NoiseFit, steps: int) -> list[dict[str, Any]]:
    """Theorem 2's settings for a run of `steps`, at a batch size for which it holds."""
    if noise.constants is None or smoothness.constants is None:
        return []
    (L0, L1, alpha), (tau1, tau2) = smoothness.constants, noise.constants
    if smoothness.plain or alpha > 1:
        return []
    size = noise.mending_batch_size or noise.batch_size
    shrink = math.sqrt(int(noise.batch_size) / noise.mending_batch_size) if noise.mending_batch_size else 1.0
    beta = _beta(alpha, plain=False)
    settings = theory.theorem2_settings(L0, L1, tau1 * shrink, tau2 * shrink, beta, steps)
    sizes = {"batch_size": size, "independent_batch_size": size}
    return [_tidy({"name": "ian_sgd", "label": "ian_sgd (Theorem 2)", **settings, "beta": beta, **sizes})]

"""Turns measured constants into settings."""

import math
from typing import Any

from gsbench import theory
from gsbench.analysis.fits import Fit
from gsbench.tuning.scale import rounded


def _tidy(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: rounded(value, 3) if isinstance(value, float) else value for key, value in entry.items()}


def _beta(smoothness: Fit) -> float:
    """The least that the theory allows, and no less than the paper found to work."""
    return 1.0 if smoothness["plain"] else min(1.0, max(2 / 3, float(smoothness["alpha"])))


def suggested(smoothness: Fit, noise: Fit, norms: tuple[float, float], batch_size: int | str) -> list[dict[str, Any]]:
    """Clip where curvature or noise takes over, and step by half the inverse curvature there.

    `norms` are the least and the greatest gradient norm seen.
    """
    L0, L1, alpha = (smoothness[name] for name in ("L0", "L1", "alpha"))
    tau2 = noise["tau2"] or 0.0
    knee = norms[1] if smoothness["plain"] else math.pow(min(L0 / L1, norms[1] ** alpha), 1 / alpha)
    clip = max(knee, tau2, norms[0])
    rate = 1 / (2 * (L0 + L1 * clip**alpha))
    shared = {"lr": rate, "clip": clip, "beta": _beta(smoothness), "batch_size": batch_size}
    # A small independent batch often reports too small a norm, and the step is then too long.
    careful = {"independent_batch_size": batch_size, "delta": tau2}
    return [_tidy({"name": "clip_sgd", **shared}), _tidy({"name": "ian_sgd", **shared, **careful})]


def conservative(smoothness: Fit, noise: Fit, steps: int) -> list[dict[str, Any]]:
    """Theorem 2's settings, at a batch size for which it holds."""
    if noise["tau1"] is None or smoothness["plain"] or smoothness["alpha"] > 1:
        return []
    size = noise.get("mending_batch_size", noise["batch_size"])
    shrink = 1.0 if size == noise["batch_size"] else math.sqrt(noise["batch_size"] / size)
    beta = _beta(smoothness)
    constants = (smoothness["L0"], smoothness["L1"], noise["tau1"] * shrink, noise["tau2"] * shrink)
    settings = theory.theorem2_settings(*constants, beta, steps)
    sizes = {"batch_size": size, "independent_batch_size": size}
    return [_tidy({"name": "ian_sgd", "label": "ian_sgd (Theorem 2)", **settings, "beta": beta, **sizes})]

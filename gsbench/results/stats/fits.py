"""Fits the paper's assumptions to points measured along trajectories.

Each fit returns None for its constants, and says why, when the points cannot support it. Neighbours on a trajectory are
alike, so a point is no unit of evidence. For its 95% interval, a fit is repeated without each whole trajectory in turn,
and the spread of those fits gives Student's interval.
"""

import math

import numpy as np
import scipy

from gsbench.results.findings import NoiseFit, PLFit, SmoothnessFit
from gsbench.results.stats.wording import number

_FEWEST_UNITS = 3


def _units(trajectories: np.ndarray) -> np.ndarray:
    """Each point's unit. Where there are too few trajectories, long stretches of them stand in."""
    _, units, lengths = np.unique(trajectories, return_inverse=True, return_counts=True)
    stretches = math.ceil(_FEWEST_UNITS / len(lengths))
    places = np.array([np.count_nonzero(units[:index] == unit) for index, unit in enumerate(units)])
    return np.asarray(units * stretches + places * stretches // lengths[units])


def leaving_one_out(trajectories: np.ndarray) -> np.ndarray:
    """Which points each fit uses: all of them in the first row, and all but one unit's in each of the others.

    Args:
        trajectories: Each point's trajectory. The points of one trajectory are in the order of their steps.
    """
    units = _units(trajectories)
    return np.vstack([np.ones(len(units), bool), units != np.unique(units)[:, None]])


def interval(fits: np.ndarray, most: float = math.inf, resolution: float = 0.0) -> tuple[float, float]:
    """For a constant that is at least 0.

    Args:
        fits: Its value for each row of `leaving_one_out`.
        most: The largest value that it can have.
        resolution: The step of the grid that it was chosen from.
    """
    half = _half_width(fits) + resolution
    return max(0.0, float(fits[0] - half)), float(min(most, fits[0] + half))


def ratio_interval(fits: np.ndarray) -> tuple[float, float]:
    """The same for a positive constant that is known to within a factor."""
    with np.errstate(all="ignore"):
        factor = np.exp(_half_width(np.log(fits)))
        return float(fits[0] / factor), float(fits[0] * factor)


def _half_width(fits: np.ndarray) -> float:
    count = len(fits) - 1
    error = np.sqrt((count - 1) / count * np.square(fits[1:] - fits[0]).sum())
    return float(scipy.special.stdtrit(count - 1, 0.975) * error)


QUANTILE = 0.95
_LEAST_SPAN = 3.0
_FEWEST_POINTS = 6
# Curvature that grows by less than this over the whole range is as good as constant.
_LEAST_GROWTH = 1.5
_ALPHAS = np.arange(1, 201) / 100


def _usable(norms: np.ndarray, values: np.ndarray, trajectories: np.ndarray) -> tuple[np.ndarray, ...]:
    kept = np.isfinite(norms) & np.isfinite(values) & (norms > 0) & (values > 0)
    return norms[kept], values[kept], trajectories[kept]


def _too_little(norms: np.ndarray) -> str | None:
    if len(norms) < _FEWEST_POINTS:
        return f"only {len(norms)} points could be used, too few to fit anything"
    span = norms.max() / norms.min()
    if span < _LEAST_SPAN:
        return f"the gradient norm spans only a factor of {span:.2g}, too little to fit anything; run for longer"
    return None


def fit_smoothness(norms: np.ndarray, curvatures: np.ndarray, trajectories: np.ndarray) -> SmoothnessFit:
    """L0 + L1·‖∇f‖^α: its shape by least squares on logarithms, then scaled to cover 95% of the points.

    The trend may be that sum or the larger of its two terms. Both meet Assumption 1 with the same α,
    but fitting a sum to a floor with a sharp corner would overstate α.
    """
    norms, curvatures, trajectories = _usable(norms, curvatures, trajectories)
    reason = _too_little(norms)
    if reason:
        return SmoothnessFit(reason=reason)
    x, y = np.log(norms), np.log(curvatures)
    # The knee is the gradient norm at which the two terms are equal; the first is L0 = 0.
    knee_grid = [-np.inf, *np.linspace(x.min() - 4, x.max(), 48)]
    alphas, knees = (grid.ravel() for grid in np.meshgrid(_ALPHAS, knee_grid))
    terms = (alphas * knees)[:, None], alphas[:, None] * x
    above_sum = y - np.logaddexp(*terms)
    residuals = np.vstack([above_sum, y - np.maximum(*terms)])
    residuals -= residuals.mean(axis=1, keepdims=True)
    used = leaving_one_out(trajectories)
    errors = used @ np.square(residuals).T - np.square(used @ residuals.T) / used.sum(axis=1, keepdims=True)
    best = errors.argmin(axis=1) % len(alphas)
    L1 = np.exp([np.quantile(above_sum[i, row], QUANTILE) for i, row in zip(best, used, strict=True)])
    L0 = L1 * np.exp(alphas[best] * knees[best])
    alpha = alphas[best]
    constants = (float(L0[0]), float(L1[0]), float(alpha[0]))
    intervals = {"L0": interval(L0), "L1": ratio_interval(L1), "alpha": interval(alpha, _ALPHAS[-1], _ALPHAS[0] / 2)}
    explained = 1 - errors[0].min() / max(float(np.square(y - y.mean()).sum()), 1e-12)
    trend = y - residuals[errors[0].argmin()]
    plain = bool(np.ptp(trend) < math.log(_LEAST_GROWTH) or explained < 0.3)
    if plain:
        levels = np.array([np.quantile(curvatures[row], QUANTILE) for row in used])
        constants = (float(levels[0]), 0.0, 0.0)
        intervals = {"L0": ratio_interval(levels)}
    above = float(np.mean(curvatures > (constants[0] + constants[1] * norms ** constants[2]) * (1 + 1e-4)))
    return SmoothnessFit(*constants, intervals, plain, max(0.0, float(explained)), above)


def fit_pl(norms: np.ndarray, gaps: np.ndarray, trajectories: np.ndarray, optimum: str) -> PLFit:
    """‖∇f‖^ρ ≥ 2μ·gap: ρ is the slope on logarithms, and μ the largest that holds at every point."""
    norms, gaps, trajectories = _usable(norms, gaps, trajectories)
    reason = _too_little(norms)
    if reason:
        return PLFit(optimum=optimum, reason=reason)
    x = np.log(norms)
    y = np.log(gaps)
    used = leaving_one_out(trajectories)
    centred = used * (x - (used @ x / used.sum(axis=1))[:, None])
    rho = centred @ y / np.maximum(np.square(centred).sum(axis=1), 1e-12)
    if rho[0] <= 0:
        return PLFit(optimum=optimum, reason="the gap does not shrink with the gradient norm")
    mu = np.exp((rho[:, None] * x - y).min(axis=1, where=used, initial=np.inf)) / 2
    return PLFit(float(rho[0]), float(mu[0]), {"rho": interval(rho), "mu": ratio_interval(mu)}, optimum)


def tail_index(errors: np.ndarray) -> float:
    """Hill's estimate from the largest 2% of `[points, draws]`, each point scaled by its median."""
    scaled = np.sort((errors / np.median(errors, axis=1, keepdims=True)).ravel())
    top = np.log(scaled[-max(10, len(scaled) // 50) :])
    spread = float(np.mean(top[1:] - top[0]))
    return 1 / spread if spread > 1e-3 else math.inf


def fit_noise(norms: np.ndarray, errors: np.ndarray, trajectories: np.ndarray, batch_size: int | str) -> NoiseFit:
    """τ1·‖∇f‖ + τ2 through each point's 95th percentile, then scaled to cover 95% of all `errors`."""
    if isinstance(batch_size, str) or not errors.any():
        return NoiseFit(batch_size, QUANTILE, 0.0, 0.0, reason="these gradients are exact")
    measured = np.isfinite(errors).all(axis=1) & (np.median(errors, axis=1) > 0) & (norms > 0)
    errors, norms = errors[measured], norms[measured]
    levels = np.quantile(errors, QUANTILE, axis=1)
    reason = _too_little(norms)
    if reason:
        return NoiseFit(batch_size, QUANTILE, reason=reason)
    design = np.column_stack([norms, np.ones_like(norms)]) / levels[:, None]
    scale = design.max(axis=0)
    used = leaving_one_out(trajectories[measured])
    taus = np.array([scipy.optimize.nnls(design[row] / scale, np.ones(row.sum()))[0] / scale for row in used])
    for own, row in zip(taus, used, strict=True):
        own *= np.quantile(errors[row] / (own[0] * norms[row] + own[1])[:, None], QUANTILE)
    tau1, tau2 = map(float, taus[0])
    # The error of a mean falls as the root of the batch size.
    mending = math.ceil(batch_size * (tau1 / 0.9) ** 2) if tau1 >= 1 else None
    intervals = {"tau1": interval(taus[:, 0]), "tau2": interval(taus[:, 1])}
    return NoiseFit(batch_size, QUANTILE, tau1, tau2, intervals, tail_index(errors), mending)


def describe_tails(index: float | None) -> str:
    if index is None or index > 8:
        return "light tails"
    kind = "heavy tails with no finite variance" if index < 2 else "moderately heavy tails"
    return f"{kind} (index {number(index, 2)})"

"""95% intervals for a fit to points that lie along trajectories.

Neighbours on a trajectory are alike, so a point is no unit of evidence. The fit is repeated without each whole
trajectory in turn, and the spread of those fits gives Student's interval.
"""

import math

import numpy as np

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
    from scipy.special import stdtrit

    count = len(fits) - 1
    return float(stdtrit(count - 1, 0.975) * np.sqrt((count - 1) / count * np.square(fits[1:] - fits[0]).sum()))

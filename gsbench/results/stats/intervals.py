"""95% intervals and tests. Those over seeds assume nothing about distributions, and accept infinite values."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # It loads each of its modules on first use.

from gsbench.results.record import LEVEL
from gsbench.results.stats.curves import median, quantile

FEWEST_FOR_AN_INTERVAL = 6
"""With fewer values, even their range holds the median less than 95 times in 100."""
_LARGEST_EXACT = 200


class Estimate(NamedTuple):
    median: float
    low: float
    high: float

    def covering(self, low: float, high: float) -> Estimate:
        """The same estimate, with its interval widened to hold another."""
        return Estimate(self.median, min(self.low, low), max(self.high, high))


class Evidence(NamedTuple):
    p: float
    """Two-sided."""
    lead: float
    """Its sign says on which side of zero the values lie."""


NO_EVIDENCE = Evidence(1.0, 0.0)


def median_estimate(values: Sequence[float]) -> Estimate:
    """The interval is a pair of order statistics; below six values it is their range, and under 95%."""
    ordered = np.sort(values)
    tails = scipy.special.bdtr(np.arange(len(ordered)), len(ordered), 0.5)
    skipped = max(0, int(np.searchsorted(tails, LEVEL / 2, "right")) - 1)
    return Estimate(median(ordered), float(ordered[skipped]), float(ordered[-1 - skipped]))


@cache
def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's interval."""
    low, high = scipy.stats.binomtest(count, total).proportion_ci(1 - LEVEL, method="wilson")
    return float(low), float(high)


@cache
def _resamples(seeds: int) -> np.ndarray:
    count = int(np.clip(1_000_000 // seeds, 400, 4000))
    return np.ascontiguousarray(np.random.default_rng(0).integers(seeds, size=(seeds, count)).T)


def bounded_median(lower: np.ndarray, upper: np.ndarray, pooled: bool = True) -> Estimate:
    """The median over seeds of values that are known only between two ends, with a percentile bootstrap.

    Args:
        lower: Each seed's lower end. NaN stands for no bound.
        upper: Each seed's upper end, likewise.
        pooled: Take the median over both ends of all seeds, so that a seed with open ends counts for neither
            side. Otherwise there is no estimate, and the interval runs from the lower ends' median to the upper ends'.
    """
    ends = np.array([np.where(np.isnan(lower), -math.inf, lower), np.where(np.isnan(upper), math.inf, upper)])
    picks = _resamples(len(lower))
    with np.errstate(invalid="ignore"):
        if pooled:
            middle = median(ends.ravel())
            lows = highs = quantile(np.sort(np.hstack([end[picks] for end in ends])).T, 0.5)
        else:
            middle = math.nan
            lows, highs = (quantile(np.sort(end[picks]).T, 0.5) for end in ends)
    # A median between two infinities could be anything, so it widens both ends.
    outside = int(len(picks) * LEVEL / 2) - 1
    low = np.sort(np.where(np.isnan(lows), -math.inf, lows))[outside]
    high = np.sort(np.where(np.isnan(highs), math.inf, highs))[-1 - outside]
    return Estimate(middle, float(low), float(high))


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def mean_interval(values: np.ndarray, level: float) -> tuple[float, float]:
    """Student's interval, for two or more finite values."""
    half = float(scipy.special.stdtrit(len(values) - 1, 1 - level / 2)) * _standard_error(values)
    return float(values.mean()) - half, float(values.mean()) + half


def t_test(values: np.ndarray) -> Evidence:
    """Student's test that two or more finite values have a mean of zero."""
    mean, error = float(values.mean()), _standard_error(values)
    if not error:
        return Evidence(0.0, mean) if mean else NO_EVIDENCE
    return Evidence(2 * float(scipy.special.stdtr(len(values) - 1, -abs(mean) / error)), mean)


def sign_test(wins: int, losses: int) -> Evidence:
    return Evidence(min(1.0, 2 * float(scipy.special.bdtr(min(wins, losses), wins + losses, 0.5))), wins - losses)


def signed_rank_test(differences: np.ndarray) -> Evidence:
    """Wilcoxon's test, without the zeros. Where values tie, its exact form errs on the side of a larger p."""
    differences = differences[differences != 0]
    if not len(differences):
        return NO_EVIDENCE
    signed_ranks = scipy.stats.rankdata(np.abs(differences)) * np.sign(differences)  # Finite, whatever the values are.
    test = scipy.stats.wilcoxon(signed_ranks, method="exact" if len(differences) <= _LARGEST_EXACT else "asymptotic")
    return Evidence(float(test.pvalue), float(signed_ranks.sum()))


def holm(p_values: Sequence[float], family: int) -> list[float]:
    """Holm's correction for a `family` of tests, of which those that are not given count as p = 1."""
    adjusted = [1.0] * len(p_values)
    largest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = adjusted[index] = min(1.0, max(largest, (family - rank) * p_values[index]))
    return adjusted

"""95% intervals and exact tests. They assume nothing about distributions, and accept infinite costs."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gsbench.analysis.curves import median, quantile

LEVEL = 0.05
_Z = 1.959964
_LARGEST_EXACT = 200


class Estimate(NamedTuple):
    median: float
    low: float
    high: float

    @property
    def rank(self) -> tuple[bool, float]:
        return self.high == math.inf, self.median


@cache
def _coin_tails(tosses: int) -> np.ndarray:
    """The chance of at most k heads, for each k."""
    heads = np.arange(1, tosses + 1)
    log_ways = np.concatenate([[0], np.cumsum(np.log((tosses - heads + 1) / heads))])
    return np.cumsum(np.exp(log_ways - tosses * math.log(2)))


def median_estimate(values: Sequence[float]) -> Estimate:
    """The interval is a pair of order statistics; below six values it is their range, and under 95%."""
    ordered = np.sort(values)
    skipped = max(0, int(np.searchsorted(_coin_tails(len(ordered)), LEVEL / 2, "right")) - 1)
    return Estimate(median(ordered), float(ordered[skipped]), float(ordered[-1 - skipped]))


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's interval."""
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return (centre - half if count else 0.0), (centre + half if count < total else 1.0)


def ratio_estimate(least: np.ndarray, most: np.ndarray) -> Estimate:
    """The median of the seeds' cost ratios, with a percentile bootstrap over seeds.

    Each cost, by method and seed, lies between `least` and `most`: a run that the budget cut off is
    known only to need more. So each seed's ratio has two ends. Their pooled median is the ratio at
    which, with both methods cut off alike, each would win as many seeds. If a method was cut off on
    most seeds there is no estimate, and the interval runs from the lower ends' median to the upper ends'.
    """
    seeds = least.shape[1]
    resamples = int(np.clip(1_000_000 // seeds, 400, 4000))
    picks = np.random.default_rng(0).integers(seeds, size=(seeds, resamples))
    with np.errstate(all="ignore"):
        ends = np.log([least[0], most[0]]) - np.log([most[1], least[1]])
        ends = np.where(np.isnan(ends), [[-math.inf], [math.inf]], ends)
        if 2 * (least != most).sum(axis=1).max() > seeds:
            middle, (lows, highs) = math.nan, quantile(np.sort(ends[:, picks], axis=1).swapaxes(0, 1), 0.5)
        else:
            middle = median(ends.ravel())
            lows = highs = quantile(np.sort(ends[:, picks].reshape(-1, resamples), axis=0), 0.5)
    # A median between 0 and infinity could be anything, so it widens both ends.
    outside = int(resamples * LEVEL / 2) - 1
    low = np.sort(np.where(np.isnan(lows), -math.inf, lows))[outside]
    high = np.sort(np.where(np.isnan(highs), math.inf, highs))[-1 - outside]
    return Estimate(*np.exp([middle, low, high]).tolist())


def sign_test(wins: int, losses: int) -> float:
    return min(1.0, 2 * float(_coin_tails(wins + losses)[min(wins, losses)]))


def signed_rank_test(differences: np.ndarray) -> tuple[float, float]:
    """Wilcoxon's test on non-zero differences: the two-sided p, and the signed sum of ranks."""
    _, places, counts = np.unique(np.abs(differences), return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(counts) - counts + 1)[places]  # Doubled, so that ties stay whole.
    balance, total = int(ranks @ np.sign(differences)), int(ranks.sum())
    if len(ranks) > _LARGEST_EXACT:
        return math.erfc(abs(balance) / math.sqrt(2 * float(np.square(ranks, dtype=float).sum()))), balance
    chances = np.zeros(total + 1)
    chances[0] = 1
    for rank in ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    return min(1.0, 2 * float(chances[: (total - abs(balance)) // 2 + 1].sum())), balance


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, largest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        largest = adjusted[index] = min(1.0, max(largest, (len(p_values) - rank) * p_values[index]))
    return adjusted

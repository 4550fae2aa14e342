"""The one ordering of trials, for whole runs and for those that are still running."""

import math
from typing import NamedTuple

import numpy as np

# What a seed that misses the target, or diverges, adds to a trial's mean cost, in budgets.
_MISS = 2
_DIVERGENCE = 1000


class Score(NamedTuple):
    """Compared in this order; lower is better."""

    value: float
    """The criterion's."""
    final: float = math.inf
    misses: int = 0
    diverged: int = 0


def arrivals(costs: np.ndarray, badness: np.ndarray, level: float) -> np.ndarray:
    """The cost at which each curve first gets down to `level`, or infinity.

    An arrival is placed between its two evaluations, so that trials do not tie. A verdict never does that.

    Args:
        costs: At each point.
        badness: Curves along the last axis.
        level: The target, in the sign of `badness`.
    """
    met = badness <= level
    first = met.argmax(axis=-1)
    previous = np.maximum(first - 1, 0)
    before, after = (np.take_along_axis(badness, at[..., None], -1)[..., 0].astype(float) for at in (previous, first))
    with np.errstate(all="ignore"):  # Losses tend to fall by a steady factor, where they are positive.
        share = np.where(
            after > 0, np.log(before / level) / np.log(before / after), (before - level) / (before - after)
        )
        found = np.where(share > 0, costs[previous] + share * (costs[first] - costs[previous]), costs[first])
    return np.where(met.any(axis=-1), np.where(first > 0, found, costs[0]), math.inf)


def mean_cost(costs: np.ndarray, diverged: np.ndarray, budget: float) -> np.ndarray:
    """The geometric mean over seeds, which are the first axis. It uses every seed, which a median of so few would not.

    A running trial ends no better than this mean with the cost so far for each seed that is still on its way.
    """
    charged = np.where(diverged, _DIVERGENCE * budget, np.minimum(costs, _MISS * budget))
    counts = charged > 0  # A start that meets the target says nothing about the setting.
    logarithms = np.log(charged, where=counts, out=np.zeros(charged.shape))
    return np.asarray(np.exp(logarithms.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)))

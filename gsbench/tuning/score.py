"""The one ordering of trials, for whole runs and for those that are still running."""

import math
from typing import NamedTuple

import numpy as np


class Score(NamedTuple):
    """Compared in this order; lower is better."""

    misses: int
    diverged: int
    value: float
    final: float = math.inf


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


def cost_score(costs: np.ndarray, diverged: np.ndarray) -> Score:
    """From each seed's cost. A geometric mean uses every seed, which a median of so few would not."""
    arrived = [
        cost for cost, lost in zip(costs.tolist(), diverged.tolist(), strict=True) if cost < math.inf and not lost
    ]
    typical = math.prod(cost ** (1 / len(arrived)) for cost in arrived) if arrived else math.inf
    return Score(len(costs) - len(arrived), int(diverged.sum()), typical)


def best_possible(costs: np.ndarray, diverged: np.ndarray, spent: float) -> Score:
    """A running trial's score if every seed that is still on its way arrived now. It can end no better."""
    return cost_score(np.minimum(costs, spent), diverged)

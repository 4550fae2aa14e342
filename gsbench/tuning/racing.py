"""Stops a trial once it can no longer beat the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gsbench.analysis.curves import badness
from gsbench.core.digest import digest
from gsbench.engine.referee import Standing
from gsbench.results.record import cost_column
from gsbench.results.target import Target
from gsbench.tuning.score import arrivals, mean_cost

# Keeps rounding from deciding a near tie.
_MARGIN = 1 + 1e-4


@dataclass(frozen=True)
class Race:
    """The engine's referee for trials that are scored by their cost to a target."""

    target: Target
    unit: str
    budget: float
    to_beat: float
    """The mean cost of the best whole trial so far."""
    field: Sequence[str]
    """The settings that race. They decide one another's stops, so they belong to each run's identity."""

    @property
    def key(self) -> str:
        return digest([self.target, self.unit, self.to_beat, self.field])

    def keep(self, standing: Standing) -> Sequence[int]:
        """The settings that could still be the best, unless the leader diverges after all."""
        spent, metric = standing.costs[cost_column(self.unit)], self.target.metric
        costs = arrivals(spent, badness(standing.values[metric], metric), badness(self.target.value, metric))
        diverged = standing.diverged[..., -1]
        at_best = mean_cost(np.minimum(costs, spent[-1]), diverged, self.budget)
        at_worst = mean_cost(costs, diverged, self.budget)
        return np.flatnonzero(at_best <= _MARGIN * min(self.to_beat, at_worst.min())).tolist()

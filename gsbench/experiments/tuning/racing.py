"""Stops a trial once it can no longer beat the best.

Most trials are far slower than the best one, and would spend their whole budget to show it. Racing must never change
which trial wins. So a trial stops only when the least that its cost could still be exceeds the most that another's
could be. If that other one then diverges, `TrialRunner` runs the stopped trials again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gsbench.core.digest import digest
from gsbench.engine.pruner import RunningCurves
from gsbench.experiments.tuning.criterion import arrivals, mean_cost
from gsbench.results.record import Target, cost_column
from gsbench.results.stats.curves import as_loss

# Keeps rounding from deciding a near tie.
_MARGIN = 1 + 1e-4


@dataclass(frozen=True)
class Race:
    """The engine's pruner for trials that are scored by their cost to a target."""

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

    def keep(self, curves: RunningCurves) -> Sequence[int]:
        """The settings that could still be the best, unless the leader diverges after all."""
        spent = curves.costs[cost_column(self.unit)]
        metric = self.target.metric
        costs = arrivals(spent, as_loss(curves.values[metric], metric), as_loss(self.target.value, metric))
        diverged = curves.diverged[..., -1]
        at_best = mean_cost(np.minimum(costs, spent[-1]), diverged, self.budget)
        at_worst = mean_cost(costs, diverged, self.budget)
        return np.flatnonzero(at_best <= _MARGIN * min(self.to_beat, at_worst.min())).tolist()

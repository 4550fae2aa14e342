"""What tuning selects by, and the one ordering of trials. The verdict is given on the same criterion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gsbench.core.errors import suggest
from gsbench.recipe.document import complaint
from gsbench.recipe.plan import Plan
from gsbench.recipe.specs import RunSetup
from gsbench.results.record import Run, Target, cost_column
from gsbench.results.stats.curves import as_loss, final_as_loss, mean_objective, median, start_as_loss
from gsbench.results.stats.groups import AREA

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


def arrivals(costs: np.ndarray, losses: np.ndarray, level: float) -> np.ndarray:
    """The cost at which each curve first gets down to `level`, or infinity.

    An arrival is placed between its two evaluations, so that trials do not tie. A verdict never does that.

    Args:
        costs: At each point.
        losses: Curves along the last axis.
        level: The target, in the sign of `losses`.
    """
    met = losses <= level
    first = met.argmax(axis=-1)
    previous = np.maximum(first - 1, 0)
    before, after = (np.take_along_axis(losses, at[..., None], -1)[..., 0].astype(float) for at in (previous, first))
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


_OF_THE_OBJECTIVE = ("cost", "final", AREA)


def _default(plan: Plan, setup: RunSetup) -> str:
    if plan.target:
        return "cost"
    return "validation_loss" if "validation_loss" in setup.metrics else "final"


@dataclass(frozen=True)
class Criterion:
    name: str
    metric: str
    unit: str
    target: Target | None
    """Only for the criterion `cost`."""

    @classmethod
    def of(cls, plan: Plan, setup: RunSetup) -> "Criterion":
        name = plan.recipe.search.criterion or _default(plan, setup)
        known = [*_OF_THE_OBJECTIVE, *(metric for metric in setup.info.metrics if metric.startswith("validation_"))]
        target = plan.target if name == "cost" else None
        metric = target.metric if target else "objective" if name in _OF_THE_OBJECTIVE else name
        if metric.startswith("test_"):
            problem = "tuning never looks at the test split. Give the problem a `validation` share, and use that"
        elif name not in known:
            problem = f"this problem has no criterion '{name}'. {suggest(name, known)}"
        elif name == "cost" and target is None:
            problem = "the criterion `cost` needs a `target`; add one"
        else:
            return cls(name, metric, setup.unit, target)
        raise complaint(plan.document, "search", "", problem)

    @property
    def title(self) -> str:
        titles = {"cost": f"{self.unit} to target", "final": "final objective", AREA: "mean objective"}
        return titles.get(self.name, f"final {self.name}")

    @property
    def scored_metric(self) -> str:
        """Empty where the score is a cost."""
        if self.target:
            return ""
        return AREA if self.name == AREA else self.metric

    def _arrival(self, run: Run, target: Target) -> float:
        if run.status != "ok":
            return math.inf
        curve = as_loss(run.curve[self.metric], self.metric)
        level = as_loss(target.value, self.metric)
        return float(arrivals(run.curve[cost_column(self.unit)], curve, level))

    def _ends_above_its_start(self, run: Run) -> bool:
        return final_as_loss(run, self.metric) > start_as_loss(run, self.metric)

    def score(self, runs: Sequence[Run], budget: float, stopped_at: float = math.inf) -> Score:
        """A trial's score.

        Args:
            runs: One for each tuning seed.
            budget: What each run could spend.
            stopped_at: The cost at which racing stopped the trial, if it did. The score is then the best possible.
        """
        lost = np.array([run.status != "ok" for run in runs])
        final = median([final_as_loss(run, self.metric) for run in runs])
        diverged = int(lost.sum())
        if self.target is None:
            value = median([mean_objective(run, self.unit) for run in runs]) if self.name == AREA else final
            return Score(math.inf if diverged else value, final, diverged, diverged)
        costs = np.array([self._arrival(run, self.target) for run in runs])
        if stopped_at == math.inf:  # Nobody wants a setting that touches the target and then blows up.
            lost |= [
                0 < cost < math.inf and self._ends_above_its_start(run) for cost, run in zip(costs, runs, strict=True)
            ]
        costs = np.where(lost, math.inf, np.minimum(costs, stopped_at))
        return Score(float(mean_cost(costs, lost, budget)), final, int(np.isinf(costs).sum()), int(lost.sum()))

    def shown(self, value: float) -> float | None:
        """A final value or an area in the metric's own sign; None if it is not finite."""
        return float(as_loss(value, self.metric)) if math.isfinite(value) else None

    def shown_score(self, score: Score, seeds: int) -> float | None:
        if self.target is None:
            return self.shown(score.value)
        return score.value if score.misses < seeds else None

    def start(self, runs: Sequence[Run]) -> float:
        starts = [start_as_loss(run, self.metric) for run in runs if run.status != "failed"]
        return median(starts) if starts else math.inf

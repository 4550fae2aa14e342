"""What tuning selects by. The verdict is given on the same."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gsbench.analysis.curves import badness, final_badness, mean_objective, median, start_badness
from gsbench.analysis.groups import AREA
from gsbench.core.errors import suggest
from gsbench.planning.plan import Plan
from gsbench.planning.specs import Task
from gsbench.recipe.messages import complaint
from gsbench.results.record import Run, cost_column
from gsbench.results.target import Target
from gsbench.tuning.score import Score, arrivals, mean_cost

_OF_THE_OBJECTIVE = ("cost", "final", AREA)


def _default(plan: Plan, task: Task) -> str:
    if plan.target:
        return "cost"
    return "validation_loss" if "validation_loss" in task.metrics else "final"


@dataclass(frozen=True)
class Criterion:
    name: str
    metric: str
    unit: str
    target: Target | None
    """Only for the criterion `cost`."""

    @classmethod
    def of(cls, plan: Plan, task: Task) -> "Criterion":
        name = plan.recipe.search.criterion or _default(plan, task)
        known = [*_OF_THE_OBJECTIVE, *(metric for metric in task.shape.metrics if metric.startswith("validation_"))]
        target = plan.target if name == "cost" else None
        metric = target.metric if target else "objective" if name in _OF_THE_OBJECTIVE else name
        if metric.startswith("test_"):
            problem = "tuning never looks at the test split. Give the problem a `validation` share, and use that"
        elif name not in known:
            problem = f"this problem has no criterion '{name}'. {suggest(name, known)}"
        elif name == "cost" and target is None:
            problem = "the criterion `cost` needs a `target`; add one"
        else:
            return cls(name, metric, task.unit, target)
        raise complaint(plan.document, "search", "", problem)

    @property
    def title(self) -> str:
        titles = {"cost": f"{self.unit} to target", "final": "final objective", AREA: "mean objective"}
        return titles.get(self.name, f"final {self.name}")

    def _arrival(self, run: Run, target: Target) -> float:
        if run.status != "ok":
            return math.inf
        curve, level = badness(run.curve[self.metric], self.metric), badness(target.value, self.metric)
        return float(arrivals(run.curve[cost_column(self.unit)], curve, level))

    def _ends_above_its_start(self, run: Run) -> bool:
        return final_badness(run, self.metric) > start_badness(run, self.metric)

    def score(self, runs: Sequence[Run], budget: float, stopped_at: float = math.inf) -> Score:
        """A trial's score.

        Args:
            runs: One for each tuning seed.
            budget: What each run could spend.
            stopped_at: The cost at which racing stopped the trial, if it did. The score is then the best possible.
        """
        lost = np.array([run.status != "ok" for run in runs])
        final, diverged = median([final_badness(run, self.metric) for run in runs]), int(lost.sum())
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
        return float(badness(value, self.metric)) if math.isfinite(value) else None

    def shown_score(self, score: Score, seeds: int) -> float | None:
        if self.target is None:
            return self.shown(score.value)
        return score.value if score.misses < seeds else None

    def start(self, runs: Sequence[Run]) -> float:
        starts = [start_badness(run, self.metric) for run in runs if run.status != "failed"]
        return median(starts) if starts else math.inf

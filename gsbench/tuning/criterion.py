"""What tuning selects by."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gsbench.analysis.curves import badness, cost_to_target, final_badness, mean_objective, median
from gsbench.core.errors import suggest
from gsbench.planning.plan import Plan
from gsbench.planning.specs import Task
from gsbench.recipe.messages import complaint
from gsbench.results.record import Run
from gsbench.results.target import Target


class Score(NamedTuple):
    """Compared in this order; lower is better."""

    misses: int
    diverged: int
    value: float
    final: float


@dataclass(frozen=True)
class Criterion:
    name: str
    metric: str
    unit: str
    target: Target | None

    @classmethod
    def of(cls, plan: Plan, task: Task) -> "Criterion":
        name = plan.recipe.search.criterion or ("cost" if plan.target else "final")
        known = ["cost", "final", "area", *(m for m in task.shape.metrics if m.startswith("validation_"))]
        metric = plan.target.metric if name == "cost" and plan.target else "objective" if name in known[:3] else name
        if metric.startswith("test_"):
            problem = "tuning never looks at the test split. Give the problem a `validation` share, and use that"
        elif name not in known:
            problem = f"this problem has no criterion '{name}'. {suggest(name, known)}"
        elif name == "cost" and plan.target is None:
            problem = "the criterion `cost` needs a `target`; add one"
        else:
            return cls(name, metric, task.unit, plan.target)
        raise complaint(plan.document, "search", "", problem)

    @property
    def title(self) -> str:
        titles = {"cost": f"{self.unit} to target", "final": "final objective", "area": "mean objective"}
        return titles.get(self.name, f"final {self.name}")

    def score(self, runs: Sequence[Run]) -> Score:
        lost = sum(run.status != "ok" for run in runs)
        final = median([final_badness(run, self.metric) for run in runs])
        if self.name == "area":
            return Score(lost, lost, median([mean_objective(run, self.unit) for run in runs]), final)
        if self.name != "cost" or self.target is None:
            return Score(lost, lost, final, final)
        costs = [cost for run in runs if math.isfinite(cost := cost_to_target(run, self.target, self.unit))]
        # A geometric mean uses every seed, which a median of so few would not.
        typical = math.prod(cost ** (1 / len(costs)) for cost in costs) if costs else math.inf
        return Score(len(runs) - len(costs), lost, typical, final)

    def shown(self, score: Score) -> float | None:
        """The score's value in the metric's own sign."""
        if not math.isfinite(score.value):
            return None
        return float(score.value if self.name == "cost" else badness(score.value, self.metric))

    def start(self, runs: Sequence[Run]) -> float:
        starts = [badness(run.curve[self.metric][0], self.metric) for run in runs if run.status != "failed"]
        return median(starts) if starts else math.inf

"""Methods over several problems: a performance profile, and a score with an interval.

The profile is that of Dolan and Moré (2002), with each seed of a problem as an instance and every problem of equal
weight. The score is the area under it up to `LARGEST_RATIO`, as in AlgoPerf (Dahl et al., 2023). That makes the score
a mean over seeds, so its interval is Student's, over the independent studies of each problem.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from gsbench.results.record import LEVEL, Target
from gsbench.results.stats.curves import cost_to_target
from gsbench.results.stats.groups import recipes_name
from gsbench.results.stats.paired import derived_target
from gsbench.results.stats.verdict import Row, Verdict
from gsbench.results.stats.wording import printable

LARGEST_RATIO = 4.0


class Mean(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    """None where a problem has only one study or seed, so that nothing shows its spread."""


def mean_over_problems(samples: Sequence[np.ndarray], level: float = LEVEL) -> Mean:
    """The mean of the problems' means, with Welch's interval. Each array holds one problem's independent values."""
    value = float(np.mean([sample.mean() for sample in samples]))
    counts = np.array([len(sample) for sample in samples])
    if counts.min() < 2:
        return Mean(value, None)
    variances = np.array([sample.var(ddof=1) for sample in samples]) / counts / len(samples) ** 2
    if variances.sum() < 1e-24:
        return Mean(value, (value, value))
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    half = float(scipy.special.stdtrit(freedom, 1 - level / 2)) * math.sqrt(variances.sum())
    return Mean(value, (value - half, value + half))


@dataclass
class SuiteProblem:
    """One problem of a suite."""

    verdict: Verdict

    @property
    def title(self) -> str:
        return self.verdict.section.subject

    @cached_property
    def rows(self) -> dict[str, Row]:
        """By label. Of a grid, the best setting stands for it."""
        return {row.group.label: row for row in reversed(self.verdict.ranked)}

    @cached_property
    def target(self) -> Target | None:
        section = self.verdict.section
        return section.target or derived_target([row.group for row in self.rows.values()], section.final_metric)

    @cached_property
    def seeds(self) -> list[int]:
        """Those that every method here ran."""
        return sorted(set.intersection(*({run.seed for run in row.group.runs} for row in self.rows.values())))

    def costs(self, label: str) -> np.ndarray:
        """By seed. A run that missed the target, diverged, failed or is missing has infinite cost."""
        if label not in self.rows or self.target is None:
            return np.full(len(self.seeds), math.inf)
        runs = {run.seed: run for run in self.rows[label].group.runs}
        return np.array([cost_to_target(runs[seed], self.target, self.verdict.section.unit) for seed in self.seeds])

    @cached_property
    def _least(self) -> np.ndarray:
        return np.asarray(np.min([self.costs(label) for label in self.rows], axis=0))

    def ratios(self, label: str) -> np.ndarray:
        """By seed, the cost over the least of any method."""
        costs = self.costs(label)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(costs == self._least, 1.0, costs / self._least)
        return np.asarray(np.where(np.isinf(costs), math.inf, ratios))

    @cached_property
    def _replicates(self) -> np.ndarray:
        """By seed, which independent replicate it belongs to: its study, or without several studies, itself."""
        studies = {run.seed: run.study for run in self.verdict.ranked[0].group.runs}
        own = np.array([studies[seed] for seed in self.seeds])
        return own if len(set(own)) > 1 else np.array(self.seeds)

    def points(self, label: str) -> np.ndarray:
        """By replicate. A seed gives 1 to its cheapest method, falling in a line to 0 at `LARGEST_RATIO` times that."""
        by_seed = np.clip((LARGEST_RATIO - self.ratios(label)) / (LARGEST_RATIO - 1), 0, 1)
        return np.array([by_seed[self._replicates == index].mean() for index in np.unique(self._replicates)])


@dataclass
class Suite:
    problems: list[SuiteProblem]

    @cached_property
    def scored(self) -> list[SuiteProblem]:
        return [problem for problem in self.problems if problem.seeds]

    @cached_property
    def scores(self) -> dict[str, Mean]:
        """Every method that any problem has, the best first."""
        scores = {}
        for label in {label for problem in self.problems for label in problem.rows}:
            value, ends = mean_over_problems([problem.points(label) for problem in self.scored])
            scores[label] = Mean(value, ends and (max(0.0, ends[0]), min(1.0, ends[1])))
        return dict(sorted(scores.items(), key=lambda item: (-item[1].value, item[0])))

    def lead(self, a: str, b: str) -> Mean:
        """The score of `a` less that of `b`. The intervals of all pairs hold together 95 times in 100."""
        differences = [problem.points(a) - problem.points(b) for problem in self.scored]
        return mean_over_problems(differences, LEVEL / math.comb(len(self.scores), 2))

    @cached_property
    def unbeaten(self) -> list[str]:
        """The method with the best score, and those that it is not detectably ahead of."""
        best, *others = self.scores
        leads = {label: self.lead(best, label).interval for label in others}
        return [best, *(label for label, lead in leads.items() if lead is None or lead[0] <= 0)]

    @cached_property
    def names(self) -> list[str]:
        """Of the problems: their recipes' where those tell them apart, since they are short."""
        runs = [problem.verdict.section.first for problem in self.problems]
        return [printable(run.recipe) for run in runs] if recipes_name(runs) else [p.title for p in self.problems]

    def missing(self, label: str) -> list[str]:
        return [problem.title for problem in self.problems if label not in problem.rows]

    def profile(self, label: str) -> tuple[np.ndarray, np.ndarray]:
        """Each finite ratio in order, and the share of the suite on which the method stays within it."""
        ratios = [problem.ratios(label) for problem in self.scored]
        steps = np.unique(np.concatenate([[1.0], *ratios]))
        steps = steps[np.isfinite(steps)]
        return steps, np.mean([(own[:, None] <= steps).mean(axis=0) for own in ratios], axis=0)


def suites_of(verdicts: Sequence[Verdict]) -> dict[str, Suite]:
    """By protocol, wherever it has several problems and several methods."""
    single = [verdict for verdict in verdicts if not verdict.section.first.at]
    suites = {
        protocol: Suite([SuiteProblem(verdict) for verdict in single if verdict.section.first.protocol == protocol])
        for protocol in ("recipe", "tuned")
    }
    return {protocol: suite for protocol, suite in suites.items() if len(suite.scored) > 1 and len(suite.scores) > 1}

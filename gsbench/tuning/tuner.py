"""Searches one space in rounds: explore, refine around the best, then scan the rate alone."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import qmc

from gsbench.planning.specs import OptimizerSpec
from gsbench.results.tuning import TrialRecord, Tuning
from gsbench.tuning.criterion import Criterion, Score
from gsbench.tuning.space import Space

# Each round's share of the trials, and the half-width of its box as a share of the first ranges.
_ROUNDS = ((0.375, None), (0.1875, 0.25), (0.125, 0.15), (0.125, 0.08))
ROUNDS = len(_ROUNDS) + 1
_NEAR_EDGE = 0.12
_EXTENSION = 0.6
_SCANNED_DECADES = (-1.5, 1.0)


@dataclass
class Trial:
    point: np.ndarray
    setting: OptimizerSpec
    scan: bool
    score: Score = Score(0, 0, math.inf, math.inf)  # noqa: RUF009
    start: float = math.inf
    stopped_early: bool = False
    failed: bool = False

    @property
    def standing(self) -> tuple[Any, ...]:
        """If everything diverged, the lowest rate leads, and the search moves down from it."""
        return self.stopped_early, self.score, self.point[0]


class Tuner:
    def __init__(self, space: Space, trials: int, method: str) -> None:
        self.space, self.trials = space, list[Trial]()
        self._budget, self._method = trials, method
        self._low = np.array([item.low for item in space.dimensions], float)
        self._high = np.array([item.high for item in space.dimensions], float)
        self._width = self._high - self._low
        self._extends = np.array([item.extends for item in space.dimensions])
        self._scan_centre: Trial | None = None

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.standing)

    def _unit_points(self, count: int, seed: int) -> np.ndarray:
        dimensions = self.space.dimensions
        if self._method == "sobol":
            sobol = qmc.Sobol(len(dimensions), rng=seed)
            return np.asarray(sobol.random_base2(math.ceil(math.log2(count)))[:count])
        sizes = [min(len(item.choices) or count, int(count ** (1 / len(dimensions)))) for item in dimensions]
        sizes[0] = min(len(dimensions[0].choices) or count, count // math.prod(sizes[1:]))
        axes = [np.linspace(0, 1, size) if size > 1 else [0.5] for size in sizes]
        return np.array(list(product(*axes)))

    def _box(self, half_width: float) -> tuple[np.ndarray, np.ndarray]:
        """Around the best point. Where that is near an open edge, the range and the box grow past it."""
        centre = self.best.point
        below = self._extends & (centre - self._low <= _NEAR_EDGE * self._width)
        above = self._extends & (self._high - centre <= _NEAR_EDGE * self._width)
        self._low = self._low - below * _EXTENSION * self._width
        self._high = self._high + above * _EXTENSION * self._width
        low = np.where(below, self._low, np.maximum(self._low, centre - half_width * self._width))
        return low, np.where(above, self._high, np.minimum(self._high, centre + half_width * self._width))

    def propose(self, round_: int) -> list[np.ndarray]:
        """The last round takes what is left, so every tuner makes the same number of trials."""
        if round_ == len(_ROUNDS):
            return self._scan(self._budget - len(self.trials))
        share, half_width = _ROUNDS[round_]
        if not (count := int(share * self._budget + 0.5 * (round_ == 0))):
            return []
        low, high = (self._low, self._high) if half_width is None else self._box(half_width)
        return list(low + self._unit_points(count, round_) * (high - low))

    def _scan(self, count: int) -> list[np.ndarray]:
        self._scan_centre = self.best
        centre = self.best.point
        if self._extends[0]:
            reach = min(1.0, count / 8)
            rates = centre[0] + reach * np.linspace(*_SCANNED_DECADES, count)
        else:
            rates = np.linspace(self._low[0], self._high[0], count)
        return [np.array([rate, *centre[1:]]) for rate in rates]

    def _line(self) -> list[Trial]:
        """The trials that differ from the best in their rate alone."""
        return sorted((t for t in self.trials if t.scan or t is self._scan_centre), key=lambda t: t.setting.rate)

    def stable_rates(self, criterion: Criterion) -> tuple[float, float] | None:
        """The unbroken range around the best rate in which no seed diverged and little was lost."""
        best = self.best

        def works(trial: Trial) -> bool:
            if trial.stopped_early or trial.score.diverged:
                return False
            if criterion.name == "cost" and math.isfinite(best.score.value):
                return trial.score.misses <= best.score.misses
            return trial.start - trial.score.final >= 0.9 * (best.start - best.score.final)

        if not works(best):
            return None
        line = self._line()
        first = last = next(index for index, trial in enumerate(line) if trial is best)
        while first > 0 and works(line[first - 1]):
            first -= 1
        while last + 1 < len(line) and works(line[last + 1]):
            last += 1
        return line[first].setting.rate, line[last].setting.rate

    def edges(self) -> list[str]:
        """The open or listed dimensions in which nothing was tried beyond the best."""
        points, best, found = np.array([trial.point for trial in self.trials]), self.best.point, []
        for index, item in enumerate(self.space.dimensions):
            ends = [item.value(points[:, index].min()), item.value(points[:, index].max())]
            if (item.extends or (index == 0 and ends[0] != ends[1])) and item.value(best[index]) in ends:
                found.append(item.name)
        return found

    def findings(self, criterion: Criterion, problem: str, recipe: str, seeds: list[int]) -> Tuning:
        line = {id(trial) for trial in self._line()}
        trials = [
            TrialRecord(
                t.setting.rate,
                t.setting.params.get("clip"),
                criterion.shown(t.score),
                t.score.misses,
                t.score.diverged,
                t.stopped_early,
                id(t) in line,
            )
            for t in self.trials
        ]
        best, searched = self.best, [item.name for item in self.space.dimensions]
        return Tuning(
            best.setting.label,
            problem,
            recipe,
            criterion.title,
            searched,
            best.setting.record,
            criterion.shown(best.score),
            best.score.misses,
            self.stable_rates(criterion),
            self.edges(),
            trials,
            seeds,
            sum(trial.failed for trial in self.trials),
        )

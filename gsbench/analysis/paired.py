"""Compares methods pair by pair, on their cost to a target and on their final value.

A pair's target, ratio and intervals come from its own runs alone. Only Holm's correction knows of the others.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from gsbench.analysis.curves import badness, best_badness, cost_bounds, quantile, start_badness, value_of
from gsbench.analysis.groups import AREA, Group, Section
from gsbench.analysis.intervals import LEVEL, holm, share_interval, sign_test
from gsbench.analysis.judging import Costs, Judgement, judge_costs, judge_values
from gsbench.results.record import Run, cost_column
from gsbench.results.target import Target


@dataclass(frozen=True)
class Tally:
    """A count of seeds, with the interval of its share."""

    count: int
    interval: tuple[float, float]


@dataclass(frozen=True)
class Difference:
    metric: str
    difference: float
    """The median over seeds of a's value less b's, in the metric's own sign."""
    interval: tuple[float, float]
    wins: int
    """Seeds on which a was better; `losses` are those on which b was."""
    losses: int
    p: float
    winner: str | None
    too_few_seeds: bool = False


@dataclass(frozen=True)
class Comparison:
    """From `target` to `winner`, it is about the cost to the target."""

    a: str
    b: str
    seeds: int
    studies: int
    criterion: str
    """The section's, which says whether cost, `final` or `area` decides."""
    target: Target | None
    ratio: float
    """The median over seeds of a's cost over b's; NaN if the budget leaves only bounds on it."""
    interval: tuple[float, float]
    wins: int
    """Seeds on which a was surely cheaper; `losses` are those on which b was."""
    losses: int
    reached: tuple[Tally, Tally]
    diverged: tuple[Tally, Tally]
    p: float
    winner: str | None
    final: Difference
    area: Difference | None = None
    too_few_seeds: bool = False

    @property
    def decisive_winner(self) -> str | None:
        """The winner by the criterion that tuning used."""
        return self.winner if self.criterion == "cost" else (self.area or self.final).winner


def derived_target(groups: Sequence[Group], metric: str = "objective") -> Target | None:
    """The tightest level that each of the methods reaches on three quarters of its seeds.

    A method sets no level if it diverges more often than that, or if a quarter of the starts meet its level.
    """
    levels = []
    for group in (group for group in groups if group.measured):
        bests = np.sort([best_badness(run, metric) for run in group.runs])
        level = float(bests[math.ceil(0.75 * len(bests)) - 1])
        if level < quantile(np.sort([start_badness(run, metric) for run in group.measured]), 0.25):
            levels.append(level)
    return Target(metric, badness(max(levels), metric), derived=True) if levels else None


def _costs(section: Section, runs: Sequence[Sequence[Run]], target: Target | None) -> Costs:
    column = cost_column(section.unit)
    # What one method spent beyond the other's whole run does not count.
    budget = min((run.curve[column][-1] for own in runs for run in own if run.status == "ok"), default=1.0)
    bounds = np.array([[cost_bounds(run, target, section.unit) for run in own] for own in runs])
    least, most = bounds[..., 0], bounds[..., 1]
    # In the budget's own unit the runs differ only by their last step, which the tables count.
    if section.unit not in section.first.conditions.get("budget", ()):
        most = np.where(most > budget, math.inf, most)
    return Costs(np.where(np.isinf(most) & np.isfinite(least), budget, least), most, float(budget))


def _winner(names: tuple[str, str], judged: Judgement) -> str | None:
    if judged.evidence.p >= LEVEL:
        return None
    return names[1] if judged.evidence.lead > 0 else names[0]


def _difference(names: tuple[str, str], runs: Sequence[Sequence[Run]], measure: str, unit: str) -> Difference:
    values = np.array([[value_of(run, measure, unit) for run in own] for own in runs])
    starts = np.array([[start_badness(run, measure) for run in own] for own in runs])
    judged = judge_values(values, starts, np.array([run.study for run in runs[0]]))
    middle, *ends = (badness(value, measure) for value in judged.estimate)
    interval = min(ends), max(ends)
    return Difference(measure, middle, interval, judged.wins, judged.losses, judged.evidence.p, _winner(names, judged))


def _tallies(flags: np.ndarray) -> tuple[Tally, Tally]:
    a, b = (Tally(int(own.sum()), share_interval(int(own.sum()), len(own))) for own in flags)
    return a, b


def compare_pair(section: Section, a: Group, b: Group) -> Comparison | None:
    """On the seeds that the two share, if any, and before the correction for other pairs."""
    by_seed = [{(run.study, run.seed): run for run in group.measured} for group in (a, b)]
    if not (shared := sorted(by_seed[0].keys() & by_seed[1].keys())):
        return None
    names, runs = (a.name, b.name), [[own[key] for key in shared] for own in by_seed]
    target = section.given_target or derived_target([a, b], section.final_metric)
    costs, studies = _costs(section, runs, target), np.array([study for study, _ in shared])
    judged = judge_costs(costs, studies)
    return Comparison(
        *names,
        seeds=len(shared),
        studies=len(np.unique(studies)),
        criterion=section.criterion,
        target=target,
        ratio=judged.estimate.median,
        interval=(judged.estimate.low, judged.estimate.high),
        wins=judged.wins,
        losses=judged.losses,
        reached=_tallies(np.isfinite(costs.most)),
        diverged=_tallies(np.isinf(costs.least)),
        p=judged.evidence.p,
        winner=_winner(names, judged),
        final=_difference(names, runs, section.final_metric, section.unit),
        area=_difference(names, runs, AREA, section.unit) if section.criterion == AREA else None,
    )


Tested = TypeVar("Tested", Comparison, Difference)


def _corrected(items: Sequence[Tested], least_p: Sequence[float], family: int) -> list[Tested]:
    """`least_p` is the p of winning on every seed. If even that would not do, the seeds are too few."""
    adjusted = holm([item.p for item in items], family)
    return [
        replace(item, p=p, winner=item.winner if p < LEVEL else None, too_few_seeds=min(p, least * family) >= LEVEL)
        for item, p, least in zip(items, adjusted, least_p, strict=True)
    ]


def corrected(comparisons: Sequence[Comparison], family: int) -> list[Comparison]:
    """Holm's correction for each question, over a `family` of pairs that includes these."""
    least = [sign_test(item.seeds, 0).p if item.studies == 1 else 0.0 for item in comparisons]
    costs = _corrected(comparisons, [2 * p for p in least], family)
    finals = _corrected([item.final for item in comparisons], least, family)
    areas = _corrected([item.area or item.final for item in comparisons], least, family)
    return [
        replace(item, final=final, area=area if item.area else None)
        for item, final, area in zip(costs, finals, areas, strict=True)
    ]

"""Compares methods seed by seed on their cost to reach a target. docs/protocol.md gives the reasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from gsbench.analysis.curves import badness, best_badness, cost_to_target, quantile
from gsbench.analysis.groups import Group, Section
from gsbench.analysis.intervals import LEVEL, holm, ratio_estimate, share_interval, sign_test, signed_rank_test
from gsbench.results.record import cost_column


@dataclass(frozen=True)
class Share:
    count: int
    interval: tuple[float, float]


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    seeds: int
    ratio: float
    """The median over seeds of a's cost over b's; NaN if the budget leaves only bounds on it."""
    interval: tuple[float, float]
    wins: int
    """Seeds on which a was cheaper; `losses` are those on which b was."""
    losses: int
    reached: tuple[Share, Share]
    diverged: tuple[Share, Share]
    p: float
    winner: str | None
    too_few_seeds: bool = False


def _shares(flags: Sequence[np.ndarray]) -> tuple[Share, Share]:
    a, b = (Share(int(flag.sum()), share_interval(int(flag.sum()), len(flag))) for flag in flags)
    return a, b


def compare_costs(names: tuple[str, str], costs: np.ndarray, diverged: np.ndarray, budget: float) -> Comparison:
    """`costs` is `[2, seeds]`, infinite for a run that never arrived."""
    a, b = costs
    arrived = np.isfinite(costs)
    ratio, low, high = ratio_estimate(np.where(arrived | diverged, costs, budget), costs)
    only_a, only_b = int((arrived[0] & ~arrived[1]).sum()), int((arrived[1] & ~arrived[0]).sum())
    arrival_p, arrival_lead = sign_test(only_a, only_b), only_a - only_b
    with np.errstate(divide="ignore"):
        speed_p, speed_lead = signed_rank_test(np.log(b[a != b]) - np.log(a[a != b]))
    interval_agrees = high < 1 if speed_lead > 0 else low > 1
    less_reliable = arrival_p < LEVEL and arrival_lead * speed_lead < 0
    if less_reliable or not interval_agrees:
        speed_p = 1.0
    # Two tests, so each is held to half the level.
    p, lead = min((arrival_p, arrival_lead), (speed_p, speed_lead), key=lambda test: test[0])
    p = min(1.0, 2 * p)
    winner = names[0 if lead > 0 else 1] if p < LEVEL else None
    counts = int((a < b).sum()), int((a > b).sum())
    return Comparison(
        *names, len(a), ratio, (low, high), *counts, _shares(list(arrived)), _shares(list(diverged)), p, winner
    )


def corrected(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Holm's correction. With too few seeds, not even a clean sweep would be significant."""
    return [
        replace(
            item,
            p=p,
            winner=item.winner if p < LEVEL else None,
            too_few_seeds=p >= LEVEL and 2 * sign_test(item.seeds, 0) * len(comparisons) >= LEVEL,
        )
        for item, p in zip(comparisons, holm([item.p for item in comparisons]), strict=True)
    ]


def _shared_budget(section: Section, groups: Sequence[Group]) -> float:
    """The cost that every finished run got to spend. What a method spent beyond it does not count."""
    column = cost_column(section.unit)
    return min((run.curve[column][-1] for g in groups for run in g.runs if run.status == "ok"), default=math.inf)


def compare_groups(section: Section, groups: Sequence[Group]) -> list[Comparison]:
    """Every pair, on the seeds that the two share."""
    assert section.target is not None
    budget = _shared_budget(section, groups)
    # In the budget's own unit the runs differ only by their last step, which the tables count.
    horizon = math.inf if section.unit in section.first.conditions.get("budget", ()) else budget
    outcomes = {
        group: {run.seed: (cost_to_target(run, section.target, section.unit), run.status) for run in group.measured}
        for group in groups
    }
    comparisons = []
    for pair in combinations(groups, 2):
        if seeds := sorted(outcomes[pair[0]].keys() & outcomes[pair[1]].keys()):
            costs = np.array([[outcomes[group][seed][0] for seed in seeds] for group in pair])
            diverged = np.array([[outcomes[group][seed][1] == "diverged" for seed in seeds] for group in pair])
            censored = np.where(costs > horizon, math.inf, costs)
            comparisons.append(compare_costs((pair[0].name, pair[1].name), censored, diverged, budget))
    return corrected(comparisons)


def derived_target(groups: Sequence[Group], metric: str = "objective") -> dict[str, Any] | None:
    """The tightest level that every method reaches on three quarters of its seeds.

    A method sets no level if it diverges more often than that, or if a quarter of the starts meet its level.
    """
    levels = []
    for group in (group for group in groups if group.measured):
        bests = np.sort([best_badness(run, metric) for run in group.runs])
        level = float(bests[math.ceil(0.75 * len(bests)) - 1])
        starts = np.sort([badness(run.curve[metric][0], metric) for run in group.measured])
        if level < quantile(starts, 0.25):
            levels.append(level)
    return {"metric": metric, "value": badness(max(levels), metric), "derived": True} if levels else None

"""Compares methods pair by pair, on their cost to a target and on their final value.

Paired values are `[2, seeds]`. Seeds of one study share its tuning's luck. So with several studies, each gives one
value to a t-test, and the interval over seeds is widened to hold the interval over studies. A pair's target, ratio and
intervals come from its own runs alone. Only Holm's correction knows of the others. See docs/protocol.md.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gsbench.results.record import Run, Target, cost_column
from gsbench.results.stats.curves import as_loss, best_as_loss, cost_bounds, median, quantile, start_as_loss, value_of
from gsbench.results.stats.groups import AREA, Group, Section
from gsbench.results.stats.intervals import (
    LEVEL,
    NO_EVIDENCE,
    Estimate,
    Evidence,
    bounded_median,
    holm,
    mean_interval,
    share_interval,
    sign_test,
    signed_rank_test,
    t_test,
)

_TINY = float(np.finfo(float).tiny)


class Costs(NamedTuple):
    """Each cost lies between `least` and `most`. A miss has an infinite `most`; a divergence has both."""

    least: np.ndarray
    most: np.ndarray
    budget: float


class Judgement(NamedTuple):
    estimate: Estimate
    evidence: Evidence
    """A positive lead means that the first method is the worse."""
    wins: int
    losses: int


def _by_study(values: np.ndarray, studies: np.ndarray, centre: Callable[[np.ndarray], Any] = np.median) -> np.ndarray:
    return np.array([centre(values[studies == study]) for study in np.unique(studies)])


def _backed(evidence: Evidence, estimate: Estimate) -> Evidence:
    """A test counts only if the interval excludes zero on the same side."""
    agrees = estimate.low > 0 if evidence.lead > 0 else estimate.high < 0
    return evidence if agrees else Evidence(max(evidence.p, LEVEL), 0.0)


def _proven_gaps(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The logarithm of the ratio nearest to 1 that each seed's bounds allow."""
    with np.errstate(all="ignore"):
        above = np.log(least[0] / most[1])
        below = np.log(least[1] / most[0])
    return np.where(above > 0, above, np.where(below > 0, -below, 0.0))


def _log_ratio(costs: Costs) -> Estimate:
    """The estimate takes each arrival as recorded; the interval allows for all that the evaluations leave open."""
    arrived = np.isfinite(costs.most)
    cut_off = ~arrived & np.isfinite(costs.least)
    pooled = 2 * cut_off.sum(axis=1).max() <= arrived.shape[1]

    def given(first: np.ndarray, second: np.ndarray) -> Estimate:
        lower = np.where(arrived, [first, second], costs.least)
        upper = np.where(arrived, [first, second], math.inf)
        with np.errstate(all="ignore"):
            ends = np.log(lower[0]) - np.log(upper[1]), np.log(upper[0]) - np.log(lower[1])
        return bounded_median(*ends, pooled)

    recorded = given(costs.most[0], costs.most[1])
    if (costs.least == costs.most)[arrived].all():
        return recorded
    return recorded.covering(given(costs.least[0], costs.most[1]).low, given(costs.most[0], costs.least[1]).high)


def judge_costs(costs: Costs, studies: np.ndarray) -> Judgement:
    """The estimate is of the first method's cost over the second's. `studies` has each seed's study."""
    estimate = _log_ratio(costs)
    gaps = _proven_gaps(costs.least, costs.most)
    missed = np.isinf(costs.most)
    arrivals = sign_test(int((missed[0] & ~missed[1]).sum()), int((missed[1] & ~missed[0]).sum()))
    several = len(np.unique(studies)) > 1
    if several:
        # A mean needs finite values, so here a run that never arrived costs the budget: the least it could.
        least, most = (np.where(missed, costs.budget, ends).clip(_TINY) for ends in (costs.least, costs.most))
        estimate = estimate.covering(*mean_interval(_by_study(np.log(most[0]) - np.log(most[1]), studies)))
        if math.isfinite(estimate.median):
            evidence = _backed(t_test(_by_study(_proven_gaps(least, most), studies)), estimate)
        else:  # Most runs of a method never arrived, and a study's median would hide the rest.
            evidence = t_test(_by_study(_proven_gaps(least, most), studies, np.mean))
    else:
        evidence = _backed(signed_rank_test(gaps), estimate)
    if arrivals.p < LEVEL and arrivals.lead * evidence.lead < 0:  # Speed does not make up for not arriving.
        evidence = NO_EVIDENCE
    if not several:  # Either of two tests can decide, so each is held to half the level.
        evidence = min(arrivals, evidence, key=lambda test: test.p)
        evidence = Evidence(min(1.0, 2 * evidence.p), evidence.lead)
    with np.errstate(over="ignore"):
        ratio = Estimate(*np.exp(estimate).tolist())
    return Judgement(ratio, evidence, int((gaps < 0).sum()), int((gaps > 0).sum()))


def _over_studies(values: np.ndarray, studies: np.ndarray) -> tuple[Evidence, tuple[float, float]]:
    """Losses can differ by orders of magnitude between studies, so positive values are compared as logarithms."""
    if not (values > 0).all():
        differences = _by_study(values[0] - values[1], studies)
        return t_test(differences), mean_interval(differences)
    ratios = _by_study(np.log(values[0]) - np.log(values[1]), studies)
    higher = max(median(values[0]), median(values[1]))
    low, high = (math.copysign(higher * math.expm1(-abs(end)), end) for end in mean_interval(ratios))
    return t_test(ratios), (low, high)


def judge_values(values: np.ndarray, starts: np.ndarray, studies: np.ndarray) -> Judgement:
    """The estimate is of the first method's value less the second's.

    Args:
        values: Lower is better, and a diverged run's is infinite.
        starts: The values before the first step.
        studies: Each seed's study.
    """
    with np.errstate(invalid="ignore"):
        differences = values[0] - values[1]
    estimate = bounded_median(differences, differences)
    if len(np.unique(studies)) > 1:
        # A mean needs finite values, so here a diverged run ends at the worst value seen, starts included.
        seen = np.concatenate([values, starts])
        worst = max(seen[np.isfinite(seen)], default=0.0)
        evidence, interval = _over_studies(np.minimum(values, worst), studies)
        estimate = estimate.covering(*interval)
    else:
        evidence = signed_rank_test(differences[~np.isnan(differences)])
    return Judgement(estimate, _backed(evidence, estimate), int((differences < 0).sum()), int((differences > 0).sum()))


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
    for group in groups:
        if group.measured:
            bests = np.sort([best_as_loss(run, metric) for run in group.runs])
            level = float(bests[math.ceil(0.75 * len(bests)) - 1])
            if level < quantile(np.sort([start_as_loss(run, metric) for run in group.measured]), 0.25):
                levels.append(level)
    return Target(metric, as_loss(max(levels), metric), derived=True) if levels else None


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
    starts = np.array([[start_as_loss(run, measure) for run in own] for own in runs])
    judged = judge_values(values, starts, np.array([run.study for run in runs[0]]))
    middle, *ends = (as_loss(value, measure) for value in judged.estimate)
    interval = min(ends), max(ends)
    return Difference(measure, middle, interval, judged.wins, judged.losses, judged.evidence.p, _winner(names, judged))


def _tallies(flags: np.ndarray) -> tuple[Tally, Tally]:
    a, b = (Tally(int(own.sum()), share_interval(int(own.sum()), len(own))) for own in flags)
    return a, b


def compare_pair(section: Section, a: Group, b: Group) -> Comparison | None:
    """On the seeds that the two share, if any, and before the correction for other pairs."""
    by_seed = [{(run.study, run.seed): run for run in group.measured} for group in (a, b)]
    shared = sorted(by_seed[0].keys() & by_seed[1].keys())
    if not shared:
        return None
    names = (a.name, b.name)
    runs = [[own[key] for key in shared] for own in by_seed]
    target = section.given_target or derived_target([a, b], section.final_metric)
    costs = _costs(section, runs, target)
    studies = np.array([study for study, _ in shared])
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

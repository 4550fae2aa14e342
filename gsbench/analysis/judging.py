"""Judges two methods on paired values, which are `[2, seeds]`. docs/protocol.md gives the reasons.

Seeds of one study share its tuning's luck. So with several studies, each gives one value to a t-test,
and the interval over seeds is widened to hold the interval over studies.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gsbench.analysis.curves import median
from gsbench.analysis.intervals import (
    LEVEL,
    NO_EVIDENCE,
    Estimate,
    Evidence,
    bounded_median,
    mean_interval,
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
        above, below = np.log(least[0] / most[1]), np.log(least[1] / most[0])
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
    estimate, gaps = _log_ratio(costs), _proven_gaps(costs.least, costs.most)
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

import math

import numpy as np
import pytest
from helpers import made_run
from scipy import stats

from benchmarks.calibration import planted, rates, self_comparisons
from gsbench.analysis.curves import band
from gsbench.analysis.groups import sections_of
from gsbench.analysis.intervals import holm, median_estimate, share_interval, sign_test, signed_rank_test
from gsbench.analysis.notes import notes_on
from gsbench.analysis.paired import compare_costs, corrected, derived_target
from gsbench.analysis.verdict import Verdict, overall_ranking, sentence


def compared(a, b):
    costs = np.array([a, b], float)
    return corrected([compare_costs(("a", "b"), costs, np.isinf(costs), math.inf)])[0]


@pytest.mark.parametrize("count", [7, 20, 300])
def test_tests_and_intervals_agree_with_scipy(count):
    values = np.random.default_rng(count).normal(0.2, 1, count)
    method = "exact" if count < 200 else "approx"
    assert signed_rank_test(values)[0] == pytest.approx(stats.wilcoxon(values, method=method).pvalue)
    heads = stats.binomtest(int((values > 0).sum()), count)
    assert sign_test(heads.k, count - heads.k) == pytest.approx(heads.pvalue)
    assert share_interval(heads.k, count) == pytest.approx(tuple(heads.proportion_ci(method="wilson")), abs=1e-6)
    assert median_estimate(values) == pytest.approx(
        (np.median(values), *stats.quantile_test(values).confidence_interval())
    )


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_a_method_is_rarely_called_different_from_itself():
    samples = self_comparisons(repeats=20, seeds=12)
    assert np.mean([sample.costs[0] != sample.costs[1] for sample in samples]) > 0.9
    assert rates(samples, 1)[0] <= 0.1


@pytest.mark.parametrize("censoring", ["none", "budget", "random"])
def test_calibration(censoring):
    rng = np.random.default_rng(1)
    assert rates([planted(rng, 20, 1, censoring) for _ in range(200)], 1)[0] <= 0.05
    for seeds in (20, 50):  # A biased estimate would show at the larger size.
        assert 0.92 <= rates([planted(rng, seeds, 1.3, censoring) for _ in range(300)], 1.3)[1] < 1


@pytest.mark.parametrize("censoring", ["none", "budget", "random"])
@pytest.mark.parametrize("ratio", [1, 1.6])
def test_swapping_inverts_the_ratio_and_nothing_else(ratio, censoring):
    costs, diverged, budget = planted(np.random.default_rng(2), 20, ratio, censoring)
    one = compare_costs(("a", "b"), costs, diverged, budget)
    other = compare_costs(("b", "a"), costs[::-1], diverged[::-1], budget)
    with np.errstate(divide="ignore"):
        inverted = 1 / np.array([one.ratio, *one.interval[::-1]])
    assert (other.ratio, *other.interval) == pytest.approx(inverted, nan_ok=True)
    assert (one.winner, one.p, one.wins, one.reached) == (other.winner, other.p, other.losses, other.reached[::-1])
    assert sentence(one, "gradients") == sentence(other, "gradients")


@pytest.mark.parametrize(("seeds", "lost"), [(20, 10), (20, 9), (200, 60)])
def test_diverging_often_does_not_beat_always_finishing(seeds, lost):
    steady = np.linspace(100, 120, seeds)
    erratic = np.where(np.arange(seeds) < lost, math.inf, steady * 0.5)
    result = compared(erratic, steady)
    assert result.winner == "b"
    assert f"a diverged on {lost} of {seeds} seeds" in sentence(result, "gradients")


def test_the_three_sentences():
    costs = np.linspace(100, 200, 20)
    assert sentence(compared(1.3 * costs, costs), "gradients").startswith("b needs 1.3× fewer gradients than a, 95%")
    assert sentence(compared(costs, costs[::-1]), "gradients").startswith("No detectable difference")
    assert sentence(compared([1, 2, 3], [10, 20, 30]), "gradients").startswith("3 seeds are too few")


@pytest.mark.parametrize("arrivals", [0, 1, 9])
def test_a_method_cut_off_on_most_seeds_gives_only_a_bound(arrivals):
    fast = np.linspace(100, 200, 20)
    slow = np.where(np.arange(20) < arrivals, 3 * fast, math.inf)
    (result,) = corrected([compare_costs(("a", "b"), np.array([slow, fast]), np.zeros((2, 20), bool), 450)])
    assert math.isnan(result.ratio) and 450 / 200 < result.interval[0] < 3 and result.interval[1] == math.inf
    assert f"so it needs at least {result.interval[0]:.1f}× fewer" in sentence(result, "gradients")


def test_an_interval_that_the_test_does_not_back_says_so():
    costs = np.linspace(100, 200, 20)
    result = compared(costs * np.where(np.arange(20) < 17, 1.1, 0.5), costs)
    assert result.interval[0] > 1 and result.winner is None and "does not confirm" in sentence(result, "gradients")


def test_the_derived_target_is_not_one_that_many_starts_meet():
    starts = [10, 20, 30, 40, 50, 60, 70, 80]
    runs = [made_run("slow", seed, [start, 0.6 * start], target=None) for seed, start in enumerate(starts)]
    runs += [made_run("fast", seed, [start, 2], target=None) for seed, start in enumerate(starts)]
    assert derived_target(sections_of(runs)[0].groups)["value"] == 2
    met = sections_of(runs, target={"metric": "objective", "value": 36})[0]
    assert any("already meets the target on 3 of the seeds" in note for note in notes_on(Verdict(met)))


def test_a_diverged_run_counts_as_the_worst_in_medians():
    runs = [
        made_run("a", 0, [9, 0.5, 0.1]),
        made_run("a", 1, [9, 5, 0.2]),
        made_run("a", 2, [9, 0.5, math.nan], "diverged"),
    ]
    (row,) = Verdict(sections_of(runs)[0]).rows
    assert (row.cost.median, row.final.median, row.reached, row.diverged) == (20, 0.2, 2, 1)
    assert band(runs, "objective", "samples").median.tolist() == [9, 0.5, 0.2]


def test_the_derived_target_is_one_that_all_working_methods_reach():
    runs = [
        made_run(label, seed, [9, end + seed], target=None)
        for label, end in (("a", 1), ("b", 3), ("stuck", 9))
        for seed in range(4)
    ]
    assert derived_target(sections_of(runs)[0].groups)["value"] == 5


def test_ranking_over_problems():
    ends = {"one": {"a": 1, "b": 2, "c": 3}, "two": {"a": 2, "b": 2, "c": 1}}
    runs = [
        made_run(label, 0, [9, end], target=None, problem={"name": name})
        for name in ends
        for label, end in ends[name].items()
    ]
    assert overall_ranking(list(map(Verdict, sections_of(runs)))) == [("a", 1.75), ("c", 2), ("b", 2.25)]

import math

import numpy as np
import pytest
from helpers import run

import gsbench
from gsbench import theory


def test_step_sizes_by_hand():
    assert theory.theorem1_rate(L0=1, L1=2, mu=0.5, rho=2, beta=1, epsilon=0.25) == pytest.approx(0.5 / 25)
    assert theory.proposition1_rate(L0=0, L1=2, G=5) == 1 / 20
    assert theory.proposition1_rate(L0=40, L1=2, G=5) == 1 / 40
    noisy = {"L0": 1, "L1": 2, "tau1": 0.5, "tau2": 2, "beta": 1}
    expected = {"lr": 1 / 192, "clip": 16, "norm_scale": 2, "delta": 4}
    assert theory.theorem2_settings(**noisy, steps=100) == pytest.approx(expected)
    assert theory.theorem2_settings(**noisy, steps=10**6)["lr"] == 1e-3
    assert theory.theorem2_settings(L0=0, L1=2, tau1=0, tau2=0, beta=1, steps=4)["lr"] == 1 / 8
    rate = 0.25 * 3 / (16 * 52.5**2)
    lemma = theory.lemma3_settings(**noisy, mu=0.5, rho=2, epsilon=0.25)
    assert (lemma["lr"], lemma["clip"]) == pytest.approx((rate, 1 / (12 * rate)))


def test_iteration_bounds_by_hand():
    shared = {"L0": 1, "L1": 2, "mu": 0.5, "epsilon": 0.01, "gap": 1}
    assert theory.theorem1_iterations(rho=1, beta=0.5, **shared) == pytest.approx(8 * 25 / (0.5 * 0.01))
    assert theory.theorem1_iterations(rho=1, beta=1, **shared) == pytest.approx(25 / (0.5 * 0.005) * math.log(100))
    assert theory.theorem1_iterations(rho=1.5, beta=1, **shared) == pytest.approx(2 * math.log(100))
    assert theory.theorem2_iterations(L0=1, L1=1, tau1=0, tau2=0, beta=1, epsilon=0.1, gap=1) == pytest.approx(1024e4)
    assert theory.theorem2_iterations(L0=1, L1=1, tau1=0, tau2=0, beta=1, epsilon=100, gap=1) == pytest.approx(2.56)


def test_constants_outside_the_hypotheses_are_refused():
    with pytest.raises(ValueError, match="tau1 must be below 1"):
        theory.noise_settings(1, 0)
    with pytest.raises(ValueError, match="epsilon"):
        theory.theorem1_rate(1, 1, mu=2, rho=1, beta=1, epsilon=0.5)


def test_a_recipe_can_ask_for_them():
    request = {"theory": "theorem2", "L0": 1, "L1": 2, "steps": 100}
    (result,) = run({"name": "ian_sgd", "lr": request, "tau1": "1/2", "tau2": 2, "beta": 1}, seeds=1)
    assert [result.optimizer[key] for key in ("lr", "clip", "norm_scale", "delta")] == pytest.approx(
        [1 / 192, 16, 2, 4]
    )


def test_theorem_1_has_three_regimes_at_their_exact_rates():
    runs = gsbench.run("paper/theorem1_regimes", overrides=["budget.steps=10000", "evaluations=10000"]).runs
    gd, slow, linear, normalized = (item.curve for item in runs)
    for curve, exponent in ((gd, -2), (slow, -4)):
        assert math.log2(curve["objective"][-1] / curve["objective"][5000]) == pytest.approx(exponent, rel=0.05)
    np.testing.assert_allclose(linear["objective"], 0.25 * (1 - 0.011) ** (4 * linear["step"]), rtol=1e-9)
    assert normalized["distance"][89] > 0.011 >= normalized["distance"][90:].max()

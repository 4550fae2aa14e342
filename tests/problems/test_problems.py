from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import DOUBLE, RULES, image_file, one_lane, rule, run, stepped, training, usable_settings, write_recipe
from scipy.optimize import minimize_scalar
from scipy.special import expit

from gsbench.core.problem import Placement
from gsbench.engine.oracle import CountingOracle
from gsbench.plugins.registry import resolve
from gsbench.problems.dro import DRO
from gsbench.problems.norm_power import NormPower
from gsbench.problems.phase_retrieval import PhaseRetrieval
from gsbench.problems.products import times_transposed
from gsbench.testing import check_problem

TABLE = {"data": "synthetic", "rows": 60, "features": 4, "validation": 0.2}
ON_LANES = [
    {"name": "phase_retrieval", "dim": 5, "measurements": 40, "l2": 0.1, "loss_scale": 3},
    {"name": "quartic_regression", **TABLE},
    {"name": "logistic_regression", **TABLE, "l2": 0.01},
    *({"name": "dro", **TABLE, "divergence": name, "penalty": 5} for name in ("chi2", "kl", "cvar")),
    *(
        {"name": "norm_power", "power": 3, "noise": noise, "tau1": 0.5}
        for noise in ("gaussian", "heavy_tailed", "bounded", "skewed")
    ),
    {"name": "matrix_quartic"},
]


def build(block):
    return resolve("problems", block["name"], Path())[1](**{key: block[key] for key in block.keys() - {"name"}})


@pytest.mark.parametrize("block", ON_LANES, ids=str)
def test_closed_forms_match_autograd_and_keep_the_contract(block):
    check_problem(build(block))
    instance = build(block).instance([0, 1], DOUBLE)
    w = instance.start()
    exact = instance.gradient(w, instance.batch(None, "")).norm()
    torch.testing.assert_close(instance.evaluate([w], ["objective", "grad_norm"])["grad_norm"], exact)


def test_networks_keep_the_contract():
    Path("text.txt").write_text("to be or not to be, " * 20)
    check_problem(build({"name": "image_classification", "network": "small_cnn", "data": image_file()}))
    check_problem(build({"name": "char_lstm", "data": "text.txt", "window": 8, "hidden": 8}))


@pytest.mark.parametrize("block", ON_LANES, ids=str)
def test_steps_and_evaluations_need_no_value_on_the_host(block):
    instance = build(block).instance([0, 1], Placement("meta"))
    state = stepped(training(instance, *(rule("ian_sgd", lr=lr, clip=1) for lr in (0.1, 0.2))), 2)
    if block.get("divergence") != "cvar":  # Its evaluation iterates until it has converged.
        assert instance.evaluate([state.point()], instance.metrics)["objective"].shape == (2, 2, 1)


@pytest.mark.cuda
@pytest.mark.parametrize("block", ON_LANES, ids=str)
def test_cuda_agrees_with_the_cpu(block):
    optimizers = [{"name": name, **usable_settings(name, lr=1e-4)} for name in RULES]
    on_cpu, on_gpu = (
        run(*optimizers, problem=block, budget={"steps": 6}, options={"device": d}) for d in ("cpu", "cuda")
    )
    for ours, theirs in zip(on_cpu, on_gpu, strict=True):
        np.testing.assert_allclose(ours.curve["objective"], theirs.curve["objective"], rtol=1e-6)


def test_phase_retrieval_reports_eq_21_and_the_distance_to_either_sign():
    problem = PhaseRetrieval()
    data, instance = problem.data_for(0), problem.instance([0], DOUBLE)
    (A, y), w = data.train, -data.truth
    values = instance.evaluate([one_lane(w)], instance.metrics)
    assert float(values["objective"]) == pytest.approx(np.mean((y - (A @ w) ** 2) ** 2) / 2)
    assert float(values["objective"]) == pytest.approx(8, rel=0.1)
    assert float(values["distance"]) == 0
    assert A.var() == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize("penalty", [0.01, 1.0])
@pytest.mark.parametrize(
    ("divergence", "conjugate"),
    [
        ("chi2", lambda t: np.maximum(t + 2, 0) ** 2 / 4 - 1),
        ("kl", lambda t: np.expm1(np.minimum(t, 600))),
        ("cvar", lambda t: np.logaddexp(np.log(0.9), np.log(0.1) + t) / 0.1),
    ],
)
def test_dro_objective_is_the_dual_at_its_best_eta(divergence, conjugate, penalty):
    problem = DRO(data="synthetic", rows=200, features=4, divergence=divergence, penalty=penalty)
    data, instance = problem.data_for(0), problem.instance([0], DOUBLE)
    (x, y), w = data.train, data.start[:-1]
    losses = (y - x @ w) ** 2 / 2 + 0.1 * np.log1p(np.abs(w)).sum()
    bounds = (losses.max() - 10 * penalty if divergence == "kl" else 0, losses.max())
    best = minimize_scalar(
        lambda eta: penalty * conjugate((losses - eta) / penalty).mean() + eta, bounds=bounds, options={"xatol": 1e-12}
    )
    assert float(instance.evaluate([instance.start()], ["objective"])["objective"]) == pytest.approx(best.fun, rel=1e-8)


def test_the_paper_matrix_has_its_check_values(real_data):
    from gsbench.problems.data.life_expectancy import paper_table

    table = paper_table(real_data("life_expectancy.csv"))
    x, y = table.features[:2313], table.targets[:2313]
    assert table.features.shape == (2413, 34)
    np.testing.assert_allclose(x[0, :4], [-1.69814703, 1.59083621, -0.68084565, -0.42373848], atol=1e-8)
    np.testing.assert_allclose(y[:3], [0.81259464, 0.56730205, -2.01941973], atol=1e-8)
    assert np.linalg.norm(x, 2) == pytest.approx(161.09335058, abs=1e-7)
    np.savez("clean.npz", X=x, y=y)
    points = [one_lane([value] * 35) for value in (0, 0.1)]
    objective = DRO(data=Path("clean.npz")).instance([0], DOUBLE).evaluate(points, ["objective"])["objective"]
    np.testing.assert_allclose(objective.flatten(), [3.71318907, 10.81792904], atol=1e-8)


def test_logistic_loss_matches_its_definition():
    problem = build({"name": "logistic_regression", **TABLE})
    data, instance = problem.data_for(0), problem.instance([0], DOUBLE)
    values = instance.evaluate([instance.start()], instance.metrics)
    for name, (x, y) in (("objective", data.train), ("validation_loss", data.validation)):
        assert float(values[name]) == pytest.approx(-np.log(expit(y * (x @ data.start))).mean())


@pytest.mark.parametrize("noise", ["bounded", "skewed"])
def test_bounded_noise_meets_eq_15_and_has_mean_zero(noise):
    instance = NormPower(init_scale=2, noise=noise, tau1=0.5, tau2=3).instance([0], DOUBLE)
    oracle, w = CountingOracle(instance), instance.start()
    exact = oracle.gradient(w, oracle.draw("full"))
    errors = [float((oracle.gradient(w, oracle.draw(1)) - exact).norm()) for _ in range(100)]
    assert max(errors) == pytest.approx(0.5 * 8 + 3)
    assert float((oracle.gradient(w, oracle.draw(40_000)) - exact).norm()) < 0.1


@pytest.mark.parametrize(("given", "refresh"), [({}, 20 * 4), ({"refresh_batch_size": "full"}, 1)])
def test_spider_pays_for_its_refresh_under_fresh_noise(given, refresh):
    entry = {"name": "spider", "lr": 0.1, "batch_size": 4} | given
    own = run(entry, problem={"name": "norm_power", "noise": "gaussian"}, budget={"steps": 20})[0]
    assert own.curve["samples"][-1] == refresh + 19 * 4


def test_a_race_against_exact_gradients_is_pointed_out(cli):
    entries = {"name": "gd", "lr": 1e-3}, {"name": "sgd", "lr": 1e-3}
    for noise in ("gaussian", "none"):
        text = cli("run", write_recipe(*entries, problem={"name": "norm_power", "noise": noise})).stdout
        assert ("gd: a full batch has no noise" in text) == (noise != "none")


@pytest.mark.parametrize("seeds", [(), (1,), (3,)])
def test_the_fast_product_is_a_float32_product_with_its_gradients(seeds, monkeypatch):
    monkeypatch.setattr("gsbench.problems.products._ONEDNN_IS_FASTER", torch.backends.mkldnn.is_available())
    rows, matrix = (torch.randn(*seeds, count, 100, requires_grad=True) for count in (300, 400))
    ours, exact = times_transposed(rows, matrix), rows.double() @ matrix.double().mT
    torch.testing.assert_close(ours, exact.float(), rtol=1e-5, atol=1e-4)
    found, expected = (torch.autograd.grad(product.square().mean(), (rows, matrix)) for product in (ours, exact))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("settings", [1, 3, 20])
@pytest.mark.parametrize("shared", [False, True])
def test_points_are_evaluated_on_their_own_seeds_data_in_blocks_of_any_size(shared, settings, monkeypatch):
    monkeypatch.setattr("gsbench.problems.instances.stacked._CPU_BLOCK", 32 * 50)
    rng = np.random.default_rng(0)
    np.savez("table.npz", X=rng.normal(size=(50, 4)), y=rng.normal(size=50))
    source = {"data": Path("table.npz")} if shared else {"data": "synthetic", "rows": 50, "features": 4}
    problem = build({"name": "quartic_regression", **source})
    instance = problem.instance(range(7), DOUBLE).only([0, 1, 3, 4, 6])
    points = [instance.start(settings).map(torch.randn_like) for _ in range(2)]
    found = instance.evaluate(points, ["objective"])["objective"]
    for place, seed in enumerate(instance.seeds):
        x, y = problem.data_for(seed).train
        for index, point in enumerate(points):
            expected = ((y - point.values[place].numpy() @ x.T) ** 4).mean(-1) / 4
            np.testing.assert_allclose(found[place, :, index], expected, rtol=1e-12)


@pytest.mark.parametrize("samples", [100, 1024, 2003])
def test_logistic_loss_keeps_its_digits_at_every_scale_of_the_margins(samples):
    rng = np.random.default_rng(samples)
    y = rng.choice([-1.0, 1.0], samples)
    # The third has products of sigmoids that are denormal, and the last is right on every sample.
    centres, spreads = np.array([[0, 3, -12.5, 0, -1e4, 14], [1, 3, 0.1, 60, 1, 1]])[..., None]
    z = torch.tensor(rng.normal(centres, spreads, (6, samples)) * y, dtype=torch.float32)
    problem, labels = build({"name": "logistic_regression", **TABLE}), torch.tensor(y, dtype=torch.float32)
    expected = np.logaddexp(0, -z.double().numpy() * y).mean(-1)
    np.testing.assert_allclose(problem.mean_loss(z[None], labels[None, None])[0], expected, rtol=2e-6)
    np.testing.assert_allclose(problem.accuracy(z, labels), (z.numpy() * y > 0).mean(-1), rtol=1e-6)

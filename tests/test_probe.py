from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CLIPPED, image_file, recipe, strict_json, write_recipe

from gsbench.analysis.fits import fit_smoothness, tail_index
from gsbench.engine.options import Options
from gsbench.engine.session import Session
from gsbench.engine.training import Training, build_rules
from gsbench.planning.plan import load_plan
from gsbench.planning.problems import build_problem
from gsbench.studies.probe import trace


def probed(cli, *arguments):
    return strict_json(cli("probe", *arguments, "--json").stdout)


def power_recipe(optimizer, steps=100, **problem):
    return write_recipe(
        optimizer, problem={"name": "norm_power", "init_scale": 5} | problem, budget={"steps": steps}, seeds=1
    )


@pytest.mark.parametrize("p", [3, 4, 6])
def test_recovers_the_exponents_of_a_norm_power(cli, p):
    found = probed(cli, power_recipe({"name": "an_gd", "lr": 0.04, "beta": 1}, power=p))
    assert found["smoothness"]["alpha"] == pytest.approx((p - 2) / (p - 1), abs=0.03)
    assert found["smoothness"]["L1"] == pytest.approx(p - 1, rel=0.1) and not found["smoothness"]["plain"]
    assert (found["pl"]["rho"], found["pl"]["mu"]) == pytest.approx((p / (p - 1), p / 2), abs=0.03)


def test_a_quadratic_is_plainly_smooth(cli):
    recipe_file = power_recipe({"name": "gd", "lr": 0.1}, power=2)
    assert "Plain L-smoothness, with L = 1," in cli("probe", recipe_file).stdout


@pytest.mark.parametrize(("tau1", "tau2"), [(0.3, 2), (1.5, 0.5)])
def test_recovers_planted_noise(cli, tau1, tau2):
    optimizer = {"name": "nsgd", "lr": 0.1, "batch_size": 1}
    noise = probed(cli, power_recipe(optimizer, 300, noise="bounded", tau1=tau1, tau2=tau2))["noise"]
    assert (noise["tau1"], noise["tau2"]) == pytest.approx((tau1, tau2), rel=0.15)
    assert noise.get("mending_batch_size") == (3 if tau1 > 1 else None)


def test_gives_no_number_when_the_gradient_barely_moves(cli):
    recipe_file = power_recipe({"name": "gd", "lr": 1e-6})
    found = probed(cli, recipe_file)
    assert found["smoothness"]["alpha"] is found["pl"]["rho"] is found["recipe"] is None
    assert "too little to fit anything" in cli("probe", recipe_file).stdout


def test_phase_retrieval(cli):
    found = probed(cli, "phase")
    assert found["smoothness"]["alpha"] == pytest.approx(2 / 3, abs=0.1)
    assert found["bias"]["normalized"] > 2 * found["bias"]["independent"]
    for label in ("clip_sgd", "ian_sgd"):
        assert np.median([run["curve"]["objective"][-1] for run in found["runs"] if run["label"] == label]) < 20
    assert "0 runs computed" in cli("run", found["recipe"]).stderr
    assert {path.stem for path in Path("results/reports").rglob("*.png")} >= {"smoothness", "pl", "noise", "bias"}


def test_the_fit_recovers_a_sum_with_both_terms():
    norms = np.geomspace(1e-2, 1e4, 80)
    fit = fit_smoothness(norms, (5 + 2 * norms**0.8) * np.random.default_rng(0).uniform(0.9, 1, 80))
    assert fit.constants == pytest.approx((5, 2, 0.8), rel=0.15) and fit.share_above <= 0.06


@pytest.mark.parametrize("scatter", [0, 1e-12, 0.3])
def test_constant_curvature_is_plain_whatever_its_scatter(scatter):
    curvatures = 7 * (1 - scatter * np.random.default_rng(0).random(60))
    fit = fit_smoothness(np.geomspace(1e-4, 5, 60), curvatures)
    assert fit.plain and fit.constants == pytest.approx((7, 0, 0), rel=0.05)


def test_the_tail_index_of_student_noise():
    assert tail_index(np.abs(np.random.default_rng(0).standard_t(1.5, (50, 400)))) == pytest.approx(1.5, rel=0.15)


@pytest.mark.parametrize("problem", ["phase_retrieval", "image_classification", "char_lstm"])
def test_probing_changes_neither_the_run_nor_its_costs(problem):
    Path("text.txt").write_text("to be or not to be, " * 20)
    blocks = {
        "image_classification": {"network": "small_cnn", "data": image_file(size=8)},
        "char_lstm": {"data": "text.txt", "window": 8, "hidden": 8},
    }
    plan, session = (
        load_plan(recipe(CLIPPED, problem={"name": problem} | blocks.get(problem, {}), budget={"steps": 4})),
        Session(Options()),
    )
    task, (setting,) = session.task(plan), plan.settings()
    measured, watched, _ = trace(task, setting, [0], 8, 3, session)
    instance = build_problem(task.problem).instance([0], watched.instance.placement)
    plain = Training.of(task, instance, build_rules([setting]), instance.start())
    with torch.no_grad():
        for _ in range(4):
            plain.step()
    torch.testing.assert_close(
        [watched.w.values, watched.instance.state_dict()], [plain.w.values, instance.state_dict()], rtol=0, atol=0
    )
    assert watched.costs() == plain.costs() and (measured["hessian"] > 0).all()

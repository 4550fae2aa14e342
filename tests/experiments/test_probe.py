from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CLIPPED, DOUBLE, image_file, recipe, strict_json, write_recipe

from gsbench.core.digest import digest
from gsbench.core.problem import Placement
from gsbench.engine.options import Options
from gsbench.engine.session import Session
from gsbench.engine.training import Training, build_rules
from gsbench.experiments.probing.geometry import Geometry, Reference
from gsbench.experiments.probing.trajectory import ProbeSetup, trace
from gsbench.recipe.plan import load_plan
from gsbench.recipe.problems import build_problem
from gsbench.results.stats.fits import fit_noise, fit_pl, fit_smoothness, tail_index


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
    assert found["smoothness"]["L1"] == pytest.approx(p - 1, rel=0.1)
    assert not found["smoothness"]["plain"]
    assert (found["pl"]["rho"], found["pl"]["mu"]) == pytest.approx((p / (p - 1), p / 2), abs=0.03)


def test_follows_as_many_trajectories_as_are_asked_for_from_a_step_of_no_length(cli):
    warming = {"name": "gd", "lr": 0.1, "schedule": {"name": "wsd", "warmup_share": 0.2}}
    points = probed(cli, power_recipe(warming, 20, power=2), "--trajectories", 5, "--points", 3)["points"]
    assert points["seed"] == np.repeat(range(5), 3).tolist()
    assert points["step"][0] == 0
    assert points["secant"] == pytest.approx([1] * 15)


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
    fit = fit_smoothness(norms, (5 + 2 * norms**0.8) * np.random.default_rng(0).uniform(0.9, 1, 80), np.zeros(80))
    assert fit.constants == pytest.approx((5, 2, 0.8), rel=0.15)
    assert fit.share_above <= 0.06


@pytest.mark.parametrize("scatter", [0, 1e-12, 0.3])
def test_constant_curvature_is_plain_whatever_its_scatter(scatter):
    curvatures = 7 * (1 - scatter * np.random.default_rng(0).random(60))
    fit = fit_smoothness(np.geomspace(1e-4, 5, 60), curvatures, np.zeros(60))
    assert fit.plain
    assert fit.constants == pytest.approx((7, 0, 0), rel=0.05)


def test_an_exponent_at_the_limit_of_the_fit_can_be_stored():
    norms = np.geomspace(1, 100, 30)
    fit = fit_smoothness(norms, norms**3, np.zeros(30))
    assert fit.intervals["alpha"][1] == 2
    assert digest(fit)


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
    setup, (setting,) = session.setup(plan), plan.settings()
    traced = trace(ProbeSetup(setup, setting, "cpu", 8, 3), [0], lambda share: None)
    measured, watched = traced.columns, traced.training
    instance = build_problem(setup.problem).instance([0], watched.instance.placement)
    plain = Training.of(setup, instance, build_rules([setting]), instance.start())
    with torch.no_grad():
        for _ in range(4):
            plain.step()
    torch.testing.assert_close(
        [watched.w.values, watched.instance.state_dict()], [plain.w.values, instance.state_dict()], rtol=0, atol=0
    )
    assert watched.costs() == plain.costs()
    assert (measured["hessian"] > 0).all()


def wandering(rng, shape, likeness):
    """Standard normal values in which each is correlated with the one before it."""
    values = rng.standard_normal(shape)
    for step in range(1, shape[1]):
        values[:, step] = likeness * values[:, step - 1] + np.sqrt(1 - likeness**2) * values[:, step]
    return values


@pytest.mark.parametrize(("seeds", "points", "likeness"), [(4, 24, 0.9), (3, 8, 0.8), (1, 12, 0.5)])
def test_intervals_cover_the_truth_although_neighbours_are_alike(seeds, points, likeness):
    """Each bound is 95% less 2.5 standard errors of the count."""
    rng, shape, trajectories = np.random.default_rng(0), (seeds, points), np.repeat(np.arange(seeds), points)
    covered = {"alpha": [], "rho": [], "tau1": []}

    def scatter():
        return np.exp(0.2 * wandering(rng, shape, likeness)).ravel()

    def count(name, fit, truth):
        low, high = fit.intervals[name]
        covered[name].append(low <= truth <= high)

    for trial in range(200):
        norms = np.exp(np.linspace(5, 0, points) + 0.3 * wandering(rng, shape, likeness)).ravel()
        count("rho", fit_pl(norms, norms**1.5 * scatter(), trajectories, ""), 1.5)
        errors = np.outer((0.5 * norms + 2) * scatter(), np.ones(10))
        count("tau1", fit_noise(norms, errors, trajectories, 1), 0.5 * np.exp(0.2 * 1.645))
        if trial < 60:
            count("alpha", fit_smoothness(norms, 2 * norms**0.7 * scatter(), trajectories), 0.7)
    shares = {name: np.mean(hits) for name, hits in covered.items()}
    assert shares["alpha"] >= 0.88, shares
    assert shares["rho"] >= 0.91, shares
    assert shares["tau1"] >= 0.91, shares


ATTENTION = """
import numpy as np, torch
from torch import nn
from gsbench import Data, NetworkProblem

class OnlyOnce(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.tanh()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, gradient):
        return gradient * (1 - ctx.saved_tensors[0].tanh() ** 2)

class Layer(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.first, self.last = kind, nn.Linear(4, 4), nn.Linear(4, 1)

    def forward(self, x):
        h = self.first(x)[:, None]
        if self.kind == "fused":
            h = nn.functional.scaled_dot_product_attention(h, h, h)
        else:
            h = (h @ h.mT / 2).softmax(-1) @ h
        return self.last((OnlyOnce.apply if self.kind == "once" else torch.tanh)(h).mean((1, 2)))

class Attention(NetworkProblem):
    kind: str

    def build(self, rng):
        return Data(train=(rng.standard_normal((16, 3, 4)), rng.standard_normal((16, 1))))

    def model(self, data):
        return Layer(self.kind)
"""


def test_fused_attention_and_layers_with_no_second_derivative_have_the_curvature_of_plain_ones():
    Path("mine.py").write_text(ATTENTION)
    found = {}
    for kind in ("plain", "fused", "once"):
        plan = load_plan(recipe(CLIPPED, problem={"name": "mine.py:Attention", "kind": kind}))
        instance = build_problem(Session(Options()).setup(plan).problem).instance([0], DOUBLE)
        w = instance.start()
        found[kind] = Geometry(instance, "full", 1).measure(w, w)["hessian"].item()
    assert found["plain"] > 0.1
    assert [found["fused"], found["once"]] == pytest.approx([found["plain"]] * 2, rel=1e-5)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(
    "sizes", [{"name": "transformer_lm", "width": 32, "heads": 2, "layers": 1}, {"name": "char_lstm"}]
)
def test_a_large_model_is_measured_alike_in_parts_and_by_differences(sizes, device):
    Path("text.txt").write_text("to be or not to be, that is the question; " * 8)
    study = recipe(CLIPPED, problem=sizes | {"data": "text.txt", "window": 16})
    instance = build_problem(Session(Options()).setup(load_plan(study)).problem).instance(
        [0], Placement(device, torch.float64)
    )
    w, whole = instance.start(), Reference(instance)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gsbench.experiments.probing.geometry._PART_ACTIVATIONS", 4 * instance.cost_model.activations)
        in_parts = Reference(instance)
    gradient = whole.loss_and_gradient(w)[1]
    vector = gradient.clone().scale_(1 / gradient.norm())
    assert instance.cost_model.large
    assert len(in_parts._parts) > 1
    for hessian in (in_parts.hessian, whole.hessian_by_differences):
        torch.testing.assert_close(hessian(w)(vector).values, whole.hessian(w)(vector).values, rtol=1e-5, atol=1e-7)

"""The contract: a run equals the loop that its author would write on the same batches, or is refused."""

import pkgutil
import random
from itertools import product

import numpy as np
import plain_cases
import pytest
import torch
from helpers import curves, run
from plain_loop import BATCH, SCHEDULES, STEPS, draws, plain_run
from torch.optim import SGD, AdamW

from gsbench.core.errors import InputError
from gsbench.engine.training import Training
from gsbench.recipe.problems import TRIAL_STEPS

pytestmark = pytest.mark.filterwarnings("ignore:Using backward", "ignore:.*lr_scheduler.step", "ignore:.*torch.jit")

MODELS = [
    "Plain",
    "Normed",
    "ChannelsLast",
    "Routed",
    "LazyOneLogit",
    "DictSamples",
    "Padded",
    "SummedLoss",
    "Regression",
]
# How its author drives each class, and its settings.
OPTIMIZERS = {
    "torch.optim.SGD": ("backward", {"momentum": 0.9, "weight_decay": 0.1}),
    "torch.optim.AdamW": ("backward", {"betas": (0.8, 0.9), "weight_decay": 0.5}),
    "torch.optim.NAdam": ("backward", {"foreach": True}),
    "torch.optim.Adafactor": ("backward", {}),
    "torch.optim.Rprop": ("backward", {}),
    "schedulefree.SGDScheduleFree": ("backward", {}),
    "schedulefree.AdamWScheduleFreeClosure": ("closure", {}),
    "TwoRates": ("backward", {"momentum": 0.5, "weight_decay": 0.1}),
    "LateNorm": ("closure", {}),
    "BySize": ("backward", {}),
    "Scripted": ("backward", {}),
    "KeepsWhatItIsGiven": ("backward", {}),
    "Extragradient": ("closure", {}),
    "SharedByTheClass": ("backward", {}),
    "Halved": ("backward", {"clip": 0.3}),
}
RATES, SEEDS = (0.02, 0.05), (3, 4)


def reference(name):
    return name if "." in name else f"{plain_cases.__file__}:{name}"


def engine(model, entry, **changes):
    entry = {"lr": list(RATES), "batch_size": BATCH} | entry
    changes = {
        "problem": reference(model),
        "budget": {"steps": STEPS},
        "seeds": list(SEEDS),
        "evaluations": 2,
    } | changes
    return run(entry, options={"jobs": 1}, **changes)


def require_same(model, entry, make, schedule=None, style="backward", before_step=None, rtol=1e-9):
    """`make(model, rate)` gives the plain loop's optimizers. Returns gsbench's runs."""
    runs = engine(model, entry | {"schedule": schedule})
    assert [own.error for own in runs] == [None] * 4
    for own in runs:
        problem, rate = getattr(plain_cases, model)(), own.optimizer["lr"]
        hook = before_step and before_step(own.seed)
        expected = plain_run(problem, own.seed, lambda net, rate=rate: make(net, rate), schedule, style, hook)
        assert own.curve["objective"][-1] == pytest.approx(expected, rel=rtol)
    return runs


def require_class_same(model, name, schedule=None, rtol=1e-9):
    style, settings = OPTIMIZERS[name]
    cls = pkgutil.resolve_name(name) if "." in name else getattr(plain_cases, name)

    def make(net, rate):
        return [cls([p for p in net.parameters() if p.requires_grad], lr=rate, **settings)]

    return require_same(model, {"name": reference(name), **settings}, make, schedule, style, rtol=rtol)


def combinations():
    """Every model and every optimizer at least once, and then seeded random triples."""
    rng = random.Random(0)
    covering = [*product(MODELS, ["torch.optim.AdamW"], [None]), *product(["Plain"], OPTIMIZERS, ["cosine"])]
    return covering + rng.sample([case for case in product(MODELS, OPTIMIZERS, SCHEDULES) if case not in covering], 40)


@pytest.mark.parametrize(("model", "name", "schedule"), combinations())
def test_a_class_on_a_model_equals_its_plain_loop(model, name, schedule):
    require_class_same(model, name, schedule)


def test_a_model_that_is_loaded_once_starts_every_run_anew():
    require_class_same("LoadedOnce", "torch.optim.SGD")


def test_a_loss_that_vmap_cannot_take_gives_the_same_numbers():
    problems = ({"name": reference("Peeking"), "peeks": peeks} for peeks in (True, False))
    for ours, mapped in zip(*(run(problem=problem) for problem in problems), strict=True):
        np.testing.assert_allclose(ours.curve["objective"], mapped.curve["objective"], rtol=1e-12)


def test_a_class_may_call_backward_itself():
    runs = require_same("Plain", {"name": reference("CallsBackward")}, lambda net, rate: [SGD(net.parameters(), rate)])
    assert {own.curve["gradients"][-1] for own in runs} == {STEPS * BATCH}


def test_an_argument_that_a_setting_of_gsbench_hides_can_be_reached():
    entry = {"name": reference("OwnClip"), "own_grad_clip": 3}
    require_same("Plain", entry, lambda net, rate: [SGD(net.parameters(), 3 * rate)])


def test_a_hugging_face_model_brings_its_own_loss():
    require_class_same("HuggingFace", "torch.optim.SGD", rtol=1e-6)  # Its loss is computed in float32.


@pytest.mark.parametrize("name", ["SparseAdam", "Adagrad", "SGD"])
def test_sparse_gradients_stay_sparse(name):
    cls = getattr(torch.optim, name)
    require_same("Sparse", {"name": f"torch.optim.{name}"}, lambda net, rate: [cls(net.parameters(), rate)])


def test_parameters_have_their_names():
    require_same(
        "Plain", {"name": reference("ByName")}, lambda net, rate: [plain_cases.ByName(net.named_parameters(), rate)]
    )


@pytest.mark.parametrize("model", ["Plain", "Normed"])
def test_lbfgs_calls_its_closure_as_it_likes(model):
    def make(net, rate):
        return [torch.optim.LBFGS([p for p in net.parameters() if p.requires_grad], rate, max_iter=3)]

    require_same(model, {"name": "torch.optim.LBFGS", "max_iter": 3}, make, style="closure", rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "gradients"), [("LateNorm", 1), ("schedulefree.AdamWScheduleFreeClosure", 1), ("Extragradient", 2)]
)
def test_only_the_evaluations_that_a_class_uses_are_charged(name, gradients):
    assert {own.curve["gradients"][-1] for own in engine("Plain", {"name": reference(name)})} == {
        gradients * STEPS * BATCH
    }


@pytest.mark.parametrize("model", ["Plain", "Normed", "ChannelsLast"])
def test_a_second_order_class_gets_a_graph_and_pays_for_its_backward_passes(model):
    def make(net, rate):
        return [plain_cases.Curvature([p for p in net.parameters() if p.requires_grad], rate)]

    runs = require_same(model, {"name": reference("Curvature")}, make, style="graph")
    assert {own.curve["gradients"][-1] for own in runs} == {2 * STEPS * BATCH}


def test_a_wrapper_takes_its_base_class():
    from pytorch_optimizer import SAM

    entry = {"name": "pytorch_optimizer.SAM", "base_optimizer": "torch.optim.SGD", "momentum": 0.9}
    runs = require_same(
        "Plain", entry, lambda net, rate: [SAM(net.parameters(), SGD, lr=rate, momentum=0.9)], style="both"
    )
    assert {own.curve["gradients"][-1] for own in runs} == {2 * STEPS * BATCH}


def split(net, wanted):
    named = list(net.named_parameters())
    return [p for name, p in named if wanted(name, p)], [p for name, p in named if not wanted(name, p)]


def test_torch_muon_leaves_biases_to_adamw():
    def make(net, rate):
        matrices, rest = split(net, lambda _, p: p.ndim == 2)
        return [torch.optim.Muon(matrices, rate), AdamW(rest, rate, weight_decay=0.1)]

    require_same("Plain", {"name": "torch.optim.Muon"}, make, "cosine")


def test_native_muon_is_torch_muon_with_adamw():
    def make(net, rate):
        matrices, rest = split(net, lambda _, p: p.ndim == 2)
        return [torch.optim.Muon(matrices, rate, 0.1), AdamW(rest, 0.15 * rate, (0.9, 0.95), weight_decay=0)]

    # torch orthogonalizes in bfloat16.
    require_same("Plain", {"name": "muon", "weight_decay": 0.1}, make, rtol=1e-2)


@pytest.mark.parametrize("name", ["adamw", "lion"])
def test_native_adamw_and_lion_leave_biases_undecayed(name):
    from pytorch_optimizer import Lion

    def make(net, rate):
        matrices, rest = split(net, lambda _, p: p.ndim >= 2)
        groups = [{"params": matrices}, {"params": rest, "weight_decay": 0}]
        return [(AdamW if name == "adamw" else Lion)(groups, lr=rate, weight_decay=0.5)]

    require_same("ChannelsLast", {"name": name, "weight_decay": 0.5}, make, "cosine")


def test_a_native_rule_leaves_a_parameter_without_a_gradient_alone():
    require_same(
        "Routed",
        {"name": "sgd", "weight_decay": 0.5},
        lambda net, rate: [SGD(net.parameters(), rate, weight_decay=0.5)],
    )


@pytest.mark.parametrize("name", ["adam", "torch.optim.AdamW"])
def test_groups_set_rates_decays_and_optimizers(name):
    groups = [
        {"match": "2.bias", "optimizer": {"name": "torch.optim.SGD", "momentum": 0.5}},
        {"match": ["*.bias"], "weight_decay": 0},
        {"match": "0.*", "lr_scale": 0.1},
    ]

    def make(net, rate):
        own = [
            {"params": [net[0].weight], "lr": rate / 10},
            {"params": [net[0].bias], "lr": rate / 10, "weight_decay": 0},
            {"params": [net[2].weight]},
        ]
        return [AdamW(own, rate, weight_decay=0.5), SGD([net[2].bias], rate, 0.5)]

    runs = require_same("Plain", {"name": name, "weight_decay": 0.5, "groups": groups}, make, "cosine")
    assert {own.curve["gradients"][-1] for own in runs} == {STEPS * BATCH}


@pytest.mark.parametrize("name", ["adamw", "torch.optim.AdamW"])
@pytest.mark.parametrize("norm", [None, "same", "independent", "previous"])
def test_grad_clip_equals_clipping_in_a_plain_loop(name, norm):
    size = {"independent": 2, "previous": BATCH}.get(norm)

    def clipping(seed):
        rows, norms = draws(seed, "independent", plain_cases.ROWS), []

        def clip(net, loss_on, step):
            if norm is None:
                return torch.nn.utils.clip_grad_norm_(net.parameters(), 0.2)
            if norm == "independent" or (norm == "previous" and not step):
                other = torch.autograd.grad(loss_on(rows[step * size : (step + 1) * size]), net.parameters())
                norms.append(torch.nn.utils.get_total_norm(other))
            norms.append(torch.nn.utils.get_total_norm([p.grad for p in net.parameters()]))
            for p in net.parameters():
                p.grad /= max(1, (norms[-1 if norm == "same" else -2] + 1e-6) / 0.2) ** (2 / 3)
            return None

        return clip

    entry = {"name": name, "weight_decay": 0, "grad_clip": {"clip": 0.2, "beta": "2/3", "norm": norm} if norm else 0.2}
    runs = require_same(
        "Plain", entry, lambda net, rate: [AdamW(net.parameters(), rate, weight_decay=0)], before_step=clipping
    )
    extra = {"independent": STEPS * 2, "previous": BATCH}.get(norm, 0)
    assert all(own.curve["gradients"][-1] == STEPS * BATCH + extra and own.clipped_share > 0 for own in runs)


def test_settings_inside_settings_form_grids_that_equal_their_single_runs():
    entry = {"name": "adam", "lr": 0.01, "grad_clip": {"clip": [0.1, 5]}, "betas.1": [0.5, 0.9]}
    together = run(entry)
    assert len({(own.optimizer["grad_clip"]["clip"], *own.optimizer["betas"]) for own in together}) == 4
    for own in together[::3]:
        settings = {key: own.optimizer[key] for key in ("name", "lr", "grad_clip", "betas")}
        np.testing.assert_allclose(
            run(settings, out="alone")[own.seed].curve["objective"], own.curve["objective"], 1e-10
        )


@pytest.mark.parametrize("source", ["torch", "numpy", "python"])
def test_an_optimizers_noise_follows_the_seed_whatever_its_company(source):
    entry = {"name": reference("Noisy"), "source": source, "lr": 1e-4}
    together, alone = run(entry, seeds=[0, 1]), run(entry, seeds=[1], out="alone")
    assert curves(together[1:]) == curves(alone)


@pytest.mark.parametrize(
    ("model", "entry", "words"),
    [
        ("Broadcasting", {}, "pairs every output with every target"),
        ("BroadcastingTensor", {}, "pairs every output with every target"),
        ("Complex", {}, "`weight` is complex"),
        ("OneLogitManyClasses", {}, "labels run from 0 to 2"),
        ("Plain", {"groups": [{"match": "head*", "lr_scale": 2}]}, r"'head\*' matches no parameter.*0.weight, 0.bias"),
        ("Plain", {"groups": [{"match": "0.*", "optimizer": {"name": "adam", "beats": 1}}]}, "beats"),
        ("Plain", {"groups": [{"match": "0.*"}]}, "needs `lr_scale`"),
        ("Plain", {"grad_clip": {"clip": 1, "norm": "other"}}, "grad_clip.*independent"),
        ("Plain", {"grad_clip": -1}, "grad_clip.*greater than 0"),
        ("Plain", {"name": "pytorch_optimizer.SAM"}, "needs its `base_optimizer`"),
    ],
)
def test_what_cannot_be_right_is_refused_before_any_work(monkeypatch, model, entry, words):
    monkeypatch.setattr(Training, "step", None)
    with pytest.raises(InputError, match=words):
        engine(model, {"name": "sgd"} | entry)


@pytest.fixture
def steps_taken(monkeypatch):
    step, taken = Training.step, []
    monkeypatch.setattr(Training, "step", lambda training: taken.append(1) or step(training))
    return taken


@pytest.mark.parametrize("name", ["torch.optim.AdamW", "schedulefree.SGDScheduleFree", "InheritedSigns", "Signs"])
def test_an_elementwise_class_holds_its_seeds_in_one_object(steps_taken, name):
    run({"name": reference(name), "lr": 1e-4, "schedule": "cosine"}, options={"jobs": 1})
    assert len(steps_taken) == (30 if name.startswith("torch.") else TRIAL_STEPS + 30)


def test_a_late_error_in_every_run_costs_three_runs(steps_taken):
    runs = run({"name": reference("FailsLate"), "lr": [0.1, 0.2, 0.3, 0.4]}, seeds=8, options={"jobs": 1})
    assert len(runs) == 32
    assert all("too late" in own.error for own in runs)
    assert len(steps_taken) == 4 * TRIAL_STEPS + 3 * 26


def test_a_late_error_in_a_class_stops_only_its_own_runs(steps_taken):
    runs = run({"name": reference("Fragile"), "lr": [0.001, 0.01]}, options={"jobs": 1})
    assert [own.status for own in runs] == ["ok"] * 3 + ["failed"] * 3
    assert "too fast" in runs[-1].error
    assert len(steps_taken) == 2 * TRIAL_STEPS + 1 + 30
    for ours, alone in zip(runs, run({"name": reference("Fragile"), "lr": 0.001}, out="alone"), strict=False):
        np.testing.assert_allclose(ours.curve["objective"], alone.curve["objective"], rtol=1e-10)

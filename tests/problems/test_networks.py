from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from helpers import DOUBLE, RULES, curves, image_file, rule, run, stepped, training, usable_settings
from torch import nn
from torch.testing import assert_close

from gsbench import Data, NetworkProblem
from gsbench.engine.oracle import CountingOracle
from gsbench.problems.image_classification import ImageClassification
from gsbench.problems.small_maps import trim_convolutions
from gsbench.testing import check_problem


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """gsbench's ResNet-18, and the gradients that torchvision's own gives on the same batches."""
    problem = ImageClassification(data=image_file(tmp_path_factory.mktemp("data") / "images.npz", train=10))
    instance = problem.instance([0], DOUBLE)
    model, oracle = torchvision.models.resnet18(num_classes=10).double(), CountingOracle(instance, prefix="0")
    model.load_state_dict(instance.module(0).state_dict())

    def plain(size, stream):
        drawn = oracle.draw(size, stream).content.samples
        images, labels = drawn[0] if drawn else instance.splits[0]["train"].arrays
        loss = nn.functional.cross_entropy(model((images.permute(0, 3, 1, 2).double() / 255 - 0.5) / 0.5), labels)
        return loss.item(), torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])

    return instance, plain(4, "main"), plain(4, "independent")[1], plain("full", "main")[1]


def first_step(name, loss, g, other, full):
    """Each rule's first step at lr 0.01 and clip 0.5, written out."""
    lr, length = 0.01, g.norm()
    steps = {
        "sgd adgd": lambda: g,
        "gd": lambda: full,
        "nsgd nsgdm agnostic_nsgdm": lambda: g / length,
        "an_sgd": lambda: g / length ** (2 / 3),
        "an_gd": lambda: full / full.norm() ** (2 / 3),
        "spider": lambda: full / full.norm(),
        "clip_sgd momentum_clip mixed_clip": lambda: g * min(1, 0.5 / length),
        "clip_gd": lambda: full * min(1, 0.5 / full.norm()),
        "ian_sgd ian_momentum ian_storm lagged_sgd": lambda: g / max(1, (other.norm() + 1e-3) / 0.5) ** (2 / 3),
        "storm": lambda: g / (0.1 + length**2) ** (1 / 3),
        "adam adamw": lambda: g / (g.abs() + 1e-8),
        "lion": lambda: g.sign(),
        "adagrad": lambda: g / (g.abs() + 1e-10),
        "rmsprop": lambda: g / (0.1 * g.abs() + 1e-8),
        "generalized_signsgd": lambda: 0.1 * g / (0.001**0.5 * 0.1 * g.abs() + 1e-8),
        "l0l1_gd": lambda: g / (1 + length),
        "polyak": lambda: loss / length**2 * g,
    }
    return lr * next(step() for names, step in steps.items() if name in names.split())


@pytest.mark.parametrize("name", [name for name in RULES if name != "muon"])
def test_a_resnet18_step_matches_plain_pytorch(resnet, name):
    instance, (loss, gradient), other, full = resnet
    sizes = {} if name in ("gd", "an_gd", "clip_gd") else {"batch_size": 4}
    sizes |= {"independent_batch_size": 4} if name.startswith("ian") else {}
    state = training(instance, rule(name, **usable_settings(name, weight_decay=0, **sizes)))
    taken = torch.cat([part.flatten() for part in (state.point() - stepped(state, 1).w).shaped()])
    expected = first_step(name, loss, gradient, other, full)
    assert (taken - expected).norm() < 1e-6 * expected.norm()


@pytest.mark.parametrize(("size", "kernel", "stride"), list(product([1, 2, 3, 4], [1, 3, 7], [1, 2])))
def test_skipping_taps_is_exact(size, kernel, stride):
    plain = nn.Conv2d(3, 4, kernel, stride, kernel // 2).double()
    trimmed = trim_convolutions(nn.Conv2d(3, 4, kernel, stride, kernel // 2).double())
    trimmed.load_state_dict(plain.state_dict())
    x = torch.randn(2, 3, size, max(1, size - 1), dtype=torch.float64, requires_grad=True)
    found, expected = (
        [layer(x), *torch.autograd.grad(layer(x).square().sum(), [x, layer.weight])] for layer in (trimmed, plain)
    )
    assert_close(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", ["ian_sgd", "spider", "storm", "torch.optim.AdamW"])
def test_batch_norm_advances_once_a_step_on_the_main_batch(name):
    problem = ImageClassification(network="small_cnn", data=image_file())
    more = {"refresh_batch_size": 8} if name == "spider" else {}
    ours, plain = (problem.instance([0], DOUBLE) for _ in range(2))
    state = stepped(training(ours, rule(name, **usable_settings(name, batch_size=8, **more))), 1)
    stepped(training(plain, rule("sgd", lr=0.01, batch_size=8)), 1)
    assert_close(ours.state_dict(), plain.state_dict())
    ours.evaluate([stepped(state, 2).point()], ours.metrics)
    assert ours.state_dict()[0]["1"]["num_batches_tracked"] == 3


def small_cnn(**changes):
    problem = {"name": "image_classification", "network": "small_cnn", "data": image_file(), "validation": 0.25}
    return {"problem": problem, "seeds": 1, "budget": {"steps": 6}} | changes


def test_evaluating_more_often_changes_no_number():
    optimizer = {"name": "ian_sgd", "lr": 0.1, "clip": 1, "batch_size": 4}
    (often,), (seldom,) = (run(optimizer, **small_cnn(evaluations=count)) for count in (6, 1))
    assert often.optimizer["independent_batch_size"] == 2
    for name in ("objective", "grad_norm", "validation_loss", "validation_accuracy", "test_loss", "test_accuracy"):
        assert often.curve[name][-1] == seldom.curve[name][-1]


def test_bfloat16_stays_near_float32():
    (low,), (full,) = (run(**small_cnn(dtype="float32", precision=precision)) for precision in ("bfloat16", "full"))
    assert curves([low]) != curves([full])
    np.testing.assert_allclose(low.curve["objective"], full.curve["objective"], rtol=0.05)


@pytest.mark.cuda
@pytest.mark.parametrize("problem", ["small_cnn", "resnet18", "char_lstm"])
def test_cuda_agrees_with_the_cpu(problem):
    Path("text.txt").write_text("to be or not to be, " * 50)
    block = {"name": "image_classification", "network": problem, "data": image_file()}
    block = {"name": problem, "data": "text.txt", "window": 8} if problem == "char_lstm" else block
    optimizers = [{"name": name, **usable_settings(name, lr=1e-5)} for name in RULES]
    changes = {"problem": block, "seeds": 1, "budget": {"steps": 2}}
    on_cpu, on_gpu = (run(*optimizers, **changes, options={"device": device}) for device in ("cpu", "cuda"))
    for ours, theirs in zip(on_cpu, on_gpu, strict=True):
        np.testing.assert_allclose(ours.curve["objective"], theirs.curve["objective"], rtol=1e-5)


class Tiny(NetworkProblem):
    dropout: float = 0.0

    def build(self, rng):
        x = torch.tensor(rng.standard_normal((30, 3)))
        return Data(torch.utils.data.TensorDataset(x, (x.sum(1) > 0).long()), test=(x[:5], (x[:5, 0] > 0).long()))

    def model(self, data):
        return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Dropout(self.dropout), nn.Linear(8, 2))


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_a_small_module_is_mapped_unless_it_is_random(dropout):
    check_problem(Tiny(dropout=dropout))
    instance = Tiny(dropout=dropout).instance([0], DOUBLE)
    assert instance.keeps_state == bool(dropout)
    assert "test_accuracy" in instance.metrics


def test_the_mapped_module_and_the_real_ones_agree(monkeypatch):
    mapped = Tiny().instance([2, 3], DOUBLE)
    monkeypatch.setattr("gsbench.problems.instances.small_networks._MOST_PARAMETERS", 0)
    real = Tiny().instance([2, 3], DOUBLE)
    rules = [rule("nsgdm", lr=lr) for lr in (0.1, 0.2)]
    values = [i.evaluate([stepped(training(i, *rules), 5).point()], i.metrics) for i in (mapped, real)]
    assert real.keeps_state
    assert not mapped.keeps_state
    assert_close(*values)

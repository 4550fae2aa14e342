import copy
import io
import subprocess
import sys
from collections import OrderedDict

import pytest
import torch
from helpers import DOUBLE, stepped, training
from torch import nn
from torch.testing import assert_close

from gsbench import Data, NetworkProblem, optim
from gsbench.engine.oracle import CountingOracle
from gsbench.problems.regression import QuarticRegression

CLASSES = [cls for cls in vars(optim).values() if isinstance(cls, type) and hasattr(cls, "rule")]


class UserLoop:
    """Trains the engine's problem on the engine's batches, with the weights split over two groups."""

    def __init__(self, cls, instance):
        self.parts = [part.clone().requires_grad_() for part in instance.start().parts[0][0, 0].split(2)]
        self.settings = {"lr": 0.01, "weight_decay": 0.1} | ({"clip": 0.5} if "clip" in cls.rule.model_fields else {})
        self.optimizer = cls([{"params": [part]} for part in self.parts], **self.settings)
        self.batches = CountingOracle(instance, prefix="0")

    def backward(self, size=8, stream="main"):
        x, y = (array[0] for array in self.batches.draw(size, stream).content)
        loss = ((x @ torch.cat(self.parts) - y) ** 4 / 4).mean()
        loss.backward()
        return loss

    def step(self):
        self.optimizer.zero_grad()
        if isinstance(self.optimizer, optim.IndependentOptimizer):
            with self.optimizer.independent_batch():
                self.backward(8 if isinstance(self.optimizer, optim.LaggedSGD) else 2, "independent")
        self.optimizer.step(self.backward)
        return torch.cat(self.parts).detach()


@pytest.mark.parametrize("cls", CLASSES)
def test_follows_the_engine_through_a_state_dict_round_trip(cls):
    instance = QuarticRegression(data="synthetic", rows=50, features=4).instance([0], DOUBLE)
    loop = UserLoop(cls, instance)
    engine = training(instance, cls.rule(batch_size=8, **loop.settings))
    for step in range(10):
        assert_close(loop.step(), stepped(engine, 1).w.parts[0][0, 0], rtol=1e-10, atol=1e-12)
        if step == 4:
            file = io.BytesIO()
            torch.save(loop.optimizer.state_dict(), file)
            loop.optimizer = cls([{"params": [part]} for part in loop.parts], **loop.settings | {"lr": 5.0})
            loop.optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))


class Words(NetworkProblem):
    def build(self, rng):
        return Data(train=(rng.integers(5, size=20), rng.integers(3, size=20)))

    def model(self, data):
        layers = {
            "embedding": nn.Embedding(5, 4),
            "hidden": nn.Linear(4, 6),
            "bend": nn.Tanh(),
            "head": nn.Linear(6, 3),
        }
        return nn.Sequential(OrderedDict(layers))


@pytest.mark.parametrize("cls", [optim.AdamW, optim.Lion, optim.Muon])
def test_treats_a_networks_matrices_and_vectors_as_the_engine_does(cls):
    problem, settings = Words(), {"lr": 0.01, "weight_decay": 0.5}
    engine = training(problem.instance([0], DOUBLE), cls.rule(batch_size="full", **settings))
    model, (x, y) = problem.model(None).double(), map(torch.tensor, problem.data_for(0).train)
    nn.utils.vector_to_parameters(engine.w.parts[0][0, 0].clone(), model.parameters())
    optimizer = cls(model.named_parameters(), **settings)
    for _ in range(5):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    assert_close(nn.utils.parameters_to_vector(model.parameters()), stepped(engine, 5).w.parts[0][0, 0])


def parameter(*gradient):
    w = torch.zeros(len(gradient), requires_grad=True)
    w.grad = torch.tensor(gradient)
    return w


def test_groups_share_a_norm_and_keep_their_rates_under_a_scheduler():
    a, b, unused = parameter(3.0), parameter(4.0), torch.ones(1, requires_grad=True)
    optimizer = optim.NormalizedSGD([{"params": [a, unused]}, {"params": [b], "lr": 10}], lr=1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    for _ in range(2):
        optimizer.step()
        scheduler.step()
    assert (a.item(), b.item(), unused.item()) == pytest.approx((-0.6 * 1.5, -8 * 1.5, 1))
    assert copy.deepcopy(optimizer).step() is None


def test_forgetting_the_independent_batch_is_an_error_every_step():
    w = parameter(1.0)
    optimizer = optim.IANSGD([w], normalized_lr=1, clip=1, beta=1, delta=0)
    with pytest.raises(RuntimeError, match="independent_batch"):
        optimizer.step()
    with pytest.raises(RuntimeError, match="backward"), optimizer.independent_batch():
        pass
    with optimizer.independent_batch():
        (4 * w).sum().backward()
    optimizer.step()
    with pytest.raises(RuntimeError, match="independent_batch"):
        optimizer.step()
    assert w.item() == -0.25


def test_the_independent_batch_can_leave_batch_norm_alone():
    model = torch.nn.BatchNorm1d(2)
    with optim.IANSGD(model.parameters(), lr=1, clip=1).independent_batch(model):
        model(torch.randn(4, 2) + 5).sum().backward()
    assert model.running_mean.tolist() == [0, 0]
    assert model.weight.grad is None


@pytest.mark.parametrize(
    ("params", "settings", "message"),
    [
        ([], {"lr": 1, "clip": 1}, "empty"),
        ([parameter(1.0)], {"lr": 1, "clip": 0}, "clip"),
        ([parameter(1.0)], {"lr": 1, "normalized_lr": 1, "clip": 1}, "not both"),
        ([{"params": [parameter(1.0)]}, {"params": [parameter(1.0)], "clip": 2}], {"lr": 1, "clip": 1}, "share"),
    ],
)
def test_refuses_bad_arguments(params, settings, message):
    with pytest.raises(ValueError, match=message):
        optim.IANSGD(params, **settings)


def test_importing_loads_no_plotting_or_command_line():
    code = (
        "import sys, gsbench.optim; print(*sorted({'click', 'matplotlib', 'plotly', 'gsbench.cli'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

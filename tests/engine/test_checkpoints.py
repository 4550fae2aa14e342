"""A run that is interrupted gives the curve of one that is not, wherever its state lies."""

import io
import os
import pickle
from pathlib import Path

import pytest
import torch
from helpers import curves, run

from gsbench.engine.checkpoint import load_state
from gsbench.engine.training import Training

ADAGRAD = """
import collections, functools, types, numpy as np, torch
KEPT = {{}}
kept = functools.cache(lambda shape: torch.zeros(shape, dtype=torch.float64))

class Box:
    pass

class Mine(torch.optim.Optimizer):
    def __init__(self, params, lr=0.03):
        super().__init__(params, dict(lr=lr))
        (self.p,) = (p,) = self.param_groups[0]["params"]
        zeros = torch.zeros_like(p)
        {}

    @torch.no_grad()
    def step(self):
        {} += self.p.grad**2
        self.p -= 0.03 * self.p.grad / (torch.as_tensor({}).sqrt() + 1e-8)
"""
# How the sums are made, written and read, and whether a checkpoint can hold them.
HOLDERS = {
    "list": ("self.sums = [zeros]", "self.sums[0]", "self.sums[0]", True),
    "dict by parameter": ("self.sums = {p: zeros}", "self.sums[self.p]", "self.sums[self.p]", True),
    "deque": ("self.sums = collections.deque([zeros], 3)", "self.sums[0]", "self.sums[0]", True),
    "on the parameter": ("p.sums = zeros", "self.p.sums", "self.p.sums", True),
    "own class": ("self.box = Box(); self.box.sums = zeros", "self.box.sums", "self.box.sums", True),
    "two views": ("self.state[p]['s'] = zeros; self.view = zeros[:]", "self.view", "self.state[self.p]['s']", True),
    "beside a lambda": ("self.sums = zeros; self.defaults['f'] = lambda t: t", "self.sums", "self.sums", False),
    "in a closure": ("self.get = lambda: zeros", "self.get()[:]", "self.get()", False),
    "shared with NumPy": ("self.sums = zeros; self.array = zeros.numpy()", "self.sums", "self.array", False),
    "by id": ("self.sums = {id(p): zeros}", "self.sums[id(self.p)]", "self.sums[id(self.p)]", False),
    "cached": ("kept(p.shape)", "kept(self.p.shape)[:]", "kept(self.p.shape)", False),
    "global": ("KEPT['sums'] = zeros", "KEPT['sums']", "KEPT['sums']", False),
}
OTHERS = """
import numpy as np, torch, gsbench

class Private(gsbench.Rule):
    _seen: list = []

    def step(self, w, state, oracle):
        self._seen.append(oracle.gradient(w, oracle.draw(self.batch_size)).clone())
        state["count"] = state.get("count", np.zeros(1)) + 1
        return gsbench.Move(self._seen[len(self._seen) // 2], float(1 / state["count"][0]))

class Counter:
    calls = 0

class Fading(torch.nn.Linear):
    def forward(self, x):
        if self.training and isinstance(self.history, list):
            self.history.append(1.0)
        elif self.training:
            self.history.calls += 1
        return super().forward(x) / (1 + (len(self.history) if isinstance(self.history, list) else self.history.calls))

class Net(gsbench.NetworkProblem):
    in_a_list: bool

    def build(self, rng):
        return gsbench.Data(train=(rng.standard_normal((16, 3)), rng.standard_normal((16, 1))))

    def model(self, data):
        layer = Fading(3, 1)
        layer.history = [] if self.in_a_list else Counter()
        return layer
"""


def steps_after_an_interruption(monkeypatch, optimizer, **changes):
    """The first step, from 4 on, of the command that resumes. Its curves must be the undisturbed ones."""
    changes = {"budget": {"steps": 12}, "options": {"checkpoint_every": 0, "jobs": 1}} | changes
    expected, step, taken = run(optimizer, out="undisturbed", **changes), Training.step, []

    def counted(training):
        if training.oracle.steps == 8 and not taken:
            taken.append("interrupted")
            raise KeyboardInterrupt
        if taken and training.oracle.steps >= 4:  # The first steps of a plug-in are also taken as a check.
            taken.append(training.oracle.steps)
        step(training)

    monkeypatch.setattr(Training, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        run(optimizer, **changes)
    assert {result.status for result in expected} == {"ok"}
    assert curves(run(optimizer, **changes)) == curves(expected)
    return taken[1]


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("holder", HOLDERS)
def test_state_of_a_torch_class(monkeypatch, holder, seeds):
    *parts, is_saved = HOLDERS[holder]
    Path("mine.py").write_text(ADAGRAD.format(*parts))
    first_step = steps_after_an_interruption(monkeypatch, {"name": "./mine.py:Mine"}, seeds=seeds)
    assert (first_step == 8) == is_saved


def test_state_in_a_rules_attribute(monkeypatch):
    Path("mine.py").write_text(OTHERS)
    assert steps_after_an_interruption(monkeypatch, {"name": "./mine.py:Private", "lr": 1e-4}) == 8


@pytest.mark.parametrize("in_a_list", [True, False])
def test_state_of_a_layer(monkeypatch, in_a_list):
    Path("mine.py").write_text(OTHERS)
    problem = {"name": "./mine.py:Net", "in_a_list": in_a_list}
    first_step = steps_after_an_interruption(monkeypatch, {"name": "sgd", "lr": 0.1}, problem=problem, seeds=1)
    assert (first_step == 8) == in_a_list


def test_a_checkpoint_cannot_call_a_function():
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("made",)

    content = io.BytesIO()
    torch.save({"pickled": pickle.dumps(Maker()), "tensors": {}}, content)
    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        load_state(io.BytesIO(content.getvalue()), "cpu", ["mine"])
    assert not Path("made").exists()

"""What the steps between two evaluations leave behind, and what a step costs."""

from pathlib import Path

import numpy as np
import plain_cases
import pytest
import torch
from helpers import run, write_recipe
from plain_loop import BATCH, STEPS, plain_run

from gsbench.engine.trace import Trace

PLANTED = '''
import torch

import gsbench


class OneBadRow(gsbench.NetworkProblem):
    """The evaluation skips the row that is far off."""

    evaluated_samples: int = 10

    def build(self, rng):
        x = rng.standard_normal((200, 2))
        y = rng.standard_normal((200, 1))
        y[1] = 100
        return gsbench.Data(train=(x, y))

    def model(self, data):
        return torch.nn.Linear(2, 1)


class Logging(torch.optim.SGD):
    def step(self):
        gsbench.log("rate", self.param_groups[0]["lr"])
        gsbench.log("first", self.param_groups[0]["params"][0].grad[0])
        super().step()


class Clashing(torch.optim.SGD):
    def step(self):
        gsbench.log("objective", 1)
'''


@pytest.mark.parametrize("model", ["Plain", "Normed"])
@pytest.mark.parametrize("name", ["sgd", "torch.optim.SGD"])
def test_the_columns_are_those_of_a_plain_loop(model, name):
    """They are taken before clipping."""
    entry = {"name": name, "lr": 0.3, "batch_size": BATCH, "grad_clip": 0.1}
    for own in run(entry, problem=f"{plain_cases.__file__}:{model}", budget={"steps": STEPS}, evaluations=2, seeds=2):
        losses, norms = [], []

        class Recording(getattr(plain_cases, model)):
            def author_loss(self, *arguments, losses=losses):
                losses.append(super().author_loss(*arguments))
                return losses[-1]

        def clip(network, loss_on, step, norms=norms):
            norms.append(torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1))

        plain_run(Recording(), own.seed, lambda net: [torch.optim.SGD(net.parameters(), 0.3)], before_step=clip)
        losses, norms = (torch.stack(values[:STEPS]).detach().view(2, -1) for values in (losses, norms))
        expected = {"batch_loss": losses.mean(1), "max_batch_loss": losses.amax(1), "max_norm": norms.amax(1)}
        for column, values in expected.items():
            np.testing.assert_allclose(own.curve[column][1:], values, rtol=1e-9)


def test_spikes_are_seven_deviations_from_the_thousand_values_before():
    values = np.random.default_rng(0).standard_t(2, (1500, 3))
    values[5, 0] = 1e4  # Too early to count, and it hides others for a thousand steps.
    trace = Trace(torch.zeros(1, 3, 1, dtype=torch.float64), ())
    for row in torch.from_numpy(values).view(-1, 1, 3, 1):
        trace.add_step(torch.ones_like(row), row)
    before = [values[max(0, step - 1000) : step] for step in range(20, 1500)]
    expected = sum(abs(now - own.mean(0)) >= 7 * own.std(0) for now, own in zip(values[20:], before, strict=True))
    assert expected.sum() > 3
    assert trace.columns()["loss_spikes"].flatten().tolist() == expected.tolist()
    assert not trace.columns()["norm_spikes"].any()


def test_a_spike_between_two_evaluations_is_shown(cli):
    Path("planted.py").write_text(PLANTED)
    entry = {"name": "sgd", "lr": 1e-4, "batch_size": 1}
    changes = {"problem": "./planted.py:OneBadRow", "budget": {"epochs": 1}, "sampling": "shuffle", "evaluations": 1}
    runs = run(entry, **changes)
    assert all(own.curve["objective"].max() < 10 < 4000 < own.curve["max_batch_loss"][-1] for own in runs)
    assert "loss spikes" in cli("run", write_recipe(entry, **changes)).stdout
    cli("report", "--to", "report", "--format", "svg", "--metric", "max_batch_loss", "--metric", "loss_spikes")
    assert {"max_batch_loss-epochs.svg", "loss_spikes-epochs.svg"} <= {path.name for path in Path("report").iterdir()}


def test_each_run_gets_the_values_that_its_own_code_logs():
    Path("planted.py").write_text(PLANTED)
    entry = {"name": "./planted.py:Logging", "lr": [1e-3, 2e-3], "schedule": "power"}
    runs = run(entry, budget={"steps": 4}, evaluations=2)
    factors = (np.arange(1, 5) ** -0.5).reshape(2, 2).mean(1)
    for own in runs:
        np.testing.assert_allclose(own.curve["rate"][1:], own.optimizer["lr"] * factors)
    assert len({own.curve["first"][-1] for own in runs}) == 6
    assert "is taken" in run({"name": "./planted.py:Clashing", "lr": 1})[0].error


@pytest.mark.parametrize(
    ("entry", "vectors"),
    [
        ({"name": "sgd"}, 0),
        ({"name": "torch.optim.SGD", "momentum": 0.9}, 1),
        ({"name": "adam"}, 2),
        ({"name": "lion"}, 1),
    ],
)
def test_the_state_is_counted_for_one_run(entry, vectors):
    assert {own.step_cost.state_bytes for own in run(entry | {"lr": [1e-4, 2e-4]})} == {vectors * 5 * 8}


def test_a_timed_run_shows_what_a_step_costs(cli, monkeypatch):
    """On a clock that ticks once for each reading, a step of SGD takes five ticks, of which two are the oracle's."""
    ticks = iter(range(10**6))
    monkeypatch.setattr("gsbench.engine.step_cost.time", type("Clock", (), {"perf_counter": lambda: next(ticks)}))
    entry = {"name": "sgd", "lr": 1e-3, "batch_size": [8, 4000]}
    small, large = (own.step_cost for own in run(entry, timed=True, seeds=1, options={"jobs": 1}))
    assert (small.milliseconds, small.optimizer_share) == (5000, pytest.approx(0.6))
    assert small.peak_bytes < 4000 * 5 * 8 < large.peak_bytes
    printed = cli("run", write_recipe(entry, timed=True, seeds=1)).stdout
    assert all(header in printed for header in ("ms per step", "optimizer, %", "peak, MB", "state, bytes"))


def test_a_norm_that_only_some_steps_report_stays_with_those_steps():
    Path("rules.py").write_text(
        "import gsbench\n\n\n"
        "class EveryOther(gsbench.Rule):\n"
        "    def step(self, w, state, oracle):\n"
        "        gradient = oracle.gradient(w, oracle.draw(self.batch_size))\n"
        "        return gsbench.Move(gradient, norm=gradient.norm() if oracle.every(2) else None)\n"
    )
    for own in run({"name": "rules.py:EveryOther", "lr": 1e-5}, budget={"steps": 6}):
        assert np.isfinite(own.curve["norm"]).tolist() == [False, True, False, True, False, True, False]
        np.testing.assert_allclose(own.curve["norm"][1::2], own.curve["max_norm"][1::2])

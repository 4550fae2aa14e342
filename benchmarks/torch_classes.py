"""A grid of a torch.optim class on phase retrieval, on one core, beside the loop that its author would write."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from benchmarks import workload
from benchmarks.timing import Row, ratio_row, side_by_side
from gsbench.core.problem import Placement
from gsbench.engine.devices import configured
from gsbench.engine.loop import train
from gsbench.engine.options import Options
from gsbench.engine.session import Session
from gsbench.experiments.run import request_for
from gsbench.recipe.plan import load_plan
from gsbench.recipe.problems import build_problem

_SEEDS, _RATES = 16, np.geomspace(0.003, 0.03, 8).round(6).tolist()


class Branching(torch.optim.Optimizer):
    """Momentum with a smooth clip, written with `.item()` and `if`."""

    def __init__(self, params: Any, lr: float, momentum: float = 0.9, tau: float = 10.0) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "tau": tau})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:
        if closure is not None:
            with torch.enable_grad():
                closure()
        for group in self.param_groups:
            for p in group["params"]:
                mean = self.state[p].setdefault("mean", torch.zeros_like(p)).lerp_(p.grad, 1 - group["momentum"])
                norm = mean.norm().item()
                if norm > 0:
                    p.add_(mean, alpha=-group["lr"] * group["tau"] * math.tanh(norm / group["tau"]) / norm)


def _plain(cls: type[torch.optim.Optimizer], inputs: workload.Inputs) -> np.ndarray:
    """The first seed's runs."""
    A, y, w0, batches = (torch.from_numpy(array[0]) for array in inputs[:4])
    curves = np.empty((len(_RATES), workload.EVALUATIONS))
    every = workload.STEPS // workload.EVALUATIONS
    for index, rate in enumerate(_RATES):
        w = w0.clone().requires_grad_()
        optimizer = cls([w], lr=rate)
        for step, rows in enumerate(batches):
            optimizer.zero_grad()
            ((y[rows] - (A[rows] @ w).square()).square().mean() / 4).backward()
            optimizer.step()
            if (step + 1) % every == 0:
                curves[index, step // every] = (y - (A @ w.detach()).square()).square().mean() / 2
    return curves


def _row(work: str, name: str, cls: type[torch.optim.Optimizer], target: float) -> Row:
    recipe = workload.recipe(_SEEDS, 1) | {"optimizers": [{"name": name, "lr": _RATES, "batch_size": workload.BATCH}]}
    request = request_for(load_plan(recipe), Session(Options(device="cpu")))
    (chunk,), inputs = request.chunks(), workload.inputs(1)
    instance = build_problem(request.setup.problem).instance(chunk.seeds, Placement())
    with configured("cpu", 1, "full"):
        ours = np.array([outcome.curve["objective"][1:] for outcome in train(chunk, instance)[0]])
        workload.require_same_answer(ours, _plain(cls, inputs), "the plain loop")
        times = side_by_side({"ours": lambda: train(chunk, instance), "theirs": lambda: _plain(cls, inputs)}, 3, False)
    return ratio_row(f"{chunk.runs} runs of {work}", "its plain loop", times["ours"], _SEEDS * times["theirs"], target)


def measure() -> Iterator[Row]:
    yield _row("torch.optim.AdamW", "torch.optim.AdamW", torch.optim.AdamW, 8)
    yield _row("a class with .item() and if", f"{__file__}:Branching", Branching, 3)

"""On a GPU: many runs of a network beside one after another in plain PyTorch, and the grid beside JAX."""

import os
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import torch

from benchmarks import grid
from benchmarks.network_runs import Runs
from benchmarks.timing import Row, ratio_row, seconds, shown, side_by_side
from gsbench.engine.devices import configured

_STEPS = 20
_COMPILED = 'torch.compile(mode="reduce-overhead") loop'


def network_rows(network: str, count: int, precision: str, target: float, compiled: bool = False) -> Iterator[Row]:
    """Times are for one step of one run, once the graphs exist. The time to make them has its own cell."""
    with configured("cuda", None, precision):
        runs = Runs(network, count, "cuda", precision)
        plain_step, weights = runs.plain()
        runs.require_same_first_step(plain_step, weights)
        steps = {"ours": runs.step, "plain loop": plain_step}
        if compiled:
            steps[_COMPILED] = runs.plain(partial(torch.compile, mode="reduce-overhead", dynamic=False))[0]
        set_up = {name: seconds(runs.finished(step, 3)) for name, step in steps.items()}
        times = side_by_side({name: runs.finished(step, _STEPS) for name, step in steps.items()}, 5)
    ours = times.pop("ours") / _STEPS / count
    for peer, taken in times.items():
        row = ratio_row(
            f"{count} runs of {network}, {precision}", peer, ours, taken / _STEPS, 2 if peer == _COMPILED else target
        )
        yield row | {"set-up, ours and theirs": f"{shown(set_up['ours'])}, {shown(set_up[peer])}"}


def grid_rows() -> Iterator[Row]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    for seeds, settings in [(16, 320), (16, 32), (20, 1)]:
        with grid.engine(seeds, settings, "cuda") as ours:
            yield grid.against_jax(f"grid of {seeds} seeds × {settings} rates", ours, seeds, settings, "cuda", 2)


def measure() -> Iterator[Row]:
    if not torch.cuda.is_available():
        yield {"work": "not measured: torch sees no GPU"}
        return
    for network, count, target in [("resnet18", 8, 5), ("transformer", 8, 5), ("resnet50", 4, 3)]:
        for precision in ("full", "tf32", "bfloat16"):
            yield from network_rows(network, count, precision, target, compiled=precision == "bfloat16" and count == 8)
    if find_spec("jax"):
        yield from grid_rows()

"""Engine time on the grid. Everyone starts with the data in memory and ends with the curves."""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks import peers, workload
from benchmarks.timing import Row, ratio_row, side_by_side
from gsbench.core.problem import Placement
from gsbench.engine.devices import configured, cores
from gsbench.engine.loop import train
from gsbench.engine.options import Options
from gsbench.engine.session import Session
from gsbench.experiments.run import request_for
from gsbench.recipe.plan import load_plan
from gsbench.recipe.problems import build_problem

_prepared: list[Any] = []


def _train(index: int) -> np.ndarray:
    chunk, instance = _prepared[index]
    with configured(chunk.setup.device, chunk.threads, "full"):
        outcomes = train(chunk, instance)
    return np.array([[outcome.curve["objective"][1:] for outcome in row] for row in outcomes])


@contextmanager
def engine(seeds: int, settings: int, device: str) -> Iterator[Callable[[], np.ndarray]]:
    """The chunks that `gsbench run` would cut, on as many workers as it would use, already started."""
    request = request_for(load_plan(workload.recipe(seeds, settings)), Session(Options(device=device)))
    problem, chunks = build_problem(request.setup.problem), request.chunks()
    _prepared[:] = [(chunk, problem.instance(chunk.seeds, Placement(device, replay=True))) for chunk in chunks]
    places = {setting.key: index for index, setting in enumerate(request.settings)}

    def curves(apply: Callable[..., Any]) -> np.ndarray:
        joined = np.empty((seeds, settings, workload.EVALUATIONS))
        for chunk, part in zip(chunks, apply(_train, range(len(chunks))), strict=True):
            joined[np.ix_(chunk.seeds, [places[setting.key] for setting in chunk.settings])] = part
        return joined

    if device == "cuda" or len(chunks) == 1:
        yield lambda: curves(map)
    else:
        with multiprocessing.get_context("fork").Pool(cores()) as pool:
            yield lambda: curves(pool.map)


def against_jax(
    work: str, ours: Callable[[], np.ndarray], seeds: int, settings: int, device: str, target: float
) -> Row:
    theirs = peers.compiled_jax(workload.inputs(seeds), workload.rates(settings), device)
    workload.require_same_answer(ours(), theirs(), "JAX")
    times = side_by_side({"ours": ours, "theirs": theirs}, 9)
    return ratio_row(work, "compiled JAX", times["ours"], times["theirs"], target)


def measure() -> Iterator[Row]:
    has_jax = find_spec("jax") is not None
    with engine(16, 32, "cpu") as ours:
        inputs, rates, expected = workload.inputs(16), workload.rates(32), ours()
        # The autograd loop takes a minute on the whole grid, so it does one seed and is scaled.
        one_seed = workload.Inputs(*(array[:1] for array in inputs))
        workload.require_same_answer(expected, peers.numpy_loop(inputs, rates), "NumPy")
        workload.require_same_answer(expected[:1], peers.autograd_loop(one_seed, rates), "autograd")
        loops = {
            "numpy": lambda: peers.numpy_loop(inputs, rates),
            "autograd": lambda: peers.autograd_loop(one_seed, rates),
        }
        times = side_by_side({"ours": ours, **loops}, 3, warm_up=False)
        yield ratio_row("grid of 512 runs, engine", "NumPy loop", times["ours"], times["numpy"], 20)
        yield ratio_row("grid of 512 runs, engine", "torch autograd loop", times["ours"], 16 * times["autograd"], 400)
        if has_jax:
            yield against_jax("grid of 512 runs, engine", ours, 16, 32, "cpu", 2)
    if has_jax:
        with engine(20, 1, "cpu") as ours:
            yield against_jax("20 seeds × 1 setting, engine", ours, 20, 1, "cpu", 1)

"""What the engine relies on in a problem."""

import copy
from collections.abc import Sequence

import torch
from torch.testing import assert_close

from gsbench.core.problem import Instance, Placement, Problem
from gsbench.core.vector import Lanes
from gsbench.engine.oracle import CountingOracle

_BATCH = 5


def _probe(problem: Problem, seeds: Sequence[int]) -> tuple[Instance, Lanes, object]:
    instance = problem.instance(seeds, Placement(dtype=torch.float64))
    return instance, instance.start(), CountingOracle(instance).draw(_BATCH).content


def _check_gradient(instance: Instance, w: Lanes, batch: object) -> None:
    gradient = instance.gradient(w, batch)
    with torch.enable_grad():
        leaves = w.clone().map(torch.Tensor.requires_grad_)
        expected = torch.autograd.grad(instance.loss(leaves, batch).sum(), leaves.parts, materialize_grads=True)
    assert_close(gradient.parts, list(expected), rtol=1e-9, atol=1e-11, msg="the gradient is not the loss's")
    again = instance.gradient(w, batch)
    assert_close(again.parts, gradient.parts, rtol=0, atol=0, msg="a batch must fix all its randomness")


def _check_evaluation(instance: Instance, w: Lanes) -> None:
    before = copy.deepcopy([w.values, instance.state_dict()])
    values = instance.evaluate([w], instance.metrics)
    assert_close([w.values, instance.state_dict()], before, rtol=0, atol=0, msg="evaluation must change no state")
    for name, value in values.items():
        if not value.isfinite().all():
            raise AssertionError(f"{name} is not finite at the start")


@torch.no_grad()
def check_problem(problem: Problem) -> None:
    """Raises AssertionError unless the problem keeps the engine's contract."""
    instance, w, batch = _probe(problem, [1])
    _check_gradient(instance, w, batch)
    _check_evaluation(instance, w)
    other, other_w, other_batch = _probe(problem, [0, 1])
    found = other.gradient(other_w, other_batch).map(lambda part: part[-1:])
    assert_close(
        found.parts, instance.gradient(w, batch).parts, msg="`build` must draw only from the `rng` it is given"
    )

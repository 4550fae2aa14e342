"""Contract checks for plug-ins: what the engine relies on. Every built-in rule and problem passes them."""

import copy
import io
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import ValidationError
from torch.testing import assert_close

from gsbench.core.groups import parameter_settings
from gsbench.core.problem import Instance, Placement, Problem
from gsbench.core.rule import Rule
from gsbench.core.vector import Lanes
from gsbench.engine.checkpoint import dump_state, load_state
from gsbench.engine.oracle import CountingOracle
from gsbench.engine.steppers.rules import RuleStepper
from gsbench.engine.training import Training
from gsbench.problems.regression import QuarticRegression

_STEPS = 6


def _training(rules: Sequence[Rule], seeds: Sequence[int] = (0,), device: str = "cpu") -> Training:
    instance = QuarticRegression(data="synthetic", rows=40, features=4).instance(
        seeds, Placement(device, torch.float64)
    )
    return Training(instance, rules, instance.start(len(rules)).scale_(0.3), ("steps", 2 * _STEPS))


@torch.no_grad()
def _advanced(training: Training) -> torch.Tensor:
    for _ in range(_STEPS):
        training.step()
    return training.point().parts[0]


def _variants(cls: type[Rule], settings: dict[str, Any]) -> list[Rule]:
    """The rule, and one in which every float differs."""
    rule = cls.model_validate(settings)
    changed = dict(settings)
    for name, value in rule.model_dump().items():
        if isinstance(value, float):
            try:
                cls.model_validate(changed | {name: 0.9 * value or 0.01})
            except ValidationError:
                continue
            changed[name] = 0.9 * value or 0.01
    return [rule, cls.model_validate(changed)]


def _check_lanes(rules: Sequence[Rule]) -> None:
    try:
        together = _advanced(_training(rules, (0, 1)))
    except (RuntimeError, TypeError, ValueError) as error:
        raise AssertionError(f"the rule fails when its floats hold one value per lane: {error}") from error
    for seed in (0, 1):
        for index, rule in enumerate(rules):
            alone = _advanced(_training([rule], (seed,)))
            assert_close(together[seed, index], alone[0, 0], msg="a lane's run depends on its neighbours")


def _check_no_waiting(rules: Sequence[Rule]) -> None:
    try:
        _advanced(_training(rules, device="meta"))
    except (RuntimeError, NotImplementedError) as error:
        raise AssertionError(f"the rule reads a tensor's value or makes one on the host: {error}") from error


def _check_resume(rule: Rule) -> None:
    original, resumed = _training([rule]), _training([rule])
    _advanced(original)
    trusted = [type(rule).__module__.partition(".")[0]]
    resumed.load_state_dict(load_state(io.BytesIO(dump_state(original.state_dict(), trusted)), "cpu", trusted))
    assert_close(_advanced(resumed), _advanced(original), rtol=0, atol=0, msg="the rule keeps state outside `state`")


@torch.no_grad()
def _check_zero_gradient(rule: Rule) -> None:
    training = _training([rule.model_copy(update={"weight_decay": 0.0})])
    training.instance.gradient = lambda w, batch, main=False: w.zeros()  # type: ignore[method-assign]
    start = training.point().parts[0]
    assert_close(_advanced(training), start, msg="a zero gradient must give a zero step")


@torch.no_grad()
def _check_leaves_w(rule: Rule) -> None:
    training = _training([rule])
    start = training.w.clone()
    RuleStepper([rule], [parameter_settings([], start.layout)], start).move(training.w, training.oracle)
    assert_close(training.w.parts, start.parts, rtol=0, atol=0, msg="`step` must return its move, not change `w`")


def check_rule(cls: type[Rule], **settings: Any) -> None:
    """Raises AssertionError unless the rule, with these settings, keeps the engine's contract."""
    rules = _variants(cls, settings)
    training = _training(rules[:1])
    start = training.point().parts[0]
    end = _advanced(training)
    if not (end.isfinite().all() and (end != start).any() and training.oracle.gradients):
        raise AssertionError("the rule must ask the oracle for gradients, and take finite steps")
    _check_leaves_w(rules[0])
    _check_zero_gradient(rules[0])
    _check_resume(rules[0])
    if cls.lanes:
        _check_lanes(rules)
        _check_no_waiting(rules)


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

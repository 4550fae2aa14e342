"""Measures a problem's scale at its start, so that search ranges need no hints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gsbench.core.errors import InputError
from gsbench.core.oracle import MAIN, Batch, BatchSize
from gsbench.core.randomness import seeded
from gsbench.core.rule import Move, Rule
from gsbench.core.vector import Lane, Lanes, Vector
from gsbench.engine.machine import configured
from gsbench.engine.oracle import CountingOracle
from gsbench.engine.training import starting_point
from gsbench.planning.problems import build_problem, placement_for
from gsbench.planning.specs import Task
from gsbench.stepping.assembly import stepper_for
from gsbench.stepping.stepper import Isolation, NeedsIsolation

_TRIED_LENGTHS = [2.0**power for power in range(-30, 31)]


def rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


@dataclass
class Scale:
    """It doubles as the oracle of a quadratic model, on which any rule can try its first step."""

    start: Lanes
    start_gradient: Lanes
    start_loss: Tensor
    gradient_norm: float
    length: float
    """A step against the gradient that gains most of what such a step can."""
    steps: int = 0
    unused: Sequence[tuple[Lane, int]] = ()

    def every(self, period: int) -> bool:
        return True

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        return Batch(1, stream, None)

    def gradient(self, w: Vector, batch: Batch) -> Vector:
        return (w - self.start).scale_(self.gradient_norm / self.length).add_(self.start_gradient)

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Vector]:
        gradient = self.gradient(w, batch)
        return self.start_loss + (w - self.start).dot(gradient.clone().add_(self.start_gradient)) / 2, gradient

    def _first_step(self, rule: Rule, isolation: Isolation) -> Move:
        w = self.start.clone()
        try:
            with seeded(0, str(w.values.device)):
                return stepper_for([rule], w, isolation).step(w, self, 1.0)
        except NeedsIsolation as need:
            return self._first_step(rule, need.level)

    @torch.no_grad()
    def unit_rate(self, rule: Rule) -> float:
        """The rate at which the rule's first step has the measured length."""
        try:
            move = self._first_step(rule, Isolation.ALONE)
        except Exception:  # A plug-in's error; its runs meet it too, and report it.
            return rule.rate
        taken = abs(float(move.direction.norm() * move.scale))
        return rule.rate * self.length / taken if 0 < taken < math.inf else rule.rate


@torch.no_grad()
def measure_scale(task: Task, seed: int, batch_size: BatchSize, device: str) -> Scale:
    with configured(device, task.threads if task.shape.effort.large else 1, task.precision):
        instance = build_problem(task.problem).instance([seed], placement_for(device, task.dtype, task.precision))
        w = starting_point(task, instance)
        batch = CountingOracle(instance, prefix="scale").draw(batch_size).content
        loss, gradient = instance.loss_and_gradient(w, batch)
        norm = float(gradient.norm())
        if not 0 < norm < math.inf:
            raise InputError(
                f"the gradient's norm at the start is {norm:g}, so there is nothing to tune. Change the start."
            )
        gains: list[float] = []
        for length in _TRIED_LENGTHS:
            gain = float(loss - instance.loss(w.clone().add_(gradient, -length / norm), batch))
            if gains and not gain > -abs(float(loss)) - max(gains):
                break
            gains.append(gain)
    length = next(
        length
        for length, gain in zip(_TRIED_LENGTHS, gains, strict=False)
        if gain >= 0.6 * max(gains) or gain == max(gains)
    )
    start, slope = (vector.map(lambda values: values.double().contiguous()) for vector in (w, gradient))
    return Scale(start, slope, loss.double(), rounded(norm, 2), length)

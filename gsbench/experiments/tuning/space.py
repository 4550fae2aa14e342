"""A method's search space on one problem. Its ranges follow the problem's scale at the start, so they need no hints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gsbench.core.errors import InputError
from gsbench.core.oracle import MAIN, Batch, BatchSize
from gsbench.core.randomness import seeded
from gsbench.core.rule import Move, Rule
from gsbench.core.settings import as_read, rounded
from gsbench.core.vector import Lane, Lanes, Vector
from gsbench.engine.devices import configured
from gsbench.engine.oracle import CountingOracle
from gsbench.engine.steppers.assembly import stepper_for
from gsbench.engine.steppers.stepper import Isolation, isolated_as_needed
from gsbench.engine.training import starting_point
from gsbench.experiments.tuning.method import RATES, Dimension, Method
from gsbench.recipe.problems import build_problem, placement_for
from gsbench.recipe.specs import RunSetup

_TRIED_LENGTHS = [2.0**power for power in range(-30, 31)]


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
        with seeded(0, str(w.values.device)):
            return stepper_for([rule], w, isolation).step(w, self, 1.0)

    @torch.no_grad()
    def unit_rate(self, rule: Rule) -> float:
        """The rate at which the rule's first step has the measured length."""
        try:
            move = isolated_as_needed(partial(self._first_step, rule), Isolation.ALONE)
        except Exception:  # A plug-in's error; its runs meet it too, and report it.
            return rule.rate
        taken = abs(float(move.direction.norm() * move.scale))
        return rule.rate * self.length / taken if 0 < taken < math.inf else rule.rate


def threads_for_scale(setup: RunSetup) -> int | None:
    """On a small problem, waking more threads takes longer than the step."""
    return setup.threads if setup.info.cost_model.large else 1


@torch.no_grad()
def measure_scale(setup: RunSetup, seed: int, batch_size: BatchSize, device: str) -> Scale:
    with configured(device, threads_for_scale(setup), setup.precision):
        instance = build_problem(setup.problem).instance([seed], placement_for(device, setup.dtype, setup.precision))
        w = starting_point(setup, instance)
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


# First steps, as multiples of the measured length.
_RELATIVE_RATES = (3e-3, 10.0)


class Space:
    """The rate comes first. Unless the recipe gives its range, it is relative: a multiple of `Scale.unit_rate`."""

    def __init__(self, method: Method, scale: Scale) -> None:
        self.method, self._scale = method, scale
        self.dimensions = list(method.given)
        for name, span in method.spans.items():
            unit = scale.gradient_norm**span.gradient_power
            spaced = Dimension.spaced(name, span.low * unit, span.high * unit, span.spacing)
            self.dimensions.append(spaced.including(method.default(name)))
        self._relative = not any(item.name in RATES for item in method.given)
        if self._relative:
            self.dimensions.insert(0, self._relative_rates())

    def _relative_rates(self) -> Dimension:
        rates = Dimension.spaced("lr", *_RELATIVE_RATES, "log")
        if not isinstance(default := self.method.default("lr"), float | int):
            return rates
        others = {
            item.name: item.value((item.low + item.high) / 2 if item.default is None else item.default)
            for item in self.dimensions
        }
        return rates.including(default / self._unit_rate(others))

    def _unit_rate(self, values: dict[str, Any]) -> float:
        return self._scale.unit_rate(self.method.rule(values | {"lr": 1.0}))

    def values(self, point: Sequence[float]) -> dict[str, Any]:
        """The searched settings at a point."""
        values = {item.name: item.value(x) for item, x in zip(self.dimensions, point, strict=True)}
        if self._relative:
            values["lr"] = rounded(min(10 ** point[0] * self._unit_rate(values), 1e29), 3)
        return values

    def point_of(self, values: dict[str, Any]) -> list[float] | None:
        """The reverse of `values`. None if the recipe's `search.space` rules those settings out."""
        point = []
        for item in self.dimensions:
            value = values[item.name]
            if item.name == "lr" and self._relative:
                value /= self._unit_rate(values)
            place = item.coordinate(value)
            if item in self.method.given and (place is None or not item.low <= place <= item.high):
                return None
            # A logarithm cannot place a setting of 0, so the search goes on from the end that is nearest.
            point.append(item.low if place is None else place)
        return point

    def ranges(self) -> dict[str, list[Any]]:
        """The choices or the two ends of each setting at first. A relative rate's are for the middle of the others."""
        middle = [(item.low + item.high) / 2 for item in self.dimensions]
        return {
            item.name: list(map(as_read, item.choices))
            or [self.values([*middle[:axis], end, *middle[axis + 1 :]])[item.name] for end in (item.low, item.high)]
            for axis, item in enumerate(self.dimensions)
        }

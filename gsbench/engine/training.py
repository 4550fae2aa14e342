"""Some lanes in training: their weights, rule, oracle and costs."""

import time
from collections.abc import Sequence
from typing import Any

import torch

from gsbench.core.problem import Instance
from gsbench.core.rule import Move, Rule, State, on_lanes
from gsbench.core.vector import Vector
from gsbench.engine.oracle import CountingOracle
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.record import cost_column


def build_rules(settings: Sequence[OptimizerSpec]) -> list[Rule]:
    cls = settings[0].component.load()
    return [cls.model_validate(setting.params) for setting in settings]


class Training:
    def __init__(
        self,
        instance: Instance,
        rules: Sequence[Rule],
        start: Vector,
        budget: tuple[str, float],
        shuffle: bool = False,
        timed: bool = False,
        streams: str = "",
    ) -> None:
        self.instance = instance
        self.w = start.map(lambda part: part.repeat(1, len(rules), 1)) if start.lanes else start
        if not rules[0].lanes:
            # Optimizers such as L-BFGS cannot take the channels-last layout.
            self.w = instance.unflatten(self.w).map(torch.Tensor.contiguous)
        self.rule = on_lanes(rules, self.w.parts[0])
        self.oracle = CountingOracle(instance, shuffle, f"{streams}{self.rule.replica}")
        self.state: State = {}
        self._unit, self._budget, self._timed = cost_column(budget[0]), budget[1], timed
        self._seconds = 0.0
        self.progress = 0.0
        """The share of the budget that is spent."""

    @classmethod
    def of(cls, task: Task, instance: Instance, rules: Sequence[Rule], start: Vector) -> "Training":
        return cls(instance, rules, start, (task.unit, task.budget), task.sampling == "shuffle", task.timed)

    def costs(self) -> dict[str, float]:
        oracle = self.oracle
        costs = {
            "step": oracle.steps,
            "samples": oracle.samples,
            "gradients": oracle.gradients,
            "epochs": oracle.main_samples / self.instance.size,
        }
        return costs | {"seconds": self._seconds} if self._timed else costs

    def _clock(self) -> float:
        if self.w.parts[0].is_cuda:
            torch.cuda.synchronize(self.w.parts[0].device)
        return time.perf_counter()

    def step(self) -> Move:
        """Call this under `torch.no_grad()`."""
        schedule, before = self.rule.schedule, self.progress
        factor = schedule.factor(self.oracle.steps, before) if schedule else 1.0
        began = self._clock() if self._timed else 0.0
        move = self.rule.advance(self.w, self.state, self.oracle, factor)
        if self._timed:
            self._seconds += self._clock() - began
        self.oracle.steps += 1
        self.progress = self.costs()[self._unit] / self._budget
        if self.progress == before and self.oracle.steps > 1000 and not before:
            raise RuntimeError(f"the rule spends no {self._unit}, so it would never use up the budget")
        return move

    def point(self) -> Vector:
        """A copy of the point to evaluate."""
        return self.instance.flatten(self.rule.iterate(self.w, self.state)).clone()

    def state_dict(self) -> dict[str, Any]:
        return {
            "w": self.w,
            "rule": self.rule.saved(self.state),
            "buffers": self.instance.buffers(),
            "oracle": self.oracle.state_dict(),
            "seconds": self._seconds,
            "progress": self.progress,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.w.copy_(saved["w"])
        for buffer, value in zip(self.instance.buffers(), saved["buffers"], strict=True):
            buffer.copy_(value)
        self.oracle.load_state_dict(saved["oracle"])
        self.state, self._seconds, self.progress = saved["rule"], saved["seconds"], saved["progress"]


def starting_point(task: Task, instance: Instance) -> Vector:
    """The problem's start, after the warm start, which has its own streams and is not charged."""
    if task.warm_start is None:
        return instance.start()
    rules, budget = build_rules([task.warm_start]), ("steps", task.warm_steps)
    warming = Training(instance, rules, instance.start(), budget, task.sampling == "shuffle", streams="warm")
    with torch.no_grad():
        while warming.progress < 1:
            warming.step()
    return warming.w

"""A run's first steps in miniature, which show whether its plug-ins still behave as they did.

A plug-in may depend on what no record shows: a flag file, a variable with a computed name, a file that a compiled
library opens. So each stored run holds where these steps led, and is reused only if they lead there again. They are
taken on the CPU, on one fixed seed and a few samples, so they cost little and do not depend on a run's company.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from gsbench.core.oracle import MAIN, Batch, BatchSize
from gsbench.core.problem import Instance
from gsbench.core.randomness import seeded
from gsbench.engine.chunks import Chunk
from gsbench.engine.machine import configured
from gsbench.engine.oracle import CountingOracle
from gsbench.engine.training import Training, build_rules, starting_point
from gsbench.planning.problems import TRIAL_SAMPLES, TRIAL_STEPS, build_problem, measure_shape, placement_for
from gsbench.planning.specs import OptimizerSpec, Task
from gsbench.results.inputs import ON_ANOTHER_MACHINE, agree
from gsbench.stepping.stepper import Isolation, NeedsIsolation


class _SmallBatches(CountingOracle):
    asked = 0
    """The samples that the rule has asked for."""

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        self.asked += self._instance.size if size == "full" else size
        return super().draw(TRIAL_SAMPLES, stream)


def _steps(task: Task, instance: Instance, setting: OptimizerSpec, isolation: Isolation) -> list[float]:
    with seeded(0, "cpu"):
        rules = build_rules([setting])
        w = starting_point(task, instance) if task.has_warm_start_plugin else instance.start()
        start = w.values.clone()
        training = Training(instance, rules, w, ("steps", TRIAL_STEPS + 1), isolation=isolation)
        training.oracle = oracle = _SmallBatches(instance)
        for _ in range(TRIAL_STEPS):
            training.step()
        change = (training.point().values - start).double().flatten()
    # The second length tells a direction, and is as safe from cancellation as the first.
    lengths = [float(part.norm()) for part in (change, change[::2].clamp_min(0), start)]
    return [length if math.isfinite(length) else -1.0 for length in (*lengths, oracle.asked, oracle.gradients)]


def _outcome(task: Task, instance: Instance, setting: OptimizerSpec) -> list[float]:
    isolation = Isolation.ALONE
    while True:
        try:
            with task.plugins(setting).running(charging="optimizer"):
                return _steps(task, instance, setting, isolation)
        except NeedsIsolation as need:
            isolation = need.level
        except (Exception, SystemExit):  # The run meets the same error, and reports it.
            return []


@torch.no_grad()
def first_steps(task: Task, settings: Sequence[OptimizerSpec]) -> list[list[float]]:
    """A few numbers for each setting. There are none for a built-in optimizer, or for one that fails."""
    if not task.has_warm_start_plugin and not any(own.code for setting in settings for own in setting.components):
        return [[] for _ in settings]
    task = replace(task, warm_steps=min(task.warm_steps, TRIAL_STEPS))
    with configured("cpu", None if task.shape.effort.large else 1, "full"):
        try:
            with task.plugins().running():
                instance = build_problem(task.problem).instance(
                    [task.shape.seed], placement_for("cpu", task.dtype, "full")
                )
        except (Exception, SystemExit):
            return [[] for _ in settings]
        return [_outcome(task, instance, setting) for setting in settings]


def behaves_as_at_home(chunk: Chunk, expected: Mapping[str, list[float]]) -> bool:
    """Whether plug-ins that were sent to another machine take the `expected` first steps there."""
    task, setting = chunk.task, chunk.settings[0]
    if task.problem.component.code:
        with task.plugins().running():
            losses = measure_shape(task.problem, (task.shape.seed,), task.dtype, task.precision).trial_losses
        if not agree(losses, task.shape.trial_losses, ON_ANOTHER_MACHINE):
            return False
    return agree(first_steps(task, [setting])[0], expected[setting.key], ON_ANOTHER_MACHINE)

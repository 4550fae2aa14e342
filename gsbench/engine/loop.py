"""The one training loop, for every rule, problem and device."""

import math
import time
from collections.abc import Callable, Sequence

import torch

from gsbench.core.problem import Instance
from gsbench.core.rule import Rule
from gsbench.engine.checkpoint import Checkpoint
from gsbench.engine.recorder import Outcome, Recorder
from gsbench.engine.training import Training, starting_point
from gsbench.planning.specs import Task

# Told the share of the budget that is spent, and the seconds that all of it should take.
Observer = Callable[[float, float], None]

_SECONDS_BETWEEN_REPORTS = 0.2


@torch.no_grad()
def train(
    task: Task,
    instance: Instance,
    rules: Sequence[Rule],
    checkpoint: Checkpoint | None = None,
    observer: Observer | None = None,
) -> list[list[Outcome]]:
    """Steps until the budget is spent or every lane has diverged. Outcomes are by seed and setting."""
    saved = checkpoint.restore(instance.placement.device) if checkpoint else None
    training = Training.of(task, instance, rules, instance.start() if saved else starting_point(task, instance))
    recorder = Recorder(task, instance, len(rules))
    hopeless, began = False, time.monotonic()
    if saved:
        training.load_state_dict(saved["training"])
        recorder.load_state_dict(saved["recorder"])
    else:
        hopeless = recorder.add(training.point(), training.costs(), None)
    evaluation_seconds = time.monotonic() - began
    # Timing starts after the first step, which may spend seconds on imports.
    began, reported, resumed_at, resumed_points = math.inf, math.inf, 0.0, 0

    def marks_passed() -> int:
        return int(training.progress * task.evaluations + 1e-9)

    while training.progress < 1 and not hopeless:
        marks = marks_passed()
        move = training.step()
        recorder.count(move)
        if marks_passed() > marks or training.progress >= 1:
            hopeless = recorder.add(training.point(), training.costs(), move)
        if checkpoint and checkpoint.due and not hopeless:
            checkpoint.save({"training": training.state_dict(), "recorder": recorder.state_dict()})
        if began == math.inf:
            began = reported = time.monotonic()
            resumed_at, resumed_points = training.progress, recorder.points
        elif observer and (now := time.monotonic()) - reported > _SECONDS_BETWEEN_REPORTS:
            stepping = max(0, now - began - evaluation_seconds * (recorder.points - resumed_points))
            expected = stepping / max(training.progress - resumed_at, 1e-12) + evaluation_seconds * task.evaluations
            observer(min(training.progress, 1), expected)
            reported = now
    return recorder.outcomes()

"""Follows an optimizer, and measures the problem at some of its steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from gsbench.core.oracle import BatchSize
from gsbench.engine.training import Training, build_rules, starting_point
from gsbench.experiments.probing.geometry import Geometry
from gsbench.recipe.problems import build_problem, placement_for
from gsbench.recipe.specs import OptimizerSpec, RunSetup

# Beyond these multiples of the first gradient norm, a run has diverged or rounding has taken over.
_TRUSTED_NORMS = {"float32": (1e-9, 1e3), "float64": (1e-30, 1e3)}


@dataclass(frozen=True)
class ProbeSetup:
    """What a probe follows, and how closely."""

    setup: RunSetup
    setting: OptimizerSpec
    device: str
    batch_size: BatchSize
    """Of the gradients whose noise is measured."""
    points: int
    """For each seed."""


@dataclass(frozen=True)
class Trajectory:
    columns: dict[str, np.ndarray]
    """A row for each point, by seed and then by step. `errors` has a column for each batch gradient."""
    optimum: str
    """Where the optimum behind the `gap` column comes from."""
    training: Training


def _gaps(setup: RunSetup, losses: np.ndarray, training: Training, geometry: Geometry) -> tuple[np.ndarray, str]:
    """The loss above its optimum, and where that optimum comes from."""
    if setup.info.optimum is not None:
        return losses - setup.info.optimum, "known"
    if setup.info.cost_model.large:
        return (losses * np.nan if (losses < 0).any() else losses), "taken as 0, a lower bound"
    least = np.fmin(geometry.least_loss(training.w), np.nanmin(losses, axis=1))[:, None]
    gaps = losses - least
    return np.where(gaps > 1e-4 * np.abs(least), gaps, np.nan), "estimated by L-BFGS"


@torch.no_grad()
def trace(probing: ProbeSetup, seeds: Sequence[int], moved: Callable[[float], None]) -> Trajectory:
    """Runs some seeds together. The points crowd at the start, where the gradient falls fastest.

    Args:
        probing: What to follow.
        seeds: Only one, for a large model.
        moved: Hears the share of the points that is done.
    """
    setup = probing.setup
    instance = build_problem(setup.problem).instance(seeds, placement_for(probing.device, setup.dtype, setup.precision))
    training = Training.of(setup, instance, build_rules([probing.setting]), starting_point(setup, instance))
    geometry = Geometry(instance, probing.batch_size, 2 / 3)
    marks = list(np.linspace(0, 1, probing.points, endpoint=False) ** 2)
    measured = []
    while training.progress < 1:
        if not marks or training.progress < marks[0]:
            training.step()
            continue
        marks = [mark for mark in marks if mark > training.progress]
        before = training.w.clone()
        place = {"seed": np.array(seeds), "step": np.full(len(seeds), training.oracle.steps)}
        training.step()
        measured.append(place | geometry.measure(before, training.w - before))
        moved(1 - len(marks) / probing.points)
    columns = {name: np.stack([point[name] for point in measured], axis=1) for name in measured[0]}
    columns["gap"], optimum = _gaps(setup, columns["loss"], training, geometry)
    norms = columns["grad_norm"]
    low, high = (norms[:, :1] * factor for factor in _TRUSTED_NORMS[setup.dtype])
    return Trajectory(
        {name: column[(norms > low) & (norms < high)] for name, column in columns.items()}, optimum, training
    )

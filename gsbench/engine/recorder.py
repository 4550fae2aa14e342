"""Collects curves. Points wait in a buffer and are evaluated together, off the cost counters."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsbench.core.problem import Instance
from gsbench.core.vector import Lane, Lanes
from gsbench.engine.pruner import RunningCurves
from gsbench.engine.training import Snapshot
from gsbench.recipe.specs import OptimizerSpec, RunSetup
from gsbench.results.record import StepCost

_BUFFERED_VALUES = {"cpu": 2**20, "cuda": 2**25}
_DIVERGENCE_FACTOR = 1e6
_FEWEST_TO_PRUNE = 4


class Outcome(NamedTuple):
    curve: dict[str, np.ndarray]
    diverged: bool
    clipped_share: float | None
    error: str | None = None
    step_cost: StepCost | None = None


class Recorder:
    """Columns are `[seeds, settings, points]`, and hold the settings that have left too."""

    def __init__(self, setup: RunSetup, instance: Instance, settings: int, is_pruned: bool = False) -> None:
        self._setup, self._instance = setup, instance
        self._shape = (len(instance.seeds), settings, len(setup.marks) + 1)
        room = _BUFFERED_VALUES[setup.device] // (self._shape[0] * settings * instance.dim)
        # A lane's buffers belong to the present step, so its points cannot wait.
        self._capacity = 1 if instance.keeps_state else max(1, room)
        self._is_pruned = is_pruned
        self.running = list(range(settings))
        self._waiting = 0
        self._buffers: dict[str, Tensor] = {}
        """Each part of the waiting snapshots, as `[points, seeds, settings, ...]`."""
        self._evaluated: dict[str, Tensor] = {}
        self._costs: list[dict[str, float]] = []
        self._columns: dict[str, np.ndarray] = {}
        self._lengths = [0] * settings
        self._errors: dict[Lane, tuple[int, str]] = {}

    @property
    def points(self) -> int:
        return len(self._costs)

    @property
    def is_full(self) -> bool:
        return bool(self._waiting) and self._waiting == len(self._buffers["point"])

    def _room(self) -> int:
        """Evaluating many points at once is cheaper, but a pruner needs to see them. Its gain falls as runs go on."""
        room = min(self._capacity, self._shape[2] - self.points)
        return min(room, max(_FEWEST_TO_PRUNE, math.ceil(self.points / 4))) if self._is_pruned else room

    def add(self, snapshot: Snapshot, costs: dict[str, float]) -> None:
        """Hundreds of small tensors would keep the allocator from using the room between them, so they are copied."""
        room = len(self._buffers["point"]) if self._waiting else self._room()
        *lanes, dim = snapshot["point"].shape
        for name, values in snapshot.items():
            shape = (room, *lanes, dim if name == "point" else 1)
            if room == 1:  # A network's weights are too large to copy.
                self._buffers[name] = values.expand(shape)
                continue
            if name not in self._buffers:
                dtype = values.dtype if values.is_floating_point() else torch.float64
                self._buffers[name] = values.new_full(shape, math.nan, dtype=dtype)
            self._buffers[name][self._waiting] = values
        self._waiting += 1
        self._costs.append(costs)

    def fail(self, lane: Lane, error: str) -> None:
        """The lane stopped on its way to the next point."""
        self._errors[lane[0], self.running[lane[1]]] = (self.points, error)

    def evaluate(self) -> None:
        """Issues the work on the waiting points. `collect` waits for it."""
        waiting = {name: buffer[: self._waiting] for name, buffer in self._buffers.items()}
        points = waiting.pop("point")
        lanes = [Lanes(point, self._instance.layout) for point in points]
        self._evaluated = self._instance.evaluate(lanes, self._setup.metrics)
        waiting["sum"] = points.sum(-1, keepdim=True)  # It is finite only if every weight is.
        self._evaluated |= {name: values[..., 0].movedim(0, -1) for name, values in waiting.items()}

    def collect(self) -> None:
        for name, block in self._evaluated.items():
            values = block.cpu().numpy()
            if name not in self._columns:
                self._columns[name] = np.full(self._shape, np.nan, values.dtype if values.dtype.kind == "f" else float)
            self._columns[name][:, self.running, self.points - self._waiting : self.points] = values
        for setting in self.running:
            self._lengths[setting] = self.points
        self._waiting, self._buffers, self._evaluated = 0, {}, {}

    def _diverged(self, settings: Sequence[int] | slice) -> np.ndarray:
        """Whether each lane had diverged by each point."""
        objective, sums = (self._columns[name][:, settings, : self.points] for name in ("objective", "sum"))
        size = np.abs(objective[..., :1]).astype(float)
        limit = self._setup.diverged_above
        limits = np.where(size > 0, size, 1) * _DIVERGENCE_FACTOR if limit is None else limit
        return np.logical_or.accumulate(~(np.isfinite(sums) & np.isfinite(objective) & (objective <= limits)), -1)

    def hopeless(self) -> np.ndarray:
        """For each running setting, whether all its seeds have diverged."""
        return np.asarray(self._diverged(self.running)[..., -1].all(0))

    def _cost_columns(self) -> dict[str, np.ndarray]:
        return {name: np.array([point[name] for point in self._costs]) for name in self._costs[0]}

    def running_curves(self, settings: Sequence[OptimizerSpec], to_come: int) -> RunningCurves:
        values = {name: self._columns[name][:, self.running, : self.points] for name in self._setup.metrics}
        return RunningCurves(
            [settings[k] for k in self.running], self._cost_columns(), values, self._diverged(self.running), to_come
        )

    def outcomes(self, step_cost: StepCost | None) -> list[list[Outcome]]:
        """By seed and setting. A diverged lane's curve ends at the first point that showed it."""
        costs = self._cost_columns()
        columns = {name: column[..., : self.points] for name, column in self._columns.items() if name != "sum"}
        if "step_length" in columns:
            columns["step_length"] = np.abs(columns["step_length"])
        counts = columns.get("clipped")
        if counts is not None:
            shares = np.diff(np.nan_to_num(counts), prepend=0) / np.diff(costs["step"], prepend=-1)
            columns["clipped"] = np.where(np.isnan(counts), np.nan, shares).astype(np.float32)
        columns = {name: columns[name] for name in (*self._setup.metrics, *sorted(columns))}
        sound = np.minimum((~self._diverged(slice(None))).sum(-1), self._lengths).tolist()

        def outcome(seed: int, setting: int) -> Outcome:
            lost = sound[seed][setting] < self._lengths[setting]
            end = sound[seed][setting] + lost
            curve = dict(costs) if end == self.points else {name: cost[:end] for name, cost in costs.items()}
            for name, column in columns.items():
                curve[name] = column[seed, setting, :end]
            share = None
            if counts is not None and (count := counts.item(seed, setting, end - 1)) >= 0:
                share = count / costs["step"].item(end - 1)
            failed_at, error = self._errors.get((seed, setting), (end, None))
            return Outcome(curve, lost, share, error if failed_at < end else None, step_cost)

        return [[outcome(seed, setting) for setting in range(self._shape[1])] for seed in range(self._shape[0])]

    def state_dict(self) -> dict[str, Any]:
        names = ("running", "_waiting", "_buffers", "_costs", "_lengths", "_errors", "_columns")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)

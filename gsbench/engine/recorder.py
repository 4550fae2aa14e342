"""Collects curves. Points wait in a buffer and are evaluated together, off the cost counters."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsbench.core.problem import Instance
from gsbench.core.rule import Move
from gsbench.core.vector import Vector
from gsbench.planning.specs import Task

_BUFFERED_VALUES = 2**20
_DIVERGENCE_FACTOR = 1e6


class Outcome(NamedTuple):
    curve: dict[str, np.ndarray]
    diverged: bool
    clipped_share: float | None


class Recorder:
    """Columns are `[seeds, settings, points]`."""

    def __init__(self, task: Task, instance: Instance, settings: int) -> None:
        self._task, self._instance = task, instance
        self._shape = (len(instance.seeds), settings, 1)
        lane_values = self._shape[0] * settings * instance.dim
        # A network's buffers belong to the present step, so its points cannot wait.
        self._capacity = max(1, _BUFFERED_VALUES // lane_values) if instance.lanes else 1
        self._waiting: list[Vector] = []
        self._costs: list[dict[str, float]] = []
        self._columns: dict[str, list[Tensor]] = {}
        self._clipped: Tensor | None = None
        self._limit: Tensor | None = None
        self._diverged: Tensor | None = None

    def count(self, move: Move) -> None:
        if move.clipped is not None:
            self._clipped = move.clipped.long() if self._clipped is None else self._clipped + move.clipped

    def add(self, point: Vector, costs: dict[str, float], move: Move | None) -> bool:
        """Returns whether every lane is known to have diverged."""
        self._waiting.append(point)
        self._costs.append(costs)
        if move is not None:
            seen = {"step_length": move.direction.norm() * move.scale, "norm": move.norm, "clipped": self._clipped}
            for name, value in seen.items():
                if value is not None:
                    self._columns.setdefault(name, []).append(value.expand(self._shape))
        return len(self._waiting) >= self._capacity and self._evaluate()

    def _evaluate(self) -> bool:
        values = self._instance.evaluate(self._waiting, self._task.metrics)
        objective = values["objective"]
        if self._limit is None:
            size = objective[..., :1].abs().double()
            self._limit = torch.where(size > 0, size, 1) * _DIVERGENCE_FACTOR
            if self._task.diverged_above is not None:
                self._limit.fill_(self._task.diverged_above)
        # A sum is finite only if every weight is.
        sums = [sum(part.sum(-1 if w.lanes else None) for part in w.parts) for w in self._waiting]
        finite = torch.stack(sums, -1).isfinite() & objective.isfinite()  # type: ignore[arg-type]
        values["diverged"] = ~(finite & (objective <= self._limit))
        for name, column in values.items():
            self._columns.setdefault(name, []).append(column)
        self._waiting = []
        now = values["diverged"].any(-1)
        self._diverged = now if self._diverged is None else self._diverged | now
        return bool(self._diverged.all())

    def outcomes(self) -> list[list[Outcome]]:
        """By seed and setting. A diverged lane's curve ends at the first point that showed it."""
        if self._waiting:
            self._evaluate()
        costs = {name: np.array([point[name] for point in self._costs]) for name in self._costs[0]}
        columns = {name: torch.cat(blocks, -1).cpu().numpy() for name, blocks in self._columns.items()}
        diverged, counts = columns.pop("diverged"), columns.pop("clipped", None)
        if "step_length" in columns:
            columns["step_length"] = np.abs(columns["step_length"])
        if counts is not None:
            steps = np.diff(costs["step"])[-counts.shape[-1] :]
            columns["clipped"] = (np.diff(counts, prepend=0) / steps).astype(np.float32)
        points = diverged.shape[-1]
        for name, column in columns.items():  # What describes a step has no value at the start.
            gap = np.full((*column.shape[:2], points - column.shape[-1]), np.nan, column.dtype)
            columns[name] = np.concatenate([gap, column], -1)
        columns = {name: columns[name] for name in (*self._task.metrics, *sorted(columns))}
        lost = np.asarray(diverged.any(-1))
        ends = np.where(lost, diverged.argmax(-1) + 1, points)

        def outcome(lane: tuple[int, int]) -> Outcome:
            end = ends[lane]
            curve = {name: cost[:end] for name, cost in costs.items()}
            curve |= {name: column[lane][:end] for name, column in columns.items()}
            share = None
            if counts is not None and end > points - counts.shape[-1]:
                share = float(counts[lane][end - points - 1] / costs["step"][end - 1])
            return Outcome(curve, bool(lost[lane]), share)

        return [[outcome((seed, setting)) for setting in range(self._shape[1])] for seed in range(self._shape[0])]

    @property
    def points(self) -> int:
        return len(self._costs)

    def state_dict(self) -> dict[str, Any]:
        return {
            name: getattr(self, f"_{name}") for name in ("waiting", "costs", "columns", "clipped", "limit", "diverged")
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name, value in saved.items():
            setattr(self, f"_{name}", value)

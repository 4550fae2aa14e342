"""Runs one chunk to the text of its result file. This is what a worker does."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gsbench.core.errors import ExecutionError
from gsbench.core.problem import Instance
from gsbench.engine.checkpoint import Checkpoint
from gsbench.engine.chunks import Chunk
from gsbench.engine.loop import Observer, train
from gsbench.engine.machine import configured, provenance
from gsbench.engine.recorder import Outcome
from gsbench.engine.training import build_rules
from gsbench.loading.plugins import user_traceback
from gsbench.loading.usage import Plugins
from gsbench.planning.problems import build_problem, placement_for
from gsbench.results.record import Run, encode

_NO_CURVE = {name: np.zeros(0) for name in ("step", "samples", "gradients", "objective")}
# Lanes keep no state in their instance, so the next chunk on the same seeds can use it again.
_last_instance: dict[Any, tuple[object, Instance]] = {}


@dataclass(frozen=True)
class Job:
    chunk: Chunk
    git_commit: str | None = None
    checkpoints: Path | None = None
    checkpoint_every: float = 60.0

    @property
    def plugins(self) -> Plugins:
        return self.chunk.task.plugins(self.chunk.settings[0])

    @property
    def checkpoint(self) -> Checkpoint | None:
        if self.checkpoints is None:
            return None
        return Checkpoint(self.checkpoints / f"{self.chunk.key}.pt", self.checkpoint_every, self.plugins)

    def discard_checkpoint(self) -> None:
        if checkpoint := self.checkpoint:
            checkpoint.path.unlink(missing_ok=True)


def _instance(chunk: Chunk, device: str) -> Instance:
    task = chunk.task
    problem, placement = build_problem(task.problem), placement_for(device, task.dtype, task.precision)
    key = (tuple(chunk.seeds), placement)
    if key not in _last_instance or _last_instance[key][0] is not problem:
        _last_instance.clear()
        instance = problem.instance(chunk.seeds, placement)
        if not instance.lanes:
            return instance
        _last_instance[key] = (problem, instance)
    return _last_instance[key][1]


def _explain(error: BaseException) -> str:
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        return "Out of memory on a single run. Choose a smaller batch or problem, or a larger device."
    if "Expected more than 1 value per channel" in str(error):
        return "BatchNorm needs at least 2 samples in every batch. Raise the batch size."
    return user_traceback(error)


def _runs(job: Job, device: str, observer: Observer | None) -> list[Run]:
    chunk, task, error = job.chunk, job.chunk.task, None
    try:
        outcomes = train(task, _instance(chunk, device), build_rules(chunk.settings), job.checkpoint, observer)
    except ExecutionError:
        raise
    except (Exception, SystemExit) as failure:
        error, outcomes = _explain(failure), [[Outcome(_NO_CURVE, False, None)]]
    if error and chunk.runs > 1:
        # Halves need less memory, and in the end a failure is left with only the runs that cause it.
        _last_instance.clear()
        halves = (replace(job, chunk=half, checkpoints=None) for half in chunk.halves())
        return [run for half in halves for run in _runs(half, device, None)]
    shared: dict[str, Any] = {
        "problem": task.problem.record,
        "conditions": task.conditions,
        "target": chunk.target,
        "optimum": task.shape.optimum,
        "error": error,
        "provenance": provenance(device) | {"git_commit": job.git_commit},
    }
    runs = []
    for index, setting in enumerate(chunk.settings):
        own: dict[str, Any] = shared | {"optimizer": setting.record, "label": setting.label}
        for seed, id_, row in zip(chunk.seeds, chunk.ids[index], outcomes, strict=True):
            curve, diverged, share = row[index]
            status = "failed" if error else "diverged" if diverged else "ok"
            runs.append(Run(seed=seed, status=status, curve=curve, id=id_, clipped_share=share, **own))
    return runs


def run_job(job: Job, device: str, observer: Observer | None = None) -> bytes:
    with configured(device, job.chunk.threads, job.chunk.task.precision), job.plugins.running():
        runs, used = _runs(job, device, observer), job.plugins.inputs()
    return encode(replace(run, plugins=used) if used else run for run in runs)

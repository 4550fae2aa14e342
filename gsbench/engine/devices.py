"""Which devices there are, and which kind suits a job."""

import re
from collections.abc import Iterable

import torch

from gsbench.core.errors import InputError
from gsbench.core.oracle import BatchSize
from gsbench.engine.machine import cores
from gsbench.planning.specs import Task

# Rough estimates for a data-centre GPU. The choice is close only where it hardly matters.
_SECONDS_TO_START_A_GPU = 2.0
_CORES_IN_A_GPU = 300
_SECONDS_PER_REPLAY, _SECONDS_PER_OBJECT = 1e-4, 3e-4


def choose_devices(requested: str, remote: bool = False) -> list[str]:
    """The devices that `--device` allows. With auto, a job may still go to the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", requested):
        raise InputError(f"--device {requested}: choose auto, cpu, cuda or cuda:N.")
    if remote or requested == "cpu":
        return ["cpu" if requested == "auto" else requested]
    # Counting does not start CUDA, after which workers could no longer be forked.
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if requested == "auto":
        return gpus or ["cpu"]
    if not gpus or (requested != "cuda" and requested not in gpus):
        found = f"only {', '.join(gpus)}" if gpus else "no GPU"
        raise InputError(f"--device {requested}: torch sees {found} here. Use --device cpu or auto.")
    return gpus if requested == "cuda" else [requested]


def gpu_pays(task: Task, batch_size: BatchSize, runs: Iterable[tuple[int, bool]]) -> bool:
    """Whether a GPU should finish sooner than this machine's cores.

    Args:
        task: The problem and the budget.
        batch_size: The usual one.
        runs: For each optimizer, its number of runs and whether it is a native rule.
    """
    effort, batch = task.shape.effort, task.samples_in(batch_size)
    steps, on_cpu, on_gpu = task.steps_at(batch), 0.0, _SECONDS_TO_START_A_GPU
    for count, native in runs:
        seconds = count * task.rough_seconds(batch)
        # torch.optim classes take their steps in Python, which on a CPU all cores share.
        objects = 0 if native else count * steps * _SECONDS_PER_OBJECT
        on_cpu += (seconds + objects) / cores()
        on_gpu += seconds / _CORES_IN_A_GPU + objects + steps * _SECONDS_PER_REPLAY * (count if effort.overhead else 1)
    return on_gpu < on_cpu and torch.cuda.is_available()

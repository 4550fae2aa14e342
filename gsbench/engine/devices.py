"""The machine that runs a chunk: which devices there are, which suits a job, and their numerical switches."""

import os
import platform
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch

import gsbench
from gsbench.core.errors import InputError
from gsbench.core.oracle import BatchSize
from gsbench.core.switches import cuda_numerics
from gsbench.engine.identity import source_digest
from gsbench.recipe.specs import RunSetup


@cache
def cores() -> int:
    """The cores that this process may use, in a container or a cluster job too."""
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def configured(device: str, threads: int | None, precision: str, strict: bool = False) -> Iterator[None]:
    """Sets torch's global switches for a block, and puts them back. `strict` is as for `cuda_numerics`."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads or cores())
        if device.startswith("cuda"):
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only with this.
            stack.enter_context(cuda_numerics(precision != "full", strict))
        yield


def fault_of(device: str) -> str | None:
    """Why no kernel runs on a GPU: this build of torch does not support it, or an earlier kernel has failed there."""
    if device == "cpu":
        return None
    try:
        torch.ones((), device=device).add_(1).item()
    except torch.OutOfMemoryError:
        return None
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return None


def provenance(device: str) -> dict[str, Any]:
    return {
        "gsbench": gsbench.__version__,
        "source": source_digest(),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "device": device,
        "hardware": torch.cuda.get_device_name(device) if device.startswith("cuda") else platform.machine(),
        "threads": torch.get_num_threads(),
    }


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


def gpu_pays(setup: RunSetup, batch_size: BatchSize, runs: Iterable[tuple[int, bool]]) -> bool:
    """Whether a GPU should finish sooner than this machine's cores.

    Args:
        setup: The problem and the budget.
        batch_size: The usual one.
        runs: For each optimizer, its number of runs and whether it is a native rule.
    """
    cost_model = setup.info.cost_model
    batch = setup.samples_in(batch_size)
    steps = setup.steps_at(batch)
    on_cpu = 0.0
    on_gpu = _SECONDS_TO_START_A_GPU
    for count, native in runs:
        seconds = count * setup.rough_seconds(batch)
        # torch.optim classes take their steps in Python, which on a CPU all cores share.
        objects = 0 if native else count * steps * _SECONDS_PER_OBJECT
        on_cpu += (seconds + objects) / cores()
        on_gpu += (
            seconds / _CORES_IN_A_GPU + objects + steps * _SECONDS_PER_REPLAY * (count if cost_model.overhead else 1)
        )
    return on_gpu < on_cpu

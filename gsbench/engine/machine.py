"""The machine that a chunk runs on: its devices, threads and numerical switches."""

import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch

import gsbench
from gsbench.engine.identity import source_digest


@cache
def cores() -> int:
    """The cores that this process may use, in a container or a cluster job too."""
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def configured(device: str, threads: int | None, precision: str) -> Iterator[None]:
    """Sets torch's global switches for a block, and puts them back."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads or cores())
        if device.startswith("cuda"):
            # cuDNN's own defaults are TF32 and whichever algorithm is fastest today.
            tf32 = precision != "full"
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=tf32))
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("high" if tf32 else "highest")
        yield


def keep_freed_memory() -> None:
    """glibc hands each large block back to the system, and a step then pays to fault it in again."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        import ctypes

        trim_threshold, mmap_max = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 2**30)
        mallopt(mmap_max, 0)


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

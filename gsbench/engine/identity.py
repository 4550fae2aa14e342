"""Names a run by a hash of everything that decides it."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gsbench.core.digest import digest, digest_bytes, sha256
from gsbench.planning.problems import build_problem
from gsbench.planning.specs import OptimizerSpec, Task

_DECIDING_FOLDERS = ("core", "data", "engine", "instances", "optimizers", "problems", "replay", "stepping")


@cache
def source_digest() -> str:
    package = Path(__file__).parents[1]
    return digest([sha256(file) for name in _DECIDING_FOLDERS for file in sorted((package / name).glob("*.py"))])


def family(task: Task, setting: OptimizerSpec, copy: int = 0) -> str:
    """What a setting's runs share with others of the same optimizer. It prefixes their files.

    Args:
        task: The problem and the conditions.
        setting: Any setting of the optimizer.
        copy: Tells apart copies of one plug-in in different folders, which may read different files beside them.
    """
    code = [source_digest(), str(torch.__version__), np.__version__, setting.component.name, setting.component.code]
    recorded = [task.evaluations, task.metrics, task.timed, task.replay]
    return digest([task.problem.key, task.conditions, recorded, task.threads, task.device, code, copy])


def _bytes_of(value: Any) -> Iterator[bytes | memoryview]:
    """The content of arrays, in whatever tuples, lists and mappings they come."""
    if isinstance(value, Mapping):
        yield from _bytes_of(list(value.items()))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _bytes_of(item)
    elif isinstance(value, str | bytes | int | float):
        yield ascii(value).encode()
    elif isinstance(value, np.memmap):  # It may be larger than memory, and its file is among the plug-in's inputs.
        yield f"{value.shape}{value.dtype}".encode()
    elif isinstance(value, torch.Tensor) and value.layout != torch.strided:
        entries = value.to_sparse_coo().coalesce()
        yield from _bytes_of([tuple(value.shape), entries.indices(), entries.values()])
    elif isinstance(value, torch.Tensor):  # As bytes, since NumPy has no bfloat16.
        yield f"{value.shape}{value.dtype}".encode()
        yield value.detach().cpu().resolve_conj().contiguous().view(-1).view(torch.uint8).numpy().data
    elif hasattr(value, "tocoo"):  # A sparse matrix of SciPy's.
        entries = value.tocoo()
        yield from _bytes_of([value.shape, entries.row, entries.col, entries.data])
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
        yield f"{array.shape}{array.dtype}".encode()
        yield from _bytes_of(array.tolist()) if array.dtype.hasobject else [array.tobytes()]


def seed_keys(task: Task, seeds: Sequence[int]) -> list[str]:
    """Compiled libraries read files unseen, so the data that a plug-in builds is hashed too."""
    if not task.problem.component.code:
        return [str(seed) for seed in seeds]
    keys = []
    with task.problem.plugins.running():
        problem = build_problem(task.problem)
        for seed in seeds:
            arrays: Any = "failed"
            with suppress(Exception):  # The run meets the same error, and reports it.
                data = problem.data_for(seed)
                arrays = (data.train, data.validation, data.test, data.start)
            content = hashlib.sha256()
            for part in _bytes_of(arrays):
                content.update(part)
            keys.append(f"{seed} {content.hexdigest()}")
    return keys


def run_ids(family_name: str, setting: OptimizerSpec, keys: Sequence[str]) -> list[str]:
    return [digest_bytes(f"{family_name} {setting.key} {key}".encode()) for key in keys]

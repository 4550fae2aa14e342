"""Names a run by a hash of everything that decides it."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

from gsbench.core.digest import digest, digest_bytes, sha256
from gsbench.planning.problems import build_problem
from gsbench.planning.specs import OptimizerSpec, Task

_DECIDING_FOLDERS = ("core", "data", "engine", "instances", "optimizers", "problems", "replay")


@cache
def source_digest() -> str:
    package = Path(__file__).parents[1]
    return digest([sha256(file) for name in _DECIDING_FOLDERS for file in sorted((package / name).glob("*.py"))])


def family(task: Task, setting: OptimizerSpec) -> str:
    """What a setting's runs share with others of the same optimizer. It prefixes their files."""
    code = [source_digest(), str(torch.__version__), np.__version__, setting.component.name, setting.component.code]
    return digest([task.problem.key, task.conditions, task.metrics, task.timed, task.threads, task.device, code])


def seed_keys(task: Task, seeds: Sequence[int]) -> list[str]:
    """A plug-in can read files that no setting names, so the data that it builds is hashed too."""
    if not task.problem.component.code:
        return [str(seed) for seed in seeds]
    problem, keys = build_problem(task.problem), []
    for seed in seeds:
        content = hashlib.sha256()
        try:
            data = problem.data_for(seed)
            for array in (*data.train, *data.validation, *data.test, data.start):
                if array is not None:
                    values = array.numpy(force=True) if isinstance(array, torch.Tensor) else np.asarray(array)
                    content.update(f"{values.shape}{values.dtype}".encode() + values.tobytes())
        except Exception:  # The run meets the same error, and reports it.
            content.update(b"failed")
        keys.append(f"{seed} {content.hexdigest()}")
    return keys


def run_ids(family_name: str, setting: OptimizerSpec, keys: Sequence[str]) -> list[str]:
    return [digest_bytes(f"{family_name} {setting.key} {key}".encode()) for key in keys]

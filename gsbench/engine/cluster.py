"""Runs jobs on a Dask cluster that shares no disk with this machine."""

import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from gsbench.core.digest import files_under
from gsbench.core.errors import ExecutionError, InputError
from gsbench.engine.identity import source_digest
from gsbench.engine.machine import keep_freed_memory
from gsbench.engine.runner import Job, run_job
from gsbench.loading.registry import Component
from gsbench.planning.specs import OptimizerSpec

# torch's thread count and generators are global, so a worker's threads take turns.
_one_job_at_a_time = threading.Lock()


def _moved(path: Path, root: Path) -> Path:
    return root.joinpath(*path.parts[1:])


class _Files(WorkerPlugin):
    """Lays the plug-ins and data out on every worker, those that join later too."""

    def __init__(self, name: str, paths: set[Path]) -> None:
        self.name = name
        self._contents = {file: file.read_bytes() for path in paths for file in files_under(path)}

    def setup(self, worker: Any) -> None:
        for path, content in self._contents.items():
            copy = _moved(path, Path(worker.local_directory) / self.name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)

    def teardown(self, worker: Any) -> None:
        import shutil

        shutil.rmtree(Path(worker.local_directory) / self.name, ignore_errors=True)


def _is_file(component: Component) -> bool:
    return component.reference.rpartition(":")[0].endswith(".py")


def _needed_files(job: Job) -> set[Path]:
    task = job.chunk.task
    settings = filter(None, (job.chunk.settings[0], task.warm_start))
    components = [task.problem.component, *(setting.component for setting in settings)]
    sources = {file for component in components if _is_file(component) for file in component.files}
    return sources | {task.problem.params[key] for key in task.problem.data}


def _relocated(job: Job, root: Path) -> Job:
    def component(original: Component) -> Component:
        if not _is_file(original):
            return original
        file, _, name = original.reference.rpartition(":")
        return replace(original, reference=f"{_moved(Path(file), root)}:{name}")

    def setting(original: OptimizerSpec) -> OptimizerSpec:
        return replace(original, component=component(original.component))

    task, problem = job.chunk.task, job.chunk.task.problem
    params = problem.params | {key: _moved(problem.params[key], root) for key in problem.data}
    problem = replace(problem, component=component(problem.component), params=params)
    task = replace(task, problem=problem, warm_start=task.warm_start and setting(task.warm_start))
    chunk = replace(job.chunk, task=task, settings=list(map(setting, job.chunk.settings)))
    return replace(job, chunk=chunk, checkpoints=None)


def _run_on_worker(job: Job, device: str, files: str, source: str) -> bytes:
    if source != source_digest():
        raise ExecutionError("a Dask worker has another version of gsbench. Install the same one everywhere.")
    keep_freed_memory()
    with _one_job_at_a_time:
        return run_job(_relocated(job, Path(get_worker().local_directory) / files), device)


def run_on_cluster(jobs: Sequence[Job], device: str, address: str) -> Iterator[tuple[Job, bytes]]:
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"--scheduler {address}: no Dask scheduler answers there.") from None
    files = _Files(f"gsbench-{uuid.uuid4().hex}", set().union(*map(_needed_files, jobs)))
    with client:
        if not client.nthreads():
            print(f"Waiting for workers to join {address}.", file=sys.stderr)
        client.register_plugin(files)
        try:
            futures = {
                client.submit(_run_on_worker, job, device, files.name, source_digest(), pure=False): job for job in jobs
            }
            for future, content in as_completed(futures, loop=client.loop, with_results=True):
                yield futures.pop(future), content
                future.release()
        except (KilledWorker, OSError) as error:
            raise ExecutionError(f"the cluster failed ({error}). Run the same command to go on.") from None
        finally:
            if client.status == "running":
                client.unregister_worker_plugin(files.name)

"""Runs jobs in this process or in local workers, and yields each result as it finishes."""

import gc
import math
import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import torch

from gsbench.core.errors import ExecutionError
from gsbench.core.forking import OpenFile, files_being_read, signals_held, start_child
from gsbench.core.memory import tune_allocator
from gsbench.engine.devices import cores, fault_of
from gsbench.engine.runner import Job, Result, run_job, run_jobs

# Told a job, the share of it that is done, and the seconds that all of it should take.
JobObserver = Callable[[Job, float, float], None]

# Below these totals, starting workers costs more than it saves.
_SECONDS_WORTH_FORKING = 0.1
_SECONDS_WORTH_SPAWNING = 15.0
_RESTARTS = 2


def start_worker(parent: int, on_cpu: bool = False, inherited: Sequence[OpenFile] = ()) -> None:
    if on_cpu:
        _hide_gpus()
    start_child(parent, inherited)
    tune_allocator()
    gc.freeze()  # loky collects garbage, which would copy every page that a fork shares with its parent.
    from joblib.externals.loky import process_executor

    # loky replaces a worker that has grown by 300 MB, and warns. Here that is data which the next job needs.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf


def _can_fork(jobs: Sequence[Job]) -> bool:
    """A fork saves importing torch again, but OpenMP's and CUDA's threads do not survive it."""
    single_threaded = all(job.chunk.threads == 1 and job.chunk.setup.device == "cpu" for job in jobs)
    return sys.platform == "linux" and single_threaded and (not torch.cuda.device_count() or _fork_works())


def _hide_gpus() -> None:
    """Autograd would start CUDA in each worker, which takes seconds."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _try_autograd() -> None:
    _hide_gpus()
    try:
        torch.ones((), requires_grad=True).exp().backward()
        os._exit(torch.cuda.is_available())
    finally:
        os._exit(1)


def _fork_works() -> bool:
    """Beside a GPU it does until this process has started CUDA or autograd's threads. Only a child can tell."""
    child = multiprocessing.get_context("fork").Process(target=torch.enable_grad()(_try_autograd))
    child.start()
    child.join()
    return child.exitcode == 0


def _slots(jobs: Sequence[Job], devices: Sequence[str], requested: int | None) -> list[str]:
    """The device of each worker."""
    if any(job.chunk.setup.timed for job in jobs):
        return [devices[0]]
    on_cpu = devices[0] == "cpu"
    room = max(1, cores() // max(job.chunk.threads or cores() for job in jobs)) if on_cpu else cores()
    if requested is None:
        worthwhile = _SECONDS_WORTH_FORKING if _can_fork(jobs) else _SECONDS_WORTH_SPAWNING
        pays = sum(job.chunk.rough_seconds for job in jobs) > worthwhile
        requested = (room if on_cpu else len(devices)) if pays else 1
    return [devices[index % len(devices)] for index in range(min(requested, room, len(jobs)))]


class Pool:
    """Worker processes. On CPUs they can be kept from one batch of jobs to the next, as between tuning's rounds."""

    def __init__(self) -> None:
        self._executor: Any = None
        self._kind: tuple[Any, ...] = ()
        self._keeps = False

    def open(self, jobs: Sequence[Job], slots: Sequence[str]) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        kind = (*slots, _can_fork(jobs))
        if kind != self._kind:
            self.close()
            context = multiprocessing.get_context("fork") if kind[-1] else None
            inherited = files_being_read() if context else []
            start = {"initializer": start_worker, "initargs": (os.getpid(), slots[0] == "cpu", inherited)}
            self._executor = ProcessPoolExecutor(len(slots), context=context, **start)
            self._kind = kind
        return self._executor

    def release(self, sound: bool) -> None:
        """Ends a batch. The workers stay only if they are being kept, and the batch ended as it should."""
        if not (sound and self._keeps and self._kind[0] == "cpu"):
            self.close(kill=not sound)

    def close(self, kill: bool = False) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=kill)
        self._executor = None
        self._kind = ()

    @contextmanager
    def kept(self) -> Iterator[None]:
        self._keeps = True
        try:
            yield
        finally:
            self._keeps = False
            self.close()


def _run_here(waiting: deque[Job], device: str, observer: JobObserver) -> Iterator[tuple[Job, Result]]:
    """Takes jobs from `waiting`, for as long as this process can use the device."""
    if fault_of(device):
        return
    for job, result in run_jobs(list(waiting), device, observer):
        del waiting[next(place for place, other in enumerate(waiting) if other is job)]
        yield job, result
        if fault_of(device):
            return


def _run_in_workers(waiting: deque[Job], slots: list[str], workers: Pool) -> Iterator[tuple[Job, Result]]:
    """Takes jobs from `waiting`, until a worker dies or loses its device. Those that were running go back."""
    pool = workers.open(waiting, slots)
    # On CPUs a second job per worker waits in the queue, so that none idles while a result is stored.
    free = slots * (2 if slots[0] == "cpu" else 1)
    running: dict[Future[tuple[Result, bool]], tuple[Job, str]] = {}
    is_lost = False
    try:
        while running or (waiting and not is_lost):
            while waiting and free and not is_lost:
                with signals_held():  # The first job starts the workers.
                    future = pool.submit(run_job, waiting[0], free[-1])
                running[future] = (waiting.popleft(), free.pop())
            import_module("scipy.stats")  # The verdict will need it, and until then this process only waits.
            done = wait(running, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda future: bool(future.exception())):
                result, has_lost_its_device = future.result()
                is_lost |= has_lost_its_device
                job, device = running.pop(future)
                free.append(device)
                yield job, result
    finally:
        workers.release(sound=not (waiting or running or is_lost))
        waiting.extendleft(job for job, _ in running.values())


def run_locally(
    jobs: Sequence[Job], devices: Sequence[str], requested: int | None, observer: JobObserver, workers: Pool
) -> Iterator[tuple[Job, Result]]:
    slots = _slots(jobs, devices, requested)
    waiting = deque(jobs)
    if len(slots) == 1:
        yield from _run_here(waiting, slots[0], observer)
    deaths = 0
    while waiting and deaths <= _RESTARTS:
        try:
            yield from _run_in_workers(waiting, slots, workers)
        except BrokenExecutor:
            deaths += 1
    if not waiting:
        return
    raise ExecutionError(
        "workers keep dying, most often for lack of memory. What was finished is kept; run the same "
        "command with --jobs 1 to go on."
    )

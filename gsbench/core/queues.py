"""Where work is issued. This file is all that the engine knows of CUDA's streams and graphs."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from gsbench.core.problem import Placement
from gsbench.core.randomness import generators

# Told the seed of its random numbers.
Replay = Callable[[int], None]


class Queue:
    """Runs work at once, as a CPU does."""

    captures = False

    @contextmanager
    def issuing(self) -> Iterator[None]:
        """Work in this block follows what was issued before it, and may run beside what comes after."""
        yield

    def join(self) -> None:
        """What is issued from now on follows this queue's work."""

    @contextmanager
    def forbidding_waits(self) -> Iterator[None]:
        """In this block it is an error for the host to wait for the device."""
        yield

    def capture(self, function: Callable[[], Any]) -> tuple[Replay, Any]:
        """Record a call without running it. Returns the replay, and the results that each replay refills."""
        raise NotImplementedError

    def release(self) -> None:
        """Frees the memory of all that was captured. None of it is replayed again."""


class CudaQueue(Queue):
    captures = True

    def __init__(self, device: str) -> None:
        self._stream = torch.cuda.Stream(device)
        self._default = generators(device)[-1]
        # Queues run at the same time, so each needs its own memory and its own generator.
        self._pool, self._generator = torch.cuda.graph_pool_handle(), self._default.clone_state()
        self._graphs: list[torch.cuda.CUDAGraph] = []

    @contextmanager
    def issuing(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
        with torch.cuda.stream(self._stream):
            yield

    def join(self) -> None:
        torch.cuda.current_stream(self._stream.device).wait_stream(self._stream)

    @contextmanager
    def forbidding_waits(self) -> Iterator[None]:
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(before)

    def capture(self, function: Callable[[], Any]) -> tuple[Replay, Any]:
        graph = torch.cuda.CUDAGraph()
        generator = self._generator
        self._graphs.append(graph)  # The pool lasts only as long as a graph that uses it.
        free, total = torch.cuda.mem_get_info(self._stream.device)
        if free < total / 2:  # Earlier graphs' memory cannot be handed back once the capture has begun.
            torch.cuda.empty_cache()
        with ExitStack() as stack:
            if gc.isenabled():  # Collecting another graph would end the capture.
                gc.disable()
                stack.callback(gc.enable)
            stack.callback(self._default.graphsafe_set_state, self._default.graphsafe_get_state())
            self._default.graphsafe_set_state(generator)
            # cuBLAS keeps a workspace for each stream. The graph must get its own, from its own pool.
            torch._C._cuda_clearCublasWorkspaces()
            stack.callback(torch._C._cuda_clearCublasWorkspaces)
            graph.capture_begin(self._pool)
            stack.callback(graph.capture_end)
            results = function()

        def replay(seed: int) -> None:
            generator.manual_seed(seed)
            graph.replay()

        return replay, results

    def release(self) -> None:
        self._stream.synchronize()
        self._graphs.clear()
        self._pool = torch.cuda.graph_pool_handle()


def open_queue(placement: Placement) -> Queue:
    return CudaQueue(placement.device) if placement.replay and placement.device.startswith("cuda") else Queue()

"""The engine's oracle: draws batches, evaluates them and counts what they cost."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from gsbench.core.oracle import MAIN, Batch, BatchSize
from gsbench.core.problem import Instance
from gsbench.core.randomness import Stream
from gsbench.core.vector import Lane, Lanes, Vector
from gsbench.engine.step_cost import clock
from gsbench.engine.trace import Trace

COUNTERS = ("steps", "samples", "main_samples", "gradients")


def _key(prefix: str, stream: str, drawn: int) -> str:
    return f"{prefix}/{stream}/{drawn}"


class CountingOracle:
    """Costs are per lane. `prefix` names a set of streams independent of any other prefix's."""

    def __init__(
        self, instance: Instance, shuffle: bool = False, prefix: str = "", micro_batch_size: int | None = None
    ) -> None:
        self._instance, self._shuffle, self._prefix = instance, shuffle, prefix
        self._streams: dict[str, Stream] = {}
        self._micro_batch_size = micro_batch_size
        self._has_advanced = self._has_traced = False
        self._main_size: BatchSize = 0
        self._alike = 0
        self.trace: Trace | None = None
        self.steps = self.samples = self.main_samples = self.gradients = 0
        self.unused: Sequence[tuple[Lane, int]] = ()
        self.periods: set[int] = set()
        """What the rule has asked of `every`."""

    def stream(self, name: str) -> Stream:
        if name not in self._streams:
            make_block = partial(self._instance.draws, shuffle=self._shuffle)
            self._streams[name] = Stream(self._instance.seeds, f"{self._prefix}/{name}", make_block)
        return self._streams[name]

    @property
    def positions(self) -> dict[str, int]:
        return {name: stream.position for name, stream in self._streams.items()}

    def _take(self, stream: str, count: int) -> Tensor:
        return self.stream(stream).take(count)

    def every(self, period: int) -> bool:
        self.periods.add(period)
        return self.steps % period == 0

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        count = self._instance.size if size == "full" else size
        draws = None if size == "full" else self._take(stream, count)
        # A main batch's randomness is the same for methods that draw other batches beside it.
        drawn = self.main_samples if stream == MAIN else self.samples
        content = self._instance.batch(draws, _key(self._prefix, stream, drawn))
        if self._micro_batch_size and self._micro_batch_size < count:
            content = self._instance.in_micro_batches(content, self._micro_batch_size)
        self.samples += count
        if stream == MAIN:
            self.main_samples += count
            if self._instance.keeps_state:
                self._foresee(size)
        return Batch(count, stream, content)

    def _foresee(self, size: BatchSize) -> None:
        """After two main batches of one size, more of that size are likely."""
        self._alike = self._alike + 1 if size == self._main_size else 1
        self._main_size = size
        if self._alike == 2 and size != "full":
            stream, prefix = copy(self.stream(MAIN)), self._prefix
            starts = itertools.count(self.main_samples, size)
            self._instance.expect((stream.take(size), _key(prefix, MAIN, drawn)) for drawn in starts)

    def finish_step(self) -> None:
        self.steps += 1
        self.begin_step()

    def begin_step(self) -> None:
        self._has_advanced = self._has_traced = False

    def _charge(self, batch: Batch) -> bool:
        """Counts an evaluation, and says whether it advances running statistics."""
        self.gradients += batch.size
        if batch.stream != MAIN or (self._has_advanced and not batch.always_advances):
            return False
        self._has_advanced = True
        return True

    def _leave_trace(self, gradient: Lanes, batch: Batch, loss: Tensor | None) -> None:
        if self.trace and batch.stream == MAIN and not self._has_traced:
            self._has_traced = True
            with torch.no_grad():
                norm = gradient.norm()
                self.trace.add_step(norm, loss.detach() if loss is not None and self._instance.is_network else None)
            if not (gradient.values.requires_grad or gradient.values.is_inference()):  # The latter has no version.
                gradient.known_norm = (norm, gradient.values._version)

    def _noted(self, gradient: Lanes, batch: Batch, loss: Tensor | None = None) -> Lanes:
        self._leave_trace(gradient, batch, loss)
        if batch.stream == MAIN and (gradient.irregular or self.unused):
            lanes = gradient.irregular.items()
            self.unused = [(lane, index) for lane, own in lanes for index, part in own.items() if part is None]
        return gradient

    def gradient(self, w: Vector, batch: Batch) -> Lanes:
        if self._instance.is_network:
            return self._evaluated(cast(Lanes, w), batch)[1]
        return self._noted(self._instance.gradient(cast(Lanes, w), batch.content, self._charge(batch)), batch)

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Lanes]:
        if w.parts[0].requires_grad:
            return self._with_graph(cast(Lanes, w), batch)
        return self._evaluated(cast(Lanes, w), batch)

    def _evaluated(self, w: Lanes, batch: Batch) -> tuple[Tensor, Lanes]:
        loss, gradient = self._instance.loss_and_gradient(w, batch.content, self._charge(batch))
        return loss, self._noted(gradient, batch, loss)

    def _with_graph(self, w: Lanes, batch: Batch) -> tuple[Tensor, Lanes]:
        """Each later backward pass through the result, such as a Hessian-vector product, costs a gradient."""

        def charge(_: Tensor) -> None:
            self.gradients += batch.size

        loss = self._instance.loss(w, batch.content, self._charge(batch))
        (gradient,) = torch.autograd.grad(loss.sum(), w.values, create_graph=True)
        w.values.register_hook(charge)
        found = Lanes(gradient.clone(), w.layout)
        self._leave_trace(found, batch, loss)
        return loss, found

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COUNTERS} | {
            "positions": self.positions,
            "periods": sorted(self.periods),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name in COUNTERS:
            setattr(self, name, saved[name])
        for name, position in saved["positions"].items():
            self.stream(name).position = position
        self.periods = set(saved["periods"])


class TimedOracle(CountingOracle):
    seconds = 0.0
    """Spent on batches and gradients. The rest of a step is the optimizer's."""

    @contextmanager
    def _timing(self) -> Iterator[None]:
        device = self._instance.placement.device
        began = clock(device)
        yield
        self.seconds += clock(device) - began

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        with self._timing():
            return super().draw(size, stream)

    def gradient(self, w: Vector, batch: Batch) -> Lanes:
        with self._timing():
            return super().gradient(w, batch)

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Lanes]:
        with self._timing():
            return super().loss_and_gradient(w, batch)

    def _leave_trace(self, gradient: Lanes, batch: Batch, loss: Tensor | None) -> None:
        """A rule that needs the norm pays for it."""
        super()._leave_trace(gradient, batch, loss)
        gradient.forget_norm()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"seconds": self.seconds}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        self.seconds = saved["seconds"]

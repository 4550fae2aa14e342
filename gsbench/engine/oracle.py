"""The engine's oracle: draws batches, evaluates them and counts what they cost."""

from typing import Any

from torch import Tensor

from gsbench.core.oracle import MAIN, Batch, BatchSize
from gsbench.core.problem import Instance
from gsbench.core.streams import Stream
from gsbench.core.vector import Vector

_COUNTERS = ("steps", "samples", "main_samples", "gradients")


class CountingOracle:
    """Costs are per lane. `prefix` names a set of streams independent of any other prefix's."""

    def __init__(self, instance: Instance, shuffle: bool = False, prefix: str = "") -> None:
        self._instance, self._shuffle, self._prefix = instance, shuffle, prefix
        self._streams: dict[str, Stream] = {}
        self._advanced_at = -1
        self.steps = self.samples = self.main_samples = self.gradients = 0

    def _stream(self, name: str) -> Stream:
        if name not in self._streams:
            instance = self._instance
            self._streams[name] = Stream(
                instance.seeds, f"{self._prefix}/{name}", lambda rngs: instance.draws(rngs, self._shuffle)
            )
        return self._streams[name]

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        count = self._instance.size if size == "full" else size
        draws = None if size == "full" else self._stream(stream).take(count)
        content = self._instance.batch(draws, f"{self._prefix}/{stream}/{self.samples}")
        self.samples += count
        if stream == MAIN:
            self.main_samples += count
        return Batch(count, stream, content)

    def _charge(self, batch: Batch) -> bool:
        """Counts an evaluation, and says whether it is the step's first on a main batch."""
        self.gradients += batch.size
        if batch.stream != MAIN or self._advanced_at == self.steps:
            return False
        self._advanced_at = self.steps
        return True

    def gradient(self, w: Vector, batch: Batch) -> Vector:
        gradient = self._instance.gradient(self._instance.flatten(w), batch.content, self._charge(batch))
        return gradient if w.lanes else self._instance.unflatten(gradient)

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Vector]:
        instance = self._instance
        loss, gradient = instance.loss_and_gradient(instance.flatten(w), batch.content, self._charge(batch))
        return (loss, gradient) if w.lanes else (loss.reshape(()), instance.unflatten(gradient))

    def state_dict(self) -> dict[str, Any]:
        positions = {name: stream.position for name, stream in self._streams.items()}
        return {name: getattr(self, name) for name in _COUNTERS} | {"positions": positions}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for name in _COUNTERS:
            setattr(self, name, saved[name])
        for name, position in saved["positions"].items():
            self._stream(name).position = position

"""Shows that a call can be replayed, by trying it out and putting everything back.

The caller must already have seen a real call leave Python's state as it was. Otherwise a rehearsal
would itself count in the user's counters.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from gsbench.core.randomness import seeded
from gsbench.core.vector import copy_all
from gsbench.replay.queues import Queue, Replay
from gsbench.replay.watcher import NotReplayable, Watcher

log = logging.getLogger("gsbench.replay")

_SEED = 1


class Recording(NamedTuple):
    replay: Replay
    results: Any


def _close(found: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> bool:
    """Some kernels add in no fixed order, so two calls agree only to rounding. Lanes that diverged are left out."""
    checks = []
    for a, b in zip(found, expected, strict=True):
        if not a.is_floating_point():
            checks.append((a == b).all())
        elif a.numel():
            a, b = (values.nan_to_num(0, 0, 0).reshape(-1, *values.shape[-1:]) for values in (a, b))
            checks.append(((a - b).abs().amax(-1) <= tolerance * b.abs().amax(-1)).all())
    return bool(torch.stack(checks).all())


@dataclass
class Rehearsal:
    """Call its methods while `queue` is issuing."""

    queue: Queue
    state: Sequence[Tensor]
    """What a call changes in place."""
    device: torch.device

    @contextmanager
    def _undone(self, seed: int = _SEED) -> Iterator[None]:
        before = [torch.empty_like(tensor) for tensor in self.state]
        copy_all(before, self.state)
        try:
            with seeded(seed, str(self.device)):
                yield
        finally:
            copy_all(self.state, before)

    def _outcome(self, results: Any) -> list[Tensor]:
        """Copies of the results, and the state as one flat tensor for each type."""
        kinds = dict.fromkeys(tensor.dtype for tensor in self.state)
        state = [torch.cat([tensor.flatten() for tensor in self.state if tensor.dtype == kind]) for kind in kinds]
        return [leaf.clone() for leaf in tree_leaves(results) if isinstance(leaf, Tensor)] + state

    def _trace(self, function: Callable[[], Any]) -> list[Any]:
        watcher = Watcher(self.state, self.device)
        with self._undone(), self.queue.forbidding_waits(), watcher:
            function()
        return watcher.trace

    def is_steady(self, function: Callable[[], Any]) -> bool:
        """Whether two calls issue the same operations with the same constants, and read no values."""
        with _eager_on_failure():
            if self._trace(function) != self._trace(function):
                raise NotReplayable("two calls differ in their operations or constants")
            return True
        return False

    def record(self, function: Callable[[], Any], tolerance: float) -> Recording | None:
        """The recording of a steady function, if one replay gives what the call itself gives."""
        with _eager_on_failure():
            with self._undone():
                expected = self._outcome(function())
            # With other default generators, so that only the seed which a replay is told can give the same draws.
            with self._undone(_SEED + 1):
                recording = Recording(*self.queue.capture(function))
                recording.replay(_SEED)
                if not _close(self._outcome(recording.results), expected, tolerance):
                    raise NotReplayable("a replay differs from the call")
            return recording
        return None


@contextmanager
def _eager_on_failure() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (NotReplayable, Exception) as reason:
        log.info("Running eagerly: %s", reason)

"""Random streams, keyed by seed and name and never by a run's place among others."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor


def generator(seed: int, name: str, block: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), block)))


class Stream:
    """An endless row of draws for each seed, made in blocks. Its whole state is `position`."""

    def __init__(
        self, seeds: Sequence[int], name: str, make_block: Callable[[list[np.random.Generator]], Tensor]
    ) -> None:
        self.position = 0
        self._seeds, self._name, self._make_block = seeds, name, make_block
        self._number = 0
        self._block = self._make(0)

    def _make(self, number: int) -> Tensor:
        return self._make_block([generator(seed, self._name, number) for seed in self._seeds])

    def like(self, count: int) -> Tensor:
        """Valid draws in the shape that `take` would give, which leave the stream where it is."""
        return self._block[:, :1].repeat_interleave(count, 1)

    def take(self, count: int) -> Tensor:
        """The next `count` draws, as `[seeds, count, ...]`."""
        pieces = []
        while count:
            number, offset = divmod(self.position, self._block.shape[1])
            if number != self._number:
                self._number, self._block = number, self._make(number)
            length = min(count, self._block.shape[1] - offset)
            pieces.append(self._block.narrow(1, offset, length))
            self.position += length
            count -= length
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces, 1)

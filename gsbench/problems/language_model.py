"""A character-level language model, the setting in which generalized smoothness was first observed."""

from functools import cached_property
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from gsbench.core.errors import InputError
from gsbench.core.problem import Data
from gsbench.core.settings import Count, Share
from gsbench.data.files import read_text
from gsbench.problems.network import NetworkProblem
from gsbench.problems.splits import held_out


class _Network(nn.Module):
    def __init__(self, alphabet: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(alphabet, hidden)
        self.lstm = nn.LSTM(hidden, hidden, layers, batch_first=True)
        self.head = nn.Linear(hidden, alphabet)

    def forward(self, characters: Tensor) -> Tensor:
        logits: Tensor = self.head(self.lstm(self.embedding(characters))[0])
        return logits


class CharLSTM(NetworkProblem):
    """Next-character prediction by an LSTM on any text file. A sample is `window` characters.

    The end of the text is the validation split; `characters` keeps only that many from its start.
    Zhang, He, Sra and Jadbabaie, "Why Gradient Clipping Accelerates Training", 2020.
    """

    data: Path = Path("tinyshakespeare")
    characters: Count | None = None
    window: Count = 64
    hidden: Count = 128
    layers: Count = 1
    validation: Share = 0.1

    @cached_property
    def _windows(self) -> Data:
        text = read_text(self.data)[: self.characters]
        alphabet, codes = np.unique(np.frombuffer(text.encode("utf-32-le"), np.uint32), return_inverse=True)
        count = (len(codes) - 1) // self.window
        if count < 2:
            raise InputError(f"{self.data} is too short for two windows of {self.window} characters.")
        pairs = tuple(codes[shift : shift + count * self.window].reshape(count, -1) for shift in (0, 1))
        train, validation = held_out(pairs, self.validation, shuffle=False)
        return Data(train, validation=validation, truth=len(alphabet))

    def build(self, rng: np.random.Generator) -> Data:
        return self._windows

    def model(self, data: Data) -> nn.Module:
        return _Network(data.truth, self.hidden, self.layers)

    @property
    def generated_values(self) -> int:
        return 8 * self.layers * self.hidden**2

"""What a rule may ask for. The oracle alone counts costs, so no rule can miscount."""

from typing import Any, Literal, NamedTuple, Protocol

from torch import Tensor

from gsbench.core.settings import Count
from gsbench.core.vector import Vector

BatchSize = Count | Literal["full"]

MAIN = "main"


class Batch(NamedTuple):
    """Samples with all their randomness fixed: the same point on it gives the same gradient."""

    size: int
    stream: str
    content: Any


class Oracle(Protocol):
    steps: int
    """Steps finished so far."""

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        """The next batch of a named stream. Streams are independent of one another."""

    def gradient(self, w: Vector, batch: Batch) -> Vector:
        """The batch's mean gradient. Clone it to change it, or to keep it beyond this step."""

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Vector]:
        """The same with the batch's mean loss, at the same cost."""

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
    always_advances: bool = False
    """Whether every evaluation advances running statistics, and not only a step's first on its main batch."""


class Oracle(Protocol):
    steps: int
    """Steps finished so far."""

    def every(self, period: int) -> bool:
        """Whether `steps` is a multiple of `period`. Unlike an `if` on `steps`, it lets a GPU replay the step."""

    def draw(self, size: BatchSize, stream: str = MAIN) -> Batch:
        """The next batch of a named stream. Streams are independent of one another."""

    def gradient(self, w: Vector, batch: Batch) -> Vector:
        """The batch's mean gradient. Clone it to change it, or to keep it beyond this step."""

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Vector]:
        """The same with the batch's mean loss, at the same cost. If `w` requires grad, both keep their graph."""

"""What a problem's gradient costs. It is counted and not timed, so that every machine plans the same runs."""

from dataclasses import dataclass

SECONDS_PER_STEP = 5e-5
"""The Python of a step, which its lanes share."""
_SECONDS_PER_WORK = 6e-11
_SECONDS_PER_WEIGHT = 5e-10
_LARGE_WORK = 100_000


@dataclass(frozen=True)
class CostModel:
    work: int
    """Arithmetic for each sample. A linear model's is its number of weights."""
    activations: int = 0
    """Values that a forward pass makes for each sample."""
    overhead: float = 0.0
    """Rough seconds of Python for each lane. It is 0 where all lanes share their operations."""
    weights: int = 0
    """Weights that every step updates although `work` does not count them, as with sparse features."""

    def arithmetic(self, samples: float) -> float:
        """Rough seconds that one core computes for a gradient on this many samples."""
        return self.work * samples * _SECONDS_PER_WORK

    def seconds(self, samples: float) -> float:
        """Rough seconds that one more lane adds to a gradient on this many samples."""
        return self.overhead + self.arithmetic(samples) + self.weights * _SECONDS_PER_WEIGHT

    @property
    def large(self) -> bool:
        """Whether a pass over all samples is too dear to repeat freely."""
        return max(self.work, self.weights) >= _LARGE_WORK

"""A method whose true cost ratio to `clip_sgd` is known."""

from gsbench.core.oracle import Oracle
from gsbench.core.rule import Move, State
from gsbench.core.vector import Vector
from gsbench.optimizers.clipped import ClipSGD


class Wasteful(ClipSGD):
    """Clipped SGD that also pays for half a batch more and throws it away, so it needs 1.5 times the gradients."""

    def step(self, w: Vector, state: State, oracle: Oracle) -> Move:
        oracle.gradient(w, oracle.draw(int(self.batch_size) // 2, "wasted"))
        return super().step(w, state, oracle)

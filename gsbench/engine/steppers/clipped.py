"""`grad_clip`: a stage in front of any optimizer, which scales the gradients of its main batches."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from torch import Tensor

from gsbench.core.clipping import INDEPENDENT, GradClip, independent_size
from gsbench.core.oracle import MAIN, Batch, BatchSize
from gsbench.core.rule import Move, on_lanes
from gsbench.core.vector import Lane, Lanes, Scalar, Vector
from gsbench.engine.steppers.stepper import LaneOracle, OracleStage, Stepper, kept


class _ClippingOracle(OracleStage):
    """Serves one step. A norm from elsewhere is found once, and serves all of the step's evaluations."""

    def __init__(self, oracle: LaneOracle, stage: GradClip, batch_size: BatchSize, previous: Tensor | None) -> None:
        super().__init__(oracle)
        self._stage, self._batch_size, self._elsewhere = stage, batch_size, previous
        self.own_norm: Tensor | None = None
        self.record: dict[str, Any] = {}

    def _norm(self, w: Vector, gradient: Vector) -> Tensor:
        stage = self._stage
        if stage.norm == "same":
            return gradient.norm()
        if stage.norm == "previous" and self.own_norm is None:
            self.own_norm = gradient.norm()
        if self._elsewhere is None:
            # The first step has no previous one, so it draws a batch in its place.
            size = self._batch_size
            size = size if stage.norm == "previous" else independent_size(stage.independent_batch_size, size)
            self._elsewhere = self._oracle.gradient(w.map(Tensor.detach), self._oracle.draw(size, INDEPENDENT)).norm()
        return self._elsewhere

    def _clipped(self, w: Vector, batch: Batch, gradient: Vector) -> Vector:
        if batch.stream != MAIN:
            return gradient
        # Through `.data`, as in clip_grad_norm_, so that a second derivative is the loss's own.
        values = gradient.map(lambda part: part.data)
        norm = self._norm(w, values)
        scale, fired = self._stage.scale(norm)
        self.record = self.record or {"norm": norm, "clipped": fired}
        values.scale_(scale)
        for lane, found in cast(Lanes, gradient).irregular.items():
            for sparse in found.values():
                if sparse is not None:
                    sparse.mul_(scale[lane][0])
        return gradient

    def gradient(self, w: Vector, batch: Batch) -> Vector:
        return self._clipped(w, batch, self._oracle.gradient(w, batch))

    def loss_and_gradient(self, w: Vector, batch: Batch) -> tuple[Tensor, Vector]:
        loss, gradient = self._oracle.loss_and_gradient(w, batch)
        return loss, self._clipped(w, batch, gradient)


class ClippedStepper(Stepper):
    def __init__(self, inner: Stepper, stages: Sequence[GradClip], batch_size: BatchSize, w: Lanes) -> None:
        self._inner = inner
        self._stages = stages
        self._batch_size = batch_size
        self._like = w.values.new_empty((*w.values.shape[:2], 0))
        self._stage = on_lanes(stages, self._like)
        self._previous: Tensor | None = None
        self.replayable = inner.replayable

    def step(self, w: Lanes, oracle: LaneOracle, factor: Scalar) -> Move:
        clipping = _ClippingOracle(oracle, self._stage, self._batch_size, self._previous)
        move = self._inner.step(w, clipping, factor)
        if clipping.own_norm is not None:
            self._previous = clipping.own_norm
        return move._replace(**clipping.record)

    def point(self, w: Lanes) -> Lanes:
        return self._inner.point(w)

    def failures(self) -> Mapping[Lane, Exception]:
        return self._inner.failures()

    def keep(self, settings: Sequence[int]) -> None:
        self._inner.keep(settings)
        self._previous = kept(self._previous, settings, len(self._stages))
        self._stages = [self._stages[k] for k in settings]
        self._like = self._like[:, list(settings)]
        self._stage = on_lanes(self._stages, self._like)

    def state_dict(self) -> dict[str, Any]:
        return {"inner": self._inner.state_dict(), "previous": self._previous}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._inner.load_state_dict(saved["inner"])
        self._previous = saved["previous"]

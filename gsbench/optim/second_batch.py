"""The norm of a second batch's gradient in a user's loop, also under GradScaler and DistributedDataParallel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer

from gsbench.core.norm import global_norm

MISSING = (
    "This step needs a second, independent batch. Before step(), run:\n"
    "    with optimizer.independent_batch():\n"
    "        loss_on_another_batch.backward()"
)
# Too small to count in anyone's norm, and far from underflow after a division by any loss scale.
_MARK = 2.0**-50


def norm_of(gradients: Sequence[Tensor]) -> Tensor:
    """The norm of all the gradients together, sparse and complex ones among them."""
    dense = (gradient.coalesce().values() if gradient.is_sparse else gradient for gradient in gradients)
    return global_norm([torch.view_as_real(part.resolve_conj()) if part.is_complex() else part for part in dense])


def is_priming(optimizer: Optimizer) -> bool:
    """torch.distributed.checkpoint makes an optimizer lay out its state by a step with no rate and no gradient."""
    groups = optimizer.param_groups
    if any(group.get("lr") != 0 for group in groups):
        return False
    return not any(p.grad is not None and p.grad.any() for group in groups for p in group["params"])


class TakesIndependentBatch(Optimizer):
    """An optimizer whose step may use the gradient norm of a second batch.

    A GradScaler unscales and checks only what it finds in `param_groups`. So from the second batch until the step, a
    marker waits there. The scaler divides it by the loss scale, and finds it infinite if that batch overflowed.
    """

    _step_supports_amp_scaling = True
    _norm: Tensor | None = None
    _marker: Tensor | None = None

    @contextmanager
    def independent_batch(self, model: torch.nn.Module | None = None) -> Iterator[None]:
        """Gradients made inside this block give the next step its norm, and nothing else.

        It may come before or after the main batch, whose `.grad` it leaves as it was. Under a GradScaler, scale this
        loss as you do the main one.

        Args:
            model: Its buffers, such as BatchNorm's statistics, are left as they were too.
        """
        self._remove_marker()
        self._norm = self._marker = None
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        main_gradients = [parameter.grad for parameter in parameters]
        # A gradient that is a view, as of one of DDP's buckets, is overwritten by the next backward pass.
        exposed = [gradient for gradient in main_gradients if gradient is not None and gradient._is_view()]
        copies = [(tensor, tensor.clone()) for tensor in (*exposed, *(model.buffers() if model is not None else ()))]
        for parameter in parameters:
            parameter.grad = None
        try:
            yield
            found = [parameter.grad.detach() for parameter in parameters if parameter.grad is not None]
            if not found:
                raise RuntimeError("No gradient was made inside independent_batch(): call backward() in it.")
            self._norm = norm_of(found)
        finally:
            for parameter, gradient in zip(parameters, main_gradients, strict=True):
                parameter.grad = gradient
            for tensor, value in copies:
                tensor.data.copy_(value)
        self._marker = torch.zeros_like(self._norm)
        self._marker.grad = self._norm * 0 + _MARK
        self._place_marker()

    def _place_marker(self) -> None:
        if self._marker is not None:
            self.param_groups[-1]["params"].append(self._marker)

    def _remove_marker(self) -> None:
        for group in self.param_groups if self._marker is not None else ():
            group["params"][:] = [parameter for parameter in group["params"] if parameter is not self._marker]

    @contextmanager
    def _without_marker(self) -> Iterator[None]:
        self._remove_marker()
        try:
            yield
        finally:
            self._place_marker()

    def zero_grad(self, set_to_none: bool = True) -> None:
        with self._without_marker():
            super().zero_grad(set_to_none)

    def state_dict(self) -> dict[str, Any]:
        with self._without_marker():
            return super().state_dict()

    @torch.no_grad()
    def _survives_scaling(self) -> bool:
        """Does a GradScaler's part of the step: unscales the gradients, or says that the step must be skipped."""
        if not hasattr(self, "found_inf"):
            return True
        if self.found_inf:
            self._take_norm()
            return False
        scale = getattr(self, "grad_scale", None)
        if scale is not None:  # Otherwise `unscale_` has been called.
            for gradient in (p.grad for group in self.param_groups for p in group["params"] if p.grad is not None):
                gradient.div_(scale.to(gradient.device))
        if self._norm is not None and self._marker is not None and self._marker.grad is not None:
            self._norm = self._norm * (self._marker.grad / _MARK)
        return True

    def _take_norm(self) -> Tensor | None:
        """The second batch's norm, which serves one step only."""
        self._remove_marker()
        norm, self._norm, self._marker = self._norm, None, None
        return norm

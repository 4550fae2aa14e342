"""The clipping stage in front of any torch optimizer."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.optim.optimizer import Optimizer

from gsbench.core.clipping import GradClip
from gsbench.optim.second_batch import MISSING, TakesIndependentBatch, is_priming, norm_of
from gsbench.optim.settings import checked

# It is kept in the first parameter group, where every kind of checkpoint finds it.
_PREVIOUS = "previous_grad_norm"


def _of_the_optimizer(name: str) -> Any:
    """Looked up each time, since loading a checkpoint replaces it."""
    return property(lambda self: getattr(self.optimizer, name), lambda self, new: setattr(self.optimizer, name, new))


class GradClipped(TakesIndependentBatch):
    """Scales the gradients before an optimizer sees them, as `grad_clip` does in a recipe.

    g ← g / max(1, (n + delta)/clip)^beta

    With only `clip`, this is `clip_grad_norm_`. Use the wrapper wherever you would use the optimizer: they share their
    parameter groups, state and checkpoints.

    Args:
        optimizer: Any torch optimizer.
        clip: The norm above which gradients are scaled down.
        beta: From 0, which never scales, to 1, which scales down to `clip`.
        norm: Where n comes from. "same" is the norm of g. "independent" is that of the gradient made inside
            `independent_batch()`, which every step then needs. "previous" is that of the previous step's g; the first
            step takes an independent batch's if you give one, and otherwise its own.
        delta: Added to the norm.

    Example:
        >>> optimizer = GradClipped(torch.optim.AdamW(model.parameters()), clip=1, beta=2 / 3, norm="previous")
    """

    param_groups = _of_the_optimizer("param_groups")
    state = _of_the_optimizer("state")
    defaults = _of_the_optimizer("defaults")

    def __init__(
        self,
        optimizer: Optimizer,
        clip: float,
        beta: float = 1.0,
        norm: Literal["same", "independent", "previous"] = "same",
        delta: float = 1e-6,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"GradClipped wraps an optimizer, such as torch.optim.AdamW(parameters), not {optimizer!r}")
        self.optimizer = optimizer
        self.stage: GradClip = checked(GradClip, {"clip": clip, "beta": beta, "norm": norm, "delta": delta})
        self.__setstate__({})  # Sets up torch's hooks. Its constructor would replace the groups.

    def __getstate__(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer, "stage": self.stage}

    def __getattr__(self, name: str) -> Any:
        """The optimizer's own methods, such as the `train` and `eval` of a schedule-free one."""
        if name.startswith("_") or name in ("optimizer", "found_inf", "grad_scale"):
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.optimizer.add_param_group(param_group)

    def zero_grad(self, *arguments: Any, **options: Any) -> None:
        with self._without_marker():
            self.optimizer.zero_grad(*arguments, **options)

    def state_dict(self) -> dict[str, Any]:
        with self._without_marker():
            return self.optimizer.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._take_norm()
        self.optimizer.load_state_dict(state_dict)

    def _norm_from_elsewhere(self, gradients: list[Tensor], independent: Tensor | None) -> Tensor:
        if self.stage.norm == "independent":
            if independent is None:
                raise RuntimeError(MISSING)
            return independent
        own = norm_of(gradients)
        first = self.param_groups[0]
        previous: Tensor = first.get(_PREVIOUS, own * math.nan).to(own)
        first[_PREVIOUS] = own
        return previous.where(~previous.isnan(), own if independent is None else independent)

    @_disable_dynamo
    @torch.no_grad()
    def _clip(self, found: list[Tensor]) -> None:
        """`found` holds the step's norm from another batch once it is known. It serves all the step's evaluations."""
        independent = self._take_norm()
        gradients = [p.grad for group in self.param_groups for p in group["params"] if p.grad is not None]
        if self.stage.norm == "previous":
            self.param_groups[0].setdefault(_PREVIOUS, torch.tensor(math.nan, dtype=torch.float32))
        if not gradients or is_priming(self):
            return
        if self.stage.norm != "same" and not found:
            found.append(self._norm_from_elsewhere(gradients, independent))
        scale = self.stage.scale(found[0] if found else norm_of(gradients))[0]
        for gradient in gradients:  # Through `.data`, so that a second derivative stays the loss's own.
            if gradient.element_size() < 4 and not gradient.is_sparse:  # The factor may be too small for its type.
                gradient.data.copy_(gradient.float() * scale)
            else:
                (gradient if gradient.is_sparse else gradient.data).mul_(scale)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Clips and steps. With a `closure`, the gradients of each of its evaluations are clipped."""
        found: list[Tensor] = []
        if closure is None:
            if not self._survives_scaling():
                return None
            self._clip(found)
            return self.optimizer.step()

        def clipped_closure() -> Any:
            loss = closure()
            self._clip(found)
            return loss

        self._remove_marker()
        return self.optimizer.step(clipped_closure)

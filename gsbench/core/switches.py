"""Sets torch's global switches for a block, and puts them back.

Once anyone has set an `fp32_precision`, torch's older switches and `cudnn.flags` raise. So they are never used.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def switched(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def cuda_numerics(tf32: bool, strictly_repeatable: bool) -> Iterator[None]:
    """CUDA's own defaults are TF32 in places, and whichever algorithm is fastest today.

    Args:
        tf32: Whether matrix products may round their inputs.
        strictly_repeatable: Makes an operation raise if it has no deterministic form. Only then does attention use its.
    """
    backends: Any = torch.backends
    with ExitStack() as stack:
        for owner in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
            stack.enter_context(switched(owner, "fp32_precision", "tf32" if tf32 else "ieee"))
        stack.enter_context(switched(backends.cudnn, "deterministic", True))
        stack.enter_context(switched(backends.cudnn, "benchmark", False))
        stack.enter_context(switched(torch.utils.deterministic, "fill_uninitialized_memory", False))
        stack.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        torch.use_deterministic_algorithms(True, warn_only=not strictly_repeatable)
        yield

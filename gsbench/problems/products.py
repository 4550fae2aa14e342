"""The large matrix products, which are most of a run's arithmetic.

On an AMD processor, torch's default float32 product can run at half the rate of oneDNN's, which torch also
ships. With AVX2 the default is the faster, so oneDNN serves only where there is AVX-512. Both are plain float32.
"""

from typing import Any

import torch
from torch import Tensor

from gsbench.problems.instances.sparse import Features

# oneDNN takes tens of microseconds to set a product up.
_WORTH_ONEDNN = 2**22
_ONEDNN_IS_FASTER = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, matrix: Tensor) -> Any:
        ctx.save_for_backward(rows, matrix)
        return torch.ops.mkldnn._linear_pointwise(rows, matrix, None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor]:
        rows, matrix = ctx.saved_tensors
        return times_transposed(outer, matrix.mT), times_transposed(outer.mT, rows.mT)


def times(lanes: Tensor, matrix: Features) -> Tensor:
    """lanes @ matrix, for each seed's batch."""
    return torch.bmm(lanes, matrix) if isinstance(matrix, Tensor) else matrix.premultiplied(lanes)


def times_all(lanes: Tensor, matrix: Features) -> Tensor:
    """lanes @ matrix, for all of each seed's samples."""
    return times_transposed(lanes, matrix.mT) if isinstance(matrix, Tensor) else matrix.premultiplied(lanes)


def _suits_onednn(rows: Tensor, matrix: Tensor) -> bool:
    return (
        _ONEDNN_IS_FASTER
        and rows.shape[-2] * matrix.shape[-2:].numel() >= _WORTH_ONEDNN
        and rows.is_cpu
        and rows.dtype == matrix.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


def times_transposed(rows: Tensor, matrix: Tensor) -> Tensor:
    """rows @ matrix.mT, with or without a first axis of seeds."""
    if rows.ndim == 3 and len(rows) == 1:
        return times_transposed(rows[0], matrix[0])[None]
    if not _suits_onednn(rows, matrix):
        return rows @ matrix.mT
    if rows.ndim == 3:
        return torch.stack(list(map(times_transposed, rows, matrix, strict=True)))
    product: Tensor = _OneDnnProduct.apply(rows, matrix)
    return product

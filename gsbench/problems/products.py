"""The matrix product behind evaluation, which is most of a run's arithmetic."""

import torch
from torch import Tensor

# oneDNN takes tens of microseconds to set a product up.
_WORTH_ONEDNN = 2**22


def times_transposed(rows: Tensor, matrix: Tensor) -> Tensor:
    """rows @ matrix.T, without autograd.

    On AMD processors torch's default float32 product runs at half the rate of oneDNN's, which
    torch also ships. Both are plain float32.
    """
    large = rows.shape[0] * matrix.numel() >= _WORTH_ONEDNN
    if large and rows.is_cpu and rows.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, matrix, None, "none", [], "")
        return product
    return rows @ matrix.mT

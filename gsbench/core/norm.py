"""The one ℓ2 norm behind every rule: over all parameters together, and safe at extreme scales."""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.linalg import vector_norm

# Short enough that a float32 sum of squares keeps seven digits.
_BLOCK = 256
# Up to this many values, a copy in float64 is the cheapest way to be safe.
_SMALL = 2**18
# More lanes than this are those of a small problem, where a kernel for each hundred costs more than a copy.
_MOST_LANES_APART = 128
# Below these norms, squares that underflowed could matter.
_SMALLEST_TRUSTED = {torch.float32: 1e-12, torch.float64: 1e-140}


def global_norm(parts: Sequence[Tensor], lanes: bool = False) -> Tensor:
    """The norm of all `parts` together; with `lanes`, one per lane of a `[..., dim]` tensor."""
    dtype = torch.promote_types(parts[0].dtype, torch.float32)
    if not lanes and hasattr(parts[0], "full_tensor"):  # Sharded over processes, as by FSDP's `fully_shard`.
        sharded = vector_norm(torch.stack([vector_norm(part, dtype=dtype) for part in parts]))
        return cast(Tensor, sharded.full_tensor())
    if not _is_free_to_read(parts[0]) or parts[0].dtype != dtype:
        # Checking the range would make the host wait for the device, so take the safe way at once.
        return _safe_norm(parts, lanes, dtype)
    quick = _quick_norm(parts, lanes)
    floor = _SMALLEST_TRUSTED[dtype]
    low, high = map(Tensor.item, quick.aminmax())
    if math.isnan(low):  # A NaN norm comes only from a NaN entry, so it is already right.
        low, high = map(Tensor.item, quick.nan_to_num(1.0, math.inf).aminmax())
    if low > floor and high < math.inf:
        return quick
    return torch.where((quick > floor) & quick.isfinite(), quick, _safe_norm(parts, lanes, dtype))


def _is_free_to_read(tensor: Tensor) -> bool:
    return tensor.is_cpu


def _shortened(rows: Tensor) -> list[Tensor]:
    """Fewer entries with the same norm along the last axis: block norms, and what is left over."""
    whole = rows.shape[-1] // _BLOCK * _BLOCK
    blocks = vector_norm(rows[..., :whole].unflatten(-1, (-1, _BLOCK)), dim=-1)
    return [blocks] if whole == rows.shape[-1] else [blocks, rows[..., whole:]]


def _lane_norm(rows: Tensor) -> Tensor:
    while rows.shape[-1] > _BLOCK:
        rows = torch.cat(_shortened(rows), -1)
    result: Tensor = vector_norm(rows, dim=-1, keepdim=True)
    return result


def _list_norm(parts: Sequence[Tensor]) -> Tensor:
    pieces: list[Tensor] = []
    for part in parts:
        channels_last = part.ndim == 4 and not part.is_contiguous()
        flat = (part.permute(0, 2, 3, 1) if channels_last else part).reshape(-1)
        pieces += _shortened(flat) if flat.shape[0] > 16 * _BLOCK else [flat]
    return _lane_norm(torch.cat(pieces))[0]


def _quick_norm(parts: Sequence[Tensor], lanes: bool) -> Tensor:
    return _lane_norm(parts[0]) if lanes else _list_norm(parts)


def _fused_norm(parts: Sequence[Tensor], lanes: bool, order: float, dtype: torch.dtype) -> Tensor:
    result: Tensor
    is_large = parts[0].numel() > _SMALL
    if lanes and is_large and parts[0].dtype != dtype and parts[0].shape[:-1].numel() <= _MOST_LANES_APART:
        # `vector_norm` would first copy its input to the wider type. This kernel widens each value as it reads it.
        rows = parts[0].reshape(-1, parts[0].shape[-1]).unbind()
        result = torch.stack(torch._foreach_norm(rows, order, dtype)).view(*parts[0].shape[:-1], 1)
    elif lanes:
        result = vector_norm(parts[0], order, dim=-1, keepdim=True, dtype=dtype)
    else:
        norms = torch._foreach_norm([part for part in parts if part.numel()], order, dtype)
        result = vector_norm(torch.stack(norms), order)
    return result


def _safe_norm(parts: Sequence[Tensor], lanes: bool, dtype: torch.dtype) -> Tensor:
    """float64 holds the square of any float32. A CPU copies to it first, and Apple's MPS lacks it."""
    is_small = lanes and parts[0].is_cpu and parts[0].numel() <= _SMALL
    if (parts[0].is_cuda or is_small) and dtype != torch.float64:
        return _fused_norm(parts, lanes, 2, torch.float64).to(dtype)
    parts = [part.to(dtype) for part in parts]
    limits = torch.finfo(dtype)
    largest = _fused_norm(parts, lanes, math.inf, dtype).clamp(limits.tiny, limits.max)
    return largest * _quick_norm([part / largest for part in parts], lanes)

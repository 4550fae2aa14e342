"""Random changes to training images. Every operation has a fixed shape, so a CUDA graph can record it."""

import torch
from torch import Tensor, nn

_BLACK = -1.0


def flip_and_crop(images: Tensor) -> Tensor:
    """Mirrors half of the images, and shifts each by up to an eighth of its size: 4 pixels of CIFAR-10's 32.

    Args:
        images: `[images, channels, height, width]`, between -1 and 1. What a shift uncovers is black.
    """
    count, _, height, width = images.shape
    margin = max(1, min(height, width) // 8)
    device = images.device
    top, left = torch.randint(2 * margin + 1, (2, count, 1), device=device)
    mirrored = torch.rand(count, 1, device=device) < 0.5
    across = torch.arange(width, device=device)
    rows = top + torch.arange(height, device=device)
    columns = left + torch.where(mirrored, width - 1 - across, across)
    padded = nn.functional.pad(images.permute(0, 2, 3, 1), (0, 0, margin, margin, margin, margin), value=_BLACK)
    own = torch.arange(count, device=device)
    return padded[own[:, None, None], rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)

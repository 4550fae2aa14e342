"""Convolution that skips the kernel taps which only meet padding. The result is the same function.

At 32 × 32 a ResNet's last stages work on 2 × 2 and 1 × 1 maps, where most taps multiply zeros.
"""

from torch import Tensor, nn
from torch.nn import functional


def _live_taps(size: int, kernel: int, stride: int, padding: int) -> tuple[slice, int] | None:
    """Along one axis, the taps that meet the input and the padding they need, if fewer will do."""
    if size + 2 * padding - kernel >= stride:  # More than one output.
        return None
    return slice(padding, padding + size), 0


class TrimmedConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        assert not isinstance(self.padding, str)
        axes = zip(input.shape[-2:], self.kernel_size, self.stride, self.padding, strict=True)
        rows, columns = (_live_taps(*axis) for axis in axes)
        if rows is None or columns is None:
            return super().forward(input)
        weight = self.weight[:, :, rows[0], columns[0]]
        seen = input[:, :, : weight.shape[2], : weight.shape[3]]
        flat = functional.linear(seen.permute(0, 2, 3, 1).flatten(1), weight.permute(0, 2, 3, 1).flatten(1), self.bias)
        return flat[:, :, None, None]


def trim_convolutions(network: nn.Module) -> nn.Module:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups == 1 and layer.dilation == (1, 1):
            layer.__class__ = TrimmedConv2d
    return network

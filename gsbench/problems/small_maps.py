"""Convolution that skips the kernel taps which only meet padding. The result is the same function.

At 32 × 32 a ResNet's last stages work on 2 × 2 and 1 × 1 maps, where most taps multiply zeros. When
every output sees every input, the layer is a dense one whose weights are the remaining taps.
"""

from functools import cache
from itertools import product

import torch
from torch import Tensor, nn

from gsbench.problems.products import times_transposed

Axis = tuple[int, int, int, int]


def _taps(size: int, kernel: int, stride: int, padding: int) -> list[list[int]]:
    """Along one axis, the tap that joins each output to each input."""
    outputs = (size + 2 * padding - kernel) // stride + 1
    return [[place + padding - stride * output for place in range(size)] for output in range(outputs)]


@cache
def _dense_layout(rows: Axis, columns: Axis, device: torch.device) -> tuple[Tensor, int, int] | None:
    """The tap for each output and input pixel, and the output's size; None if nothing would be saved."""
    down, across = _taps(*rows), _taps(*columns)
    if rows[0] * columns[0] >= rows[1] * columns[1]:
        return None
    if not all(0 <= tap < axis[1] for axis, taps in ((rows, down), (columns, across)) for own in taps for tap in own):
        return None
    taps = [i * columns[1] + j for row, column in product(down, across) for i, j in product(row, column)]
    return torch.tensor(taps, device=device), len(down), len(across)


class TrimmedConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        rows, columns = zip(input.shape[-2:], self.kernel_size, self.stride, self.padding, strict=True)
        # On a GPU the gradient of picking taps is summed in no fixed order, and runs would not repeat.
        layout = None if input.is_cuda else _dense_layout(rows, columns, input.device)
        if layout is None:
            return super().forward(input)
        taps, height, width = layout
        weight = self.weight.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, taps)
        pixels = input.permute(0, 2, 3, 1).flatten(1)
        dense = times_transposed(pixels, weight.view(-1, pixels.shape[1]))
        output = dense.reshape(len(input), -1, height, width).contiguous(memory_format=torch.channels_last)
        return output if self.bias is None else output + self.bias[:, None, None]


def trim_convolutions(network: nn.Module) -> nn.Module:
    for layer in network.modules():
        if type(layer) is nn.Conv2d and layer.groups == 1 and layer.dilation == (1, 1):
            layer.__class__ = TrimmedConv2d
    return network

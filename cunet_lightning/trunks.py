"""The sparse convolutions that turn a voxel's surroundings into its feature."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from common.grid import Grid
from common.ops.conv import conv
from cunet_lightning.layers import GATED_BOUND, Conv, Gate, NormedConv
from cunet_lightning.settings import Settings


class PaperTrunk(nn.Module):
    """Blocks of two convolutions with batch norm. All but the first add their input before the last ReLU."""

    def __init__(self, inputs: list[int], settings: Settings) -> None:
        super().__init__()
        widths = [sum(inputs)] + [settings.width] * (2 * settings.depth - 1)
        self.convs = nn.ModuleList(NormedConv(width, settings.width, settings.stencil) for width in widths)

    def forward(self, inputs: list[Tensor], grid: Grid) -> Tensor:
        x = torch.cat(inputs, 1)
        for index in range(0, len(self.convs), 2):
            first, second = self.convs[index : index + 2]
            skip = x if index else None
            if self.training:
                x = second(first(x, grid, relu=True), grid, skip=skip, relu=True)
            else:
                x = _lean_block(x, first, second, grid, skip)
        return x


def _lean_block(x: Tensor, first: Any, second: Any, grid: Grid, skip: Tensor | None) -> Tensor:
    """Run a block for inference: batch norm folded in, and without the inner channels that nothing reads.

    The paper's weight decay kills most of them.
    """
    (kernel, bias), (next_kernel, next_bias) = first.folded(), second.folded()
    if x.device.type == "cpu":  # a GPU would lose more by waiting for their number
        live = next_kernel.abs().amax((0, 2)) > 0
        live[0] = True  # a layer needs a channel
        kernel, bias, next_kernel = kernel[..., live], bias[live], next_kernel[:, live]
    return conv(
        conv(x, grid.voxels, kernel, bias, relu=True), grid.voxels, next_kernel, next_bias, skip=skip, relu=True
    )


class LightTrunk(nn.Module):
    """A linear stem, then residual convolutions, which a linear layer may gate."""

    def __init__(self, inputs: list[int], settings: Settings) -> None:
        super().__init__()
        width, depth, gated = settings.width, settings.depth, settings.block == "gated"
        bound = GATED_BOUND if gated else math.inf
        self.stems = nn.ModuleList(Conv(count, width, bias=not index) for index, count in enumerate(inputs))
        self.convs = nn.ModuleList(Conv(width, width, settings.stencil, bound=bound) for _ in range(depth))
        self.gates = nn.ModuleList(Gate(width, width) for _ in range(depth * gated))

    def forward(self, inputs: list[Tensor], grid: Grid) -> Tensor:
        x = None
        for stem, values in zip(self.stems, inputs, strict=True):
            x = stem(values, grid, skip=x, relu=stem is self.stems[-1])
        for index, layer in enumerate(self.convs):
            x = layer(x, grid, gate=self.gates[index](x, grid) if self.gates else None, skip=x, relu=True)
        assert x is not None
        return x

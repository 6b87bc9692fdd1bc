"""The sparse convolutions that turn a voxel's surroundings into its feature."""

import math

import torch
from torch import Tensor, nn

from common.grid import Grid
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
        for first in range(0, len(self.convs), 2):
            inner = self.convs[first](x, grid, relu=True)
            x = self.convs[first + 1](inner, grid, skip=x if first else None, relu=True)
        return x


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

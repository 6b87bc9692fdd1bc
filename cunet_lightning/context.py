"""A wider view, for when there is no guide: convolutions on a grid four times as coarse."""

import torch
from torch import Tensor, nn

from common.grid import Grid
from cunet_lightning.layers import Conv

STRIDE = 4  # `voxelize` keeps the voxels of a brick this wide together
_USUAL_VOXELS = 16  # of a brick, on a surface


def _bricks(grid: Grid) -> tuple[Tensor, Grid]:
    """Return each voxel's brick, and the grid of bricks."""
    if "bricks" not in grid.plans:
        cells = grid.coords // STRIDE
        first = cells.diff(dim=0, prepend=cells[:1]).any(1).index_fill_(0, grid.samples[:-1], True)
        brick = first.cumsum(0) - 1
        samples = torch.cat([brick[grid.samples[:-1]], brick[-1:] + 1])
        grid.plans["bricks"] = brick, grid._replace(coords=cells[first], samples=samples, plans={})
    return grid.plans["bricks"]


class Context(nn.Module):
    """Pools features by brick, runs residual convolutions there, and adds the result back to each voxel."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.down, self.up = Conv(width + 3, width), Conv(2 * width + 3, width)
        self.convs = nn.ModuleList(Conv(width, width, 27) for _ in range(depth))

    @property
    def reach(self) -> int:
        return STRIDE * (len(self.convs) + 1) - 1

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        brick, coarse = _bricks(grid)
        placed = torch.cat([x, (grid.coords % STRIDE - (STRIDE - 1) / 2).to(x)], 1)
        parts = self.down(placed, grid, relu=True).float() / _USUAL_VOXELS
        wide = parts.new_zeros(len(coarse.coords), parts.shape[1]).index_add(0, brick, parts)
        for layer in self.convs:
            wide = layer(wide, coarse, skip=wide, relu=True)
        return self.up(torch.cat([placed, wide.index_select(0, brick).to(x)], 1), grid, skip=x, relu=True)
